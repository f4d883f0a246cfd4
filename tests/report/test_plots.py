import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

from itrshift import InputError, report
from itrshift.report.plots.style import shortened

PLOTS = [name for name in report.__all__ if name.startswith("plot_")]


def drawn(name, evaluation, **options):
    return getattr(report, name)(evaluation, Figure().add_subplot(), **options)


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:Matplotlib currently")
@pytest.mark.parametrize("name", PLOTS)
def test_each_plot_returns_its_axes_and_takes_dollar_signs_as_text(name, awkward):
    ax = Figure().add_subplot()
    assert getattr(report, name)(awkward.evaluation, ax) is ax
    assert ax.has_data()
    # The names are malformed as formulas, so parsing one would raise.
    ax.figure.savefig(io.BytesIO(), format="png", dpi=20)


def test_a_plot_given_no_axes_makes_a_figure(plain):
    mpl.use("agg")
    import matplotlib.pyplot as plt

    assert report.plot_gains(plain.evaluation).figure is plt.gcf()
    plt.close()


def test_the_forest_plot_draws_each_rows_gain_and_interval(plain):
    ax, frame = drawn("plot_gains", plain.evaluation), plain.evaluation.to_frame()
    lines, points = ax.collections
    np.testing.assert_allclose(points.get_offsets()[:, 0], frame["gain"])
    np.testing.assert_allclose(
        np.array(lines.get_segments())[..., 0], frame[["gain_low", "gain_high"]]
    )
    assert ax.get_yticklabels()[-1].get_text() == "Everyone: drug"


def test_effects_by_group_keep_each_arm_beside_its_label(awkward):
    ax = drawn("plot_effects", awkward.evaluation, by="地域")
    table = awkward.evaluation.effect_by("地域").set_index(["group", "arm"])["gain"]
    groups = [label.get_text().split(" (")[0] for label in ax.get_yticklabels()]
    arms = [text.get_text() for text in ax.get_legend().get_texts()]
    assert len(groups) * len(arms) == len(table)
    for arm, points in zip(arms, ax.collections[1::2], strict=True):
        for gain, row in points.get_offsets():
            assert gain == table[groups[round(row)], arm]


def test_balance_shows_the_features_that_differ_most(awkward):
    ax, table = drawn("plot_balance", awkward.evaluation), awkward.evaluation.balance()
    assert len(ax.get_yticks()) == 12
    assert np.abs(ax.lines[1].get_xdata()).max() == table["before"].abs().max()


@pytest.mark.parametrize("name", ["plot_overlap", "plot_weights", "plot_propensity"])
def test_histograms_lose_nobody_even_far_outside_their_range(name, unsupported):
    totals = [patch.get_data().values.sum() for patch in drawn(name, unsupported).patches]
    assert totals == pytest.approx([1, 1])


@pytest.mark.parametrize("name", ["plot_gains", "plot_budget_curve", "plot_effects"])
def test_estimates_that_the_verdict_withholds_are_not_drawn(name, unsupported):
    with pytest.raises(InputError, match="no estimates"):
        drawn(name, unsupported)


def test_long_names_keep_both_ends_and_wide_letters_count_double():
    assert shortened("short\nname") == "short name"
    assert shortened("abcdefghijklmnopqrstuvwxyz", 20) == "abcdefghijkl…uvwxyz"
    assert shortened("一二三四五六七八九十百千", 20) == "一二三四五六…十百千"
