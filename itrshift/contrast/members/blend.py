"""The weights of the members: posterior means over the simplex, given a held-out loss."""

from collections.abc import Sequence

import numpy as np

from itrshift.contrast.members.member import Member
from itrshift.core.samples import Floats, Trial
from itrshift.core.seeds import generator

_DRAWS = 4_000
_CONCENTRATION = 0.2
_NEGLIGIBLE = 0.02


def outcome_weights(members: Sequence[Member], trial: Trial) -> Floats:
    """Weights for predicting the outcome under the arm received."""
    errors = np.array([trial.y - received(member.held_out, trial) for member in members])
    return _posterior_mean(errors, trial.weight, [member.tuned[0] for member in members])


def effect_weights(members: Sequence[Member], trial: Trial, means: Floats) -> tuple[Floats, Floats]:
    """Weights for the effects, and a constant to add to each arm, on the R-loss.

    The loss is ``(y - m(x) - sum_k (1[arm = k] - e_k(x)) effect_k(x))^2`` (Nie & Wager 2021).
    Errors in the baseline and in the propensity enter it only through their product, so it
    prefers members that are not confounded, and the constants remove what bias they share.

    Args:
        members: The members.
        trial: The rows, with their propensity e and their weights in the loss.
        means: The best held-out arm means, which give m(x) = E[y | x].
    """
    assert trial.propensity is not None
    surprise = np.eye(trial.n_arms)[trial.arm] - trial.propensity
    explained = np.array([np.sum(surprise * member.held_out, axis=1) for member in members])
    errors = trial.y - expected(means, trial) - explained
    weighted = surprise * trial.weight[:, None]
    constants = errors @ weighted @ np.linalg.pinv(surprise.T @ weighted, rcond=1e-6)
    errors -= constants @ surprise.T
    weights = _posterior_mean(errors, trial.weight, [member.tuned[1] for member in members])
    return weights, weights @ constants


def received(means: Floats, trial: Trial) -> Floats:
    """Each row's mean under the arm that it received."""
    return means[np.arange(len(trial)), trial.arm]


def expected(means: Floats, trial: Trial) -> Floats:
    """Each row's mean before its arm was drawn."""
    assert trial.propensity is not None
    return np.sum(trial.propensity * means, axis=1)


def _posterior_mean(errors: Floats, weight: Floats, tuned: list[float]) -> Floats:
    """Average a Dirichlet prior's draws by their likelihood.

    The loss can hardly tell good members apart, so its minimiser would jump between them.
    """
    weight = weight * weight.sum() / (weight @ weight)
    products = (errors * weight) @ errors.T
    noise = products.diagonal().min() / weight.sum() + 1e-12
    draws = generator(0, "blend").dirichlet(np.full(len(errors), _CONCENTRATION), _DRAWS)
    # Each parameter that saw the held-out rows is charged as in AIC.
    loss = np.sum(draws @ products * draws, axis=1) / noise + 2 * draws @ tuned
    mean = np.average(draws, axis=0, weights=np.exp((loss.min() - loss) / 2))
    mean[mean < _NEGLIGIBLE] = 0
    return mean / mean.sum()
