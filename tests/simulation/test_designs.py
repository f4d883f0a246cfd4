from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.simulation import (
    MEAN_SHIFTS,
    MIXTURES,
    SUITE,
    Design,
    design_a,
    design_b,
    design_c,
    design_d,
    linear_policy,
)
from itrshift.simulation.ingredients import Normal
from itrshift.simulation.truth import Population

# Exact population values of V: the best linear rule for each target, and for the source.
EXACT = [
    (design_a, MIXTURES, 0.75, "8.477 7.167 4.985 2.805 1.569", "8.469 7.162 4.984 2.805 1.498"),
    (design_b, MIXTURES, 0.75, "1.682 1.550 1.449 1.550 1.682", "1.060 1.173 1.362 1.550 1.663"),
    (
        design_c,
        MEAN_SHIFTS,
        (0, 0),
        "1 1.246 1.897 2.342 9.444 9.351",
        "1 1.186 1.656 2.055 1.583 -1.286",
    ),
]
SMALL = [replace(one, n_truth=100_000) for one in (design_a(), design_b(), design_c((1, -1)))]
SYNTHETIC = [name for name, entry in SUITE.items() if isinstance(entry.recipe, Design)]


def population(X, effect):
    return Population(X, effect, np.full(len(X), 1 / len(X)))


@pytest.mark.parametrize(("family", "targets", "source", "target_best", "source_best"), EXACT)
def test_best_rules_have_their_exact_values(family, targets, source, target_best, source_best):
    truths = [family(target).truth for target in targets]
    for_source = family(source).truth.best_linear.policy
    found = [t.best_linear.value for t in truths] + [t.value(for_source) for t in truths]
    wanted = np.array(f"{target_best} {source_best}".split(), dtype=float)
    np.testing.assert_allclose(found, wanted, atol=1e-3)


@given(st.sampled_from(SMALL), st.integers(0, 10_000))
def test_the_closed_form_agrees_with_drawn_rows(design, seed):
    coefficients = np.random.default_rng(seed).standard_normal(11) * np.r_[2, 2, 2, np.full(8, 0.3)]
    rows = design.truth.population
    terms = rows.effect * (coefficients[0] + rows.X @ coefficients[1:] > 0)
    gap = design.truth.gain(linear_policy(coefficients)) - terms.mean()
    assert abs(gap) < 4 * terms.std() / np.sqrt(len(terms)) + 1e-4


def test_a_variant_with_another_effect_does_not_keep_the_closed_form():
    variant = replace(design_a(), effect=2.0, n_truth=100)
    assert variant.truth.gain(linear_policy(np.r_[1, np.zeros(10)])) == pytest.approx(2)


def test_design_a_draws_the_published_model_and_one_source_for_all_targets():
    draw, other = (replace(design_a(p), n_source=20_000).draw(3) for p in (0.1, 0.9))
    X = draw.X
    contrast = X[:, 1] - (X[:, 0] ** 3 - 2 * X[:, 0])
    noise = draw.y - 1 - X.mean(axis=1) - (draw.treatment - 0.5) * contrast
    shown = [noise.mean(), noise.std(), draw.treatment.mean(), *X.mean(axis=0)[:3]]
    np.testing.assert_allclose(shown, [0, 1, 0.5, 1.958 / 4, 1.958 / 4, 0], atol=0.03)
    np.testing.assert_array_equal(draw.y, other.y)
    assert draw.X_target.shape == (50, 10)
    assert draw.X_target[:, 0].mean() > other.X_target[:, 0].mean() + 1


def test_design_d_has_a_linear_best_rule_only_when_well_specified():
    # E|x1 + x2 + c| for uniform x, from the triangular density of the sum.
    unrestricted = 2 / 3 + 0.25**2 / 2 - 0.25**3 / 12
    best = design_d().truth.best_linear
    assert best.value == pytest.approx(unrestricted, abs=0.005)
    assert best.policy.slope[:, 1] / best.policy.intercept[1] == pytest.approx([4, 4], rel=0.01)
    assert design_d(misspecified=True).truth.best_linear.value < best.value - 0.001


