import math
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.core.worst_case import conjugate, worst_case

FIVE = np.array([-2.0, -1, 0, 1, 3])


def primal(losses, mass, c, k):
    share = mass / mass.sum()
    weight = cp.Variable(len(losses), nonneg=True)
    size = cp.max(weight) if k == math.inf else cp.pnorm(cp.multiply(share ** (1 / k), weight), k)
    problem = cp.Problem(cp.Maximize((share * losses) @ weight), [share @ weight == 1, size <= c])
    return problem.solve(solver=cp.CLARABEL), weight.value


@pytest.mark.parametrize(
    ("c", "k", "risk"),
    [
        (1, 2, 0.2),
        (1.1, 2, 0.988416),
        (1.5, 2, 2.071198),
        (2.3, 2, 3),
        (1.5, 3, 1.663150),
        (2, math.inf, 1.6),
    ],
)
def test_five_equal_atoms_give_the_known_risks(c, k, risk):
    assert worst_case(FIVE, np.ones(5), c, k).risk == pytest.approx(risk, abs=1e-6)


@pytest.mark.parametrize("k", [1.25, 2, 3, 8, math.inf])
@pytest.mark.parametrize("c", [1.02, 1.7, 4, 60])
def test_the_dual_equals_the_primal(c, k):
    rng = np.random.default_rng(3)
    losses, mass = rng.standard_t(4, 40).round(1), rng.exponential(size=40)
    expected, _ = primal(losses, mass, c, k)
    assert worst_case(losses, mass, c, k).risk == pytest.approx(expected, abs=1e-5)


def test_the_threshold_gives_the_primal_weights():
    rng = np.random.default_rng(4)
    losses, mass = rng.normal(size=30), rng.exponential(size=30)
    threshold = worst_case(losses, mass, 1.6, 3).threshold
    weight = np.maximum(losses - threshold, 0) ** (conjugate(3) - 1)
    weight /= np.average(weight, weights=mass)
    np.testing.assert_allclose(weight, primal(losses, mass, 1.6, 3)[1], atol=2e-3)


def test_a_loss_without_mass_cannot_be_reached():
    assert worst_case(FIVE, np.array([1.0, 1, 1, 1, 0]), 50).risk == 1


@given(
    seed=st.integers(0, 999),
    c=st.sampled_from([1, 1 + 1e-15, 1 + 1e-9, 1.01, 2, 5, 1e9]),
    k=st.sampled_from([1.001, 1.5, 2, 1e6, math.inf]),
    scale=st.sampled_from([1e-200, 1.0, 1e200]),
)
def test_risk_rises_with_c_from_the_mean_to_the_largest_loss_at_any_scale(seed, c, k, scale):
    rng = np.random.default_rng(seed)
    losses, mass = rng.normal(size=12).round(1), rng.exponential(size=12)
    risk = worst_case(losses * scale, mass, c, k).risk / scale
    assert risk == pytest.approx(worst_case(losses + 7, mass, c, k).risk - 7, abs=1e-7)
    assert np.average(losses, weights=mass) - 1e-7 <= risk
    assert risk <= worst_case(losses, mass, 1.5 * c, k).risk + 1e-7 <= losses.max() + 2e-7


@pytest.mark.parametrize(("c", "k"), [(0.9, 2), (math.nan, 2), (math.inf, 2), (2, 1), (2, "two")])
def test_impossible_sets_are_refused(c, k):
    with pytest.raises(InputError, match="Give a"):
        worst_case(FIVE, np.ones(5), c, k)


def test_importing_it_leaves_numba_unloaded():
    code = "import sys, itrshift.core.worst_case; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
