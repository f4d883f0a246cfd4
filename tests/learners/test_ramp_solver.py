import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.learners import ramp_solver
from itrshift.learners.ramp_solver import RampProblem, ramp


def problem_of(seed, n=120, q=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(q, n))
    return RampProblem.of(x, x[1] - x[0] ** 3 + 2 * x[0] + rng.normal(size=n))


def psi(u):
    return np.select([u >= 1, u >= 0, u >= -1], [0, (1 - u) ** 2, 2 - (1 + u) ** 2], 2)


def loss_at(problem, theta):
    return problem.gain @ (psi(theta[0] + theta[1:] @ problem.columns) - 1)


def convex_step(problem, theta, radius):
    """Mo, Qi & Liu's step: psi = psi_plus - psi_minus, with the second made linear at theta."""
    x, positive, negative = problem.columns.T, problem.gain.clip(0), (-problem.gain).clip(0)
    now = theta[0] + x @ theta[1:]
    slope = positive * 2 * now.clip(-1, 0) - negative * 2 * (-now).clip(-1, 0)
    new = cp.Variable(len(theta))
    f = new[0] + x @ new[1:]
    # psi_plus(u) is 0, then (1 - u)^2, then 1 - 2u: Huber's function of (1 - u)_+.
    convex = positive @ cp.huber(cp.pos(1 - f)) + negative @ cp.huber(cp.pos(1 + f))
    cp.Problem(cp.Minimize(convex - slope @ f), [cp.norm(new[1:]) <= radius]).solve(cp.CLARABEL)
    return new.value


def test_the_ramp_follows_its_published_pieces():
    u = np.linspace(-2, 2, 41)
    np.testing.assert_allclose(ramp(u), psi(u), atol=1e-15)


@pytest.mark.parametrize("radius", [0.1, 1, 4])
def test_the_exact_convex_step_cannot_improve_on_a_solution(radius):
    problem = problem_of(0)
    loss, theta = problem.descend(np.zeros(4), radius)
    stepped = convex_step(problem, theta, radius)
    np.testing.assert_allclose(stepped, theta, atol=2e-3)
    assert loss <= loss_at(problem, stepped) + 1e-7


@pytest.mark.parametrize("radius", [0.5, 2])
def test_descent_ends_as_low_as_a_sequence_of_exact_convex_steps(radius):
    problem, theta = problem_of(1), np.zeros(4)
    for _ in range(25):
        theta = convex_step(problem, theta, radius)
    assert loss_at(problem, theta) < -0.1
    assert problem.descend(np.zeros(4), radius)[0] <= loss_at(problem, theta) + 1e-7


@given(seed=st.integers(0, 999), n=st.sampled_from([2, 50, 2500]), radius=st.floats(0.01, 30))
def test_descent_stays_in_the_ball_never_rises_and_reports_its_loss(seed, n, radius):
    problem = problem_of(seed, n)
    start = radius / 2 * np.random.default_rng(seed).uniform(-1, 1, 4)
    loss, theta = problem.descend(start, radius)
    assert np.linalg.norm(theta[1:]) <= radius * (1 + 1e-12)
    assert loss == pytest.approx(loss_at(problem, theta), abs=1e-12)
    assert loss <= loss_at(problem, start) + 1e-12


def test_a_descent_made_in_short_calls_ends_at_the_same_point(monkeypatch):
    problem = problem_of(2)
    _, whole = problem.descend(np.zeros(4), 4)
    monkeypatch.setattr(ramp_solver, "_CELLS_PER_CALL", 1)
    np.testing.assert_allclose(problem.descend(np.zeros(4), 4)[1], whole, atol=1e-4)
