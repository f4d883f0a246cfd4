import numpy as np
import pandas as pd
import pytest

from itrshift.core.errors import InputError
from itrshift.data.schema import Schema
from itrshift.data.summary import TargetSummary
from itrshift.scores.balancing import entropy_balance

N = 2000


@pytest.fixture
def source():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.normal(60, 12, N),
            "sex": rng.choice(["F", "M"], N),
            "stage": rng.choice(["I", "II", "III"], N, p=[0.5, 0.3, 0.2]),
            "smoker": rng.integers(2, size=N),
            "insured": rng.choice(["No", "Yes"], N),
            "falls": rng.poisson(0.6, N),
        }
    )


def weights(source, size=500, **figures):
    schema = Schema.infer(source)
    moments = TargetSummary(size, **figures).moments(schema, schema.encode(source))
    return entropy_balance(moments, np.ones(len(source))) / len(source)


def typed(*rows):
    rows = [("n", "", "", "200"), *rows]
    return TargetSummary.from_table(
        pd.DataFrame(rows, columns=["Covariate", "level", "statistic", "value"])
    )


def test_the_weighted_source_shows_every_stated_figure(source):
    w = weights(
        source,
        means={"Age ": 66},
        sds={"Age ": 9},
        proportions={
            "sex": {"f": 0.7},
            "stage": {"I": 0.2, "III": 0.45},
            "smoker": 0.25,
            "insured": 0.9,
            "falls": {">= 2": 0.3, 0: 0.4},
        },
    )
    assert w @ source.age == pytest.approx(66, abs=1e-4)
    assert np.sqrt(w @ (source.age - 66) ** 2 * 500 / 499) == pytest.approx(9, abs=1e-4)
    rows = [source.sex == "F", source.stage == "II", source.smoker, source.insured == "Yes"]
    shown = [w @ one for one in [*rows, source.falls >= 2, source.falls == 1]]
    assert shown == pytest.approx([0.7, 0.35, 0.25, 0.9, 0.3, 0.3], abs=1e-5)


def test_a_normal_targets_mean_and_sd_give_its_density_ratio(source):
    ratio = N * weights(source, means={"age": 66}, sds={"age": 9})
    true = 12 / 9 * np.exp(((source.age - 60) / 12) ** 2 / 2 - ((source.age - 66) / 9) ** 2 / 2)
    assert np.abs(ratio - true).mean() < 0.04


def test_the_rounded_sd_of_a_yes_no_covariate_does_not_contradict_its_mean(source):
    w = weights(source, means={"smoker": 0.3}, sds={"smoker": 0.46})
    assert w @ source.smoker == pytest.approx(0.3, 1e-5)


def test_median_quartiles_and_ranges_are_matched(source):
    w = weights(source, medians={"age": 68}, quartiles={"age": (60, 72)})
    assert [w @ (source.age < at) for at in (60, 68, 72)] == pytest.approx([0.25, 0.5, 0.75], 1e-5)
    w = weights(source, proportions={"falls": {"1-2": 0.6}})
    assert w @ source.falls.between(1, 2) == pytest.approx(0.6, 1e-5)


def test_a_heavily_tied_median_moves_the_source_only_as_far_as_it_must(source):
    assert source.falls.median() == 0
    np.testing.assert_allclose(weights(source, medians={"falls": 0}), 1 / N)
    assert weights(source, medians={"falls": 1}) @ (source.falls < 1) == pytest.approx(0.5, 1e-5)


@pytest.mark.parametrize("shares", [(0.33, 0.33, 0.33), (0.334, 0.334, 0.334)])
def test_percentages_that_miss_100_by_rounding_are_rescaled(source, shares):
    w = weights(source, proportions={"stage": dict(zip(["I", "II", "III"], shares, strict=True))})
    assert w @ (source.stage == "II") == pytest.approx(1 / 3, 1e-5)


def test_a_mean_describes_recorded_values_and_the_missing_keep_their_share(source):
    source.loc[::5, "age"] = np.nan
    w, recorded = weights(source, means={"age": 72}), source.age.notna()
    assert np.average(source.age[recorded], weights=w[recorded]) == pytest.approx(72, abs=1e-4)
    assert w[~recorded].sum() == pytest.approx(0.2, 1e-5)


def test_values_missing_by_design_follow_the_covariate_that_explains_them(source):
    source["packs"] = source.age.where(source.smoker == 1)
    w = weights(source, means={"packs": 55}, proportions={"smoker": 0.2})
    assert w @ source.packs.isna() == pytest.approx(0.8, 1e-5)


