"""Known probabilities of each arm: as the user states them, or from randomisation strata."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from itrshift.core.errors import InputError, listing
from itrshift.core.samples import Floats, Ints, Mask, Trial
from itrshift.data.arms import by_arm
from itrshift.data.labels import Label

# Chance alone passes four standard errors about once in 16,000 trials.
_PLAIN_Z = 4.0
# In a huge trial, a harmless rounding of the stated probability is also many standard errors.
_HARMLESS_SHARE = 0.03
_ROUNDING = 0.02


def stated_propensity(
    propensity: Any, arms: Sequence[Label], read: Callable[[Any], Floats], n_rows: int
) -> Floats:
    """Each arm's probability among the arms present, (n, K).

    Args:
        propensity: "equal"; the non-control arm's probability, as a number or by row; a mapping
            or table by arm label; or an (n, K) array with control first.
        arms: The labels, control first.
        read: Turns a number or a column into (n,) floats.
        n_rows: n.
    """
    n_arms = len(arms)
    if isinstance(propensity, str):
        if propensity != "equal":
            raise InputError(f'propensity is {propensity!r}. Give numbers, or "equal".')
        return np.full((n_rows, n_arms), 1 / n_arms)
    if hasattr(propensity, "columns") and len(propensity.columns) > 1:
        propensity = {name: propensity[name] for name in propensity.columns}
    if isinstance(propensity, Mapping):
        given, others = by_arm(propensity, arms)
        columns = {code: read(value) for code, value in given.items()}
        absent = [code for code in range(n_arms) if code not in given]
        if len(absent) > 1 or (absent and others):
            raise InputError(f"propensity lacks the arms {listing(arms[code] for code in absent)}.")
        columns |= {code: 1 - np.sum(list(columns.values()), axis=0) for code in absent}
        matrix = np.column_stack([columns[code] for code in range(n_arms)])
    elif np.ndim(propensity) == 2 and np.shape(propensity)[1] == n_arms:
        matrix = np.column_stack([read(column) for column in np.asarray(propensity).T])
    elif n_arms == 2:
        treated = read(propensity)
        matrix = np.column_stack([1 - treated, treated])
    elif np.ndim(propensity) == 0 and abs(propensity * n_arms - 1) <= _ROUNDING:
        matrix = np.full((n_rows, n_arms), 1 / n_arms)
    else:
        raise InputError(
            f'With {n_arms} arms, give propensity for each arm by label, or as "equal".'
        )
    total = matrix.sum(axis=1, keepdims=True)
    if (impossible := ~((matrix > 0) & (matrix < 1) & (total <= 1 + _ROUNDING)).all(axis=1)).any():
        raise InputError(
            "propensity must lie strictly between 0 and 1 for every arm and add up to at most 1, "
            f"but gives {np.round(matrix[impossible.argmax()], 4).tolist()} for {listing(arms)}."
        )
    return matrix / total


def refuse_if_contradicted(trial: Trial, propensity: Floats, arms: Sequence[Label]) -> None:
    """Compare arm counts with stated probabilities: overall, where high, where low, by stratum."""
    fix = "Correct the propensity, or leave it out to have it worked out."
    trial = replace(trial, X=trial.X[:, :0])  # Not needed here, and costly to copy.
    for code in reversed(range(len(arms))):
        stated, received = propensity[:, code], trial.arm == code
        high = stated > stated.mean() + 1e-9
        for rows in (np.ones(len(trial), dtype=bool), high, ~high):
            variance = _count_variance(trial.take(rows), stated[rows], received[rows])
            harmless = 2 * _HARMLESS_SHARE * np.sum(stated[rows] * (1 - stated[rows]))
            margin = max(_PLAIN_Z * np.sqrt(variance) + 1, harmless)
            if abs(np.sum(received[rows] - stated[rows])) > margin:
                raise InputError(
                    f"The propensity gives arm {str(arms[code])!r} a probability of "
                    f"{stated[rows].mean():.3g}, but {received[rows].sum()} of {rows.sum()} such "
                    f"rows ({received[rows].mean():.1%}) have it. {fix}"
                )
        if trial.strata is not None and not _randomised_by_cluster(trial):
            excess = np.bincount(trial.strata, received - stated)
            variances = np.bincount(trial.strata, stated * (1 - stated))
            beyond = np.maximum(np.abs(excess) - 2 * _HARMLESS_SHARE * variances, 0)
            if chdtrc(len(excess), np.sum(beyond**2 / variances)) < chdtrc(1, _PLAIN_Z**2):
                raise InputError(
                    f"Arm {str(arms[code])!r}'s share differs between strata far more than the "
                    f"propensity allows. {fix}"
                )


def _count_variance(trial: Trial, stated: Floats, received: Mask) -> float:
    """The variance of an arm's count, if the stated probabilities are right."""
    spread = np.sqrt(stated * (1 - stated))
    if trial.groups is None or len(trial) == 0:
        return float(np.sum(spread**2))
    if _randomised_by_cluster(trial):
        return float(np.sum(np.bincount(trial.groups, spread) ** 2))
    excess = received - stated
    between = np.sum(np.bincount(trial.groups, excess - excess.mean()) ** 2)
    return float(max(np.sum(spread**2), between))


def _randomised_by_cluster(trial: Trial) -> bool:
    return (
        trial.groups is not None and pd.Series(trial.arm).groupby(trial.groups).nunique().max() == 1
    )


def shares_within_strata(arm: Ints, strata: Ints, n_arms: int) -> Floats:
    """Each arm's share of each row's stratum, (n, K)."""
    received = pd.DataFrame(np.eye(n_arms)[arm])
    return received.groupby(strata).transform("mean").to_numpy()
