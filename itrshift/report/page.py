"""The report: one page that needs no other file and no network."""

import io
import platform
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from itrshift import __version__
from itrshift.core.errors import InputError, suggestion
from itrshift.core.parallel import threads
from itrshift.core.samples import Rows, Trial
from itrshift.evaluation.overlap import LEAST_TARGET_ROWS
from itrshift.evaluation.result import Evaluation
from itrshift.evaluation.wording import describe_measure
from itrshift.report.html import filled
from itrshift.report.plots import effects, gains, trust
from itrshift.report.plots.style import INK, MOST_ROWS
from itrshift.rules.rule import Rule

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba")
# In inches. Fixed margins cost no measuring of text, whose font is the browser's anyway.
_WIDE, _HALF, _HALF_HEIGHT = 8.0, 3.9, 1.8
_NAMES, _TICKS, _RIGHT, _AXIS, _KEY_LINE, _ROW = 2.5, 0.75, 0.2, 0.5, 0.2, 0.26
_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "svg.fonttype": "none",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
}


def render_report(
    evaluation: Evaluation,
    rules: Mapping[str, Rule] | None = None,
    *,
    command: str | None = None,
    notes: Sequence[str] = (),
    by: Sequence[str] = (),
) -> str:
    """The report, as the text of an HTML file. Save it as UTF-8.

    It gives the verdict, the rule, the gain, the checks and what was done, and holds no row of
    either table. Curves are drawn for the first candidate. Where the data support no estimate,
    it shows the checks and no gains.

    Args:
        evaluation: What ``evaluate`` returned.
        rules: The rule to show for each candidate's name, such as ``{"auto": model.rule_}``.
        command: The command that repeats the analysis.
        notes: More lines for "What was done".
        by: Columns within whose groups to show the effect.
    """
    rules = dict(rules or {})
    for name, rule in rules.items():
        if name not in evaluation.candidates:
            raise InputError(
                f"rules names {name!r}, which was not evaluated. "
                + suggestion(name, evaluation.candidates)
            )
        if not isinstance(rule, Rule):
            raise InputError(f"rules[{name!r}] is not a Rule. Give a fitted model's rule_.")
    study = evaluation.study
    with threads():
        return filled(
            "report.html",
            evaluation=evaluation,
            rules=rules,
            command=command,
            notes=notes,
            by=[by] if isinstance(by, str) else by,
            measure=describe_measure(study),
            # The means of a handful of people are as good as their rows.
            shows_target=(evaluation.overlap.n_target or 0) >= LEAST_TARGET_ROWS,
            target_has_rows=isinstance(study.target, Rows),
            target_has_trial=isinstance(study.target, Trial),
            most_rows=MOST_ROWS,
            plot=partial(_svg, evaluation),
            gains=gains,
            effects=effects,
            trust=trust,
            versions={
                "itrshift": __version__,
                "Python": platform.python_version(),
                **{library: version(library) for library in _LIBRARIES},
            },
        )


def _svg(evaluation: Evaluation, draw: Callable[..., Axes], title: str, **options: Any) -> Markup:
    """A plot as inline SVG: full width if it has named rows, and half if not."""
    with mpl.rc_context(), warnings.catch_warnings():
        # Text stays text, so the browser finds the glyphs that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE | {"svg.hashsalt": title})
        figure = Figure()
        width, height = _fit_to_content(figure, draw(evaluation, figure.add_subplot(), **options))
        figure.savefig(text := io.StringIO(), format="svg", transparent=True)
    # Several plots share the page, so their groups' stock ids must go.
    drawing = re.sub(r'<g id="\w[\w.]*"', "<g", text.getvalue().split("</metadata>", 1)[1])
    opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:.1f} {:.1f}">')
    return opening.format(title, 72 * width, 72 * height) + Markup(drawing)


def _fit_to_content(figure: Figure, ax: Axes) -> tuple[float, float]:
    key = ax.get_legend()
    n_keys = 0 if key is None else len(key.get_texts())
    top, bottom = 0.12 + _KEY_LINE * -(-n_keys // 3), _AXIS if ax.get_xlabel() else 0.05
    width, left, inner = _HALF, _TICKS, _HALF_HEIGHT
    if ax.yaxis_inverted():
        row = _ROW * max(0.4 + 0.45 * len(ax.collections) / 2, 1)
        width, left, inner = _WIDE, _NAMES, row * max(len(ax.get_yticks()), 2)
    height = top + inner + bottom
    figure.set_size_inches(width, height)
    ax.set_position((left / width, bottom / height, 1 - (left + _RIGHT) / width, inner / height))
    return width, height