def test_a_stated_missing_share_is_matched(source):
    source.loc[::10, "sex"] = None
    w = weights(source, proportions={"sex": {"F": 0.5, "M": 0.3, "Missing": 0.2}})
    assert [w @ (source.sex == "F"), w @ source.sex.isna()] == pytest.approx([0.5, 0.2], 1e-5)


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"means": {"agee": 60}}, "'agee'.*Did you mean 'age'"),
        ({"means": {"age": 720}}, "mean of 'age' is 720.*units"),
        ({"means": {"age": 60}, "sds": {"age": 80}}, "summary of 'age'"),
        ({"means": {"age": np.nan}}, "'age'.*finite"),
        ({"sds": {"age": 9}}, "SD of 'age'.*needs a mean"),
        ({"medians": {"age": 80}, "quartiles": {"age": (50, 70)}}, "quartiles of 'age'"),
        ({"means": {"sex": 0.5}}, "'sex' is a category"),
        ({"proportions": {"sex": 0.5}}, "'sex' needs a level"),
        ({"proportions": {"falls": 0.5}}, "'falls' needs a level"),
        ({"proportions": {"smoker": 45}}, "'smoker' is 45"),
        ({"proportions": {"smoker": {"often": 0.1}}}, "'smoker' is a number"),
        ({"proportions": {"stage": {"IV": 0.1}}}, "'stage' at 'IV'.*nobody"),
        ({"proportions": {"sex": {"F": 0.5, "M": 0.4}}}, "'sex' add up to 90"),
        ({"proportions": {"stage": {"I": 0.7, "II": 0.4}}}, "'stage' add up to 110"),
        ({"size": 0.5, "means": {"age": 60}}, "size is 0.5"),
        ({}, "empty"),
    ],
)
def test_a_summary_that_cannot_be_met_is_refused_by_name(source, figures, message):
    with pytest.raises(InputError, match=message):
        weights(source, **figures)


MEAN_AND_SD = {"means": {"x": 62.1}, "sds": {"x": 11.3}}
QUARTILES = {"medians": {"x": -2}, "quartiles": {"x": (-3, 1500)}}


@pytest.mark.parametrize(
    ("row", "meaning"),
    [
        (("x", "", "Mean (SD)", "62.1 (11.3)"), MEAN_AND_SD),
        (("x", "", "", "62.1 (11.3)"), MEAN_AND_SD),
        (("x", "", "", "62.1 ± 11.3"), MEAN_AND_SD),
        (("x", "", "mean +/- sd", "62·1 +/- 11·3"), MEAN_AND_SD),
        (("x", "", "median [IQR]", "-2 [-3, 1500]"), QUARTILES),
        (("x", "", "median (IQR)", "\N{MINUS SIGN}2 (-3-1,500)"), QUARTILES),
        (("x", "", "median (IQR)", "-2 (-3 to 1500)"), QUARTILES),
        (("x", "", "median (range)", "5 (1\N{EN DASH}9)"), {"medians": {"x": 5}}),
        (("x", "", "mean", 1e-9), {"means": {"x": 1e-9}}),
        (("x", "", "", "45%"), {"proportions": {"x": {None: 0.45}}}),
        (("x", "a", "", "90 (45%)"), {"proportions": {"x": {"a": 0.45}}}),
        (("x", "a", "No. (%)", "88 (45)"), {"proportions": {"x": {"a": 0.45}}}),
        (("x", "a", "n", "90"), {"proportions": {"x": {"a": 0.45}}}),
        (("x = a", "", "", "0.45"), {"proportions": {"x": {"a": 0.45}}}),
        (("x >= 65", "", "%", "45"), {"proportions": {"x": {">= 65": 0.45}}}),
    ],
)
def test_a_row_is_read_as_papers_print_it(row, meaning):
    assert typed(row) == TargetSummary(200, **meaning)


@pytest.mark.parametrize(
    "row",
    [
        ("x", "", "", "62 (11)"),
        ("x", "", "", "62.1"),
        ("x", "", "", "62.1 (50.0-70.2)"),
        ("x", "a", "", "45"),
        ("x", "a", "", "45% (90)"),
        ("x", "", "mean (SE)", "62.1 (0.3)"),
        ("x", "", "mean", "62,1"),
        ("x", "", "mean", "62 kg"),
        ("x", "", "median (IQR)", "62 (11)"),
        ("x", "a", "mean", "62"),
    ],
)
def test_a_row_that_could_be_misread_is_refused(row):
    with pytest.raises(InputError, match=r"Row 1 of the summary \(x\)"):
        typed(row)


def test_a_figure_given_twice_and_a_missing_size_are_refused():
    with pytest.raises(InputError, match="earlier row"):
        typed(("x", "", "mean", "1"), ("X", "", "mean", "2"))
    with pytest.raises(InputError, match="number of people"):
        TargetSummary.from_table({"covariate": ["x"], "value": ["45%"]})


def test_a_file_is_read_with_levels_listed_under_their_covariate(tmp_path):
    (tmp_path / "table1.csv").write_text(
        "covariate,level,statistic,value\n"
        'N,,,"3,437"\n'
        "age,,mean (SD),71.5 (11.3)\n"
        "stage,,,\n"
        ",1,,20%\n"
        ",2,,80%\n"
    )
    summary = TargetSummary.read(tmp_path / "table1.csv")
    assert (summary.size, summary.means, summary.sds) == (3437, {"age": 71.5}, {"age": 11.3})
    assert {float(k): v for k, v in summary.proportions["stage"].items()} == {1: 0.2, 2: 0.8}
