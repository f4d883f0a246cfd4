"""The published methods, each as a choice of parts."""

from collections.abc import Callable
from typing import Any

from itrshift.contrast.causal_forest import CausalForest
from itrshift.core.errors import InputError, suggestion
from itrshift.estimator import ShiftITR
from itrshift.learners.linear import LinearRule
from itrshift.learners.ramp import RampLearner
from itrshift.learners.robust import RobustLearner
from itrshift.weighting.retargeting import Retargeting
from itrshift.weighting.ulsif import ULSIF


class DoublyRobustLinearRule(LinearRule):
    """``LinearRule`` on doubly robust scores, whose noise is what retargeting lowers."""

    train_scores = "doubly-robust"


def _on_tuned_forest(weighting: Any, learner: Any) -> ShiftITR:
    return ShiftITR(CausalForest(tune=True), weighting, learner)


PRESETS: dict[str, Callable[[], ShiftITR]] = {
    "auto": ShiftITR,
    "standard": lambda: _on_tuned_forest("none", RampLearner()),
    "lr-itr": lambda: _on_tuned_forest(ULSIF(cap=10), RampLearner()),
    "cte-dr-itr": lambda: _on_tuned_forest("none", RobustLearner(target_scores="fitted")),
    "rct-dr-itr": lambda: _on_tuned_forest("none", RobustLearner(target_scores="trial")),
    "retargeted": lambda: _on_tuned_forest(Retargeting(), DoublyRobustLinearRule()),
}


def method_name(typed: str) -> str:
    """A method's name as ``PRESETS`` spells it."""
    if (name := str(typed).strip().lower().replace("_", "-")) not in PRESETS:
        raise InputError(f"There is no method {typed!r}. {suggestion(typed, PRESETS)}")
    return name


def preset(name: str, **params: Any) -> ShiftITR:
    """An unfitted ``ShiftITR`` for a named method.

    Args:
        name: "auto", the same as ``ShiftITR()``; "standard", which ignores the target; "lr-itr"
            (Liang & Zhao); "cte-dr-itr" or "rct-dr-itr" (Mo, Qi & Liu); or "retargeted" (Kallus).
        **params: Parameters of ``ShiftITR``, or of its parts, such as ``learner__k=3``.
    """
    make = PRESETS[method_name(name)]
    try:
        return make().set_params(**params)
    except ValueError as error:
        raise InputError(f"Method {name!r}: {error}") from None
    except AttributeError:
        raise InputError(
            f"Method {name!r} leaves a part at its default, which has no parameters to set. "
            "Pass the part itself, such as learner=LinearRule(max_terms=3)."
        ) from None