def test_the_search_on_rows_escapes_design_as_local_optimum():
    truth = SMALL[0].truth
    assert truth.value(truth.population.best_linear.policy) == pytest.approx(8.477, abs=0.003)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_matches_brute_force_in_the_plane(seed):
    X = np.random.default_rng(seed).standard_normal((40, 2))
    effect = np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1]
    gains = [0, effect.sum()]
    for i, j in combinations(range(40), 2):
        side = (X - X[i]) @ ((X[j] - X[i])[::-1] * [1, -1])
        side[[i, j]] = 0
        gains += [effect[s * side > 0].sum() + effect[[i, j]].clip(min=0).sum() for s in (1, -1)]
    assert population(X, effect).best_linear.gain == pytest.approx(max(gains) / 40)


def test_the_search_finds_a_planted_rule_among_missing_copied_and_constant_columns():
    X = np.random.default_rng(0).standard_normal((3000, 4))
    X[::5, 0] = np.nan
    effect = np.nan_to_num(X[:, 0], nan=2) - X[:, 1] - 0.5
    truth = population(np.column_stack([X * [1e6, 1e-6, 1, 1], X[:, 2], np.ones(3000)]), effect)
    assert truth.best_linear.gain == pytest.approx(effect.clip(min=0).mean(), rel=1e-4)


def test_with_one_effect_for_all_the_best_rule_is_one_arm():
    truth = Design(source=Normal(2), effect=-0.3, n_truth=500).truth
    assert (truth.best_linear.gain, truth.best_linear.value) == pytest.approx((0, 0.3))


def test_a_third_of_the_suite_is_held_back():
    scored = [entry for entry in SUITE.values() if not entry.null]
    assert 3 * sum(entry.held_back for entry in scored) == len(scored) == 18


@pytest.mark.parametrize("name", SYNTHETIC)
def test_suite_outcomes_follow_the_stated_effect_and_propensity(name):
    entry = SUITE[name]
    assert entry.design().n_source >= 1000 or not entry.for_coverage
    draw = replace(entry.design(), n_source=20_000, randomised=True).draw(0)
    assert (np.ptp(draw.effect) == 0) == entry.null
    chance = draw.propensity
    error = (draw.treatment - chance) / (chance - chance**2) * (
        draw.y - draw.y.mean()
    ) - draw.effect
    for terms in error, error * (draw.effect - draw.effect.mean() + 1e-9):
        assert abs(terms.mean()) < 4 * terms.std() / np.sqrt(len(terms))


@pytest.mark.parametrize("name", ["ihdp-4", "acic-1"])
def test_real_rows_go_to_one_side_and_the_truth_describes_the_target(name, shared_data):
    design = SUITE[name].design(shared_data)
    draws = [design.draw(seed) for seed in range(30)]
    assert not {row.tobytes() for row in draws[0].X} & {row.tobytes() for row in draws[0].X_target}
    rows = design.truth.population
    source, target = (
        np.mean([getattr(d, X)[:, 0].mean() for d in draws]) for X in ("X", "X_target")
    )
    assert abs(target - rows.share @ rows.X[:, 0]) < 0.05 * abs(target - source)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: design_a(1.5), "p_mix"),
        (lambda: design_c((1, 2, 3)), "shift"),
        (lambda: design_d(0), "power"),
        (lambda: replace(design_d(), n_source=0), "n_source"),
        (lambda: replace(design_d(), effect=lambda x: x).draw(0), "effect"),
        (lambda: replace(design_d(), propensity=1.2).draw(0), "propensity"),
        (lambda: Design(source=lambda rng, n: rng.random(n), effect=1).draw(0), "array"),
        (lambda: SUITE["ihdp-4"].design(), "folder"),
        (lambda: design_d().truth.gain(lambda X: X), "one number for each row"),
    ],
)
def test_a_faulty_design_is_refused_by_name(make, message):
    with pytest.raises(InputError, match=message):
        make()
