"""Censored follow-up, turned into an outcome whose mean is the restricted mean survival time."""

from dataclasses import replace

import numpy as np

from itrshift.core.canonical import rounded
from itrshift.core.errors import InputError
from itrshift.core.parallel import thread_map
from itrshift.core.samples import Floats, Ints, Mask, Trial
from itrshift.core.seeds import child_seed
from itrshift.scores.hazard import Hazard, Spells, log_risk

# The floor under a row's chance of still being followed, and the least that a whole arm may have.
_LEAST_FOLLOWED = 0.02
# The share of the horizon that a row may expect to live after people like it have all left.
_MOST_UNSEEN = 0.05
_GRID_POINTS = 32
_CHUNK_ROWS = 8_192


def restricted_time(trial: Trial, event: Floats, horizon: float, seed: int) -> tuple[Floats, Mask]:
    """A stand-in for Y = min(T, horizon) that has the same mean given covariates and arm.

    This is the doubly robust transformation of Rubin and van der Laan (2007). With censoring at
    times t_0 < t_1 < ..., G_k the chance of staying in follow-up past t_k, Q_k = E[Y | T > t_k],
    and V_k equal to Y if it is known by t_k and to Q_k if not,

        V_0 + sum over the k that the row is followed past, alive, of (V_(k+1) - Q_k) / G_k.

    It is unbiased if the hazard model of censoring or that of events is right, and censoring is
    independent of T given covariates and arm. Relative risks are cross-fitted by cluster. Where
    censoring times are many, each moves to the nearest of at most 64 of them.

    Args:
        trial: Its ``y`` is the follow-up time. NaN stays NaN.
        event: 1 where follow-up ended in the event, and 0 where it was censored, (n,). An event
            comes before a censoring at the same time.
        horizon: The time up to which survival counts.
        seed: Fixes the folds.

    Returns:
        The stand-in, (n,). It is exactly min(T, horizon) if nobody is censored before the horizon,
        and otherwise may fall outside 0 to horizon. Then the rows, (n,), for which it is mostly
        extrapolation, because people like them are almost never followed for long enough.

    Raises:
        InputError: If the horizon lies past some arm's follow-up.
    """
    outcome = np.minimum(trial.y, horizon).astype(np.float64)
    recorded, unfollowed = ~np.isnan(trial.y), np.zeros(len(trial), dtype=bool)
    rows, had_event = trial.take(recorded), event[recorded] > 0
    time = rounded(outcome[recorded] / horizon)
    died, censored = had_event & (time < 1), ~had_event & (time < 1)
    if not censored.any():
        return outcome, unfollowed
    for arm in np.unique(rows.arm):
        own = (rows.arm == arm) & (rows.weight > 0)
        _require_follow_up(rows.y[own], censored[own], horizon)

    grid = _grid(time[censored])
    # Interval k ends at grid point k, and the last one at the horizon.
    interval = np.where(censored, _nearest(grid, time), np.searchsorted(grid, time))
    deaths = Spells(**vars(rows), last=interval, ended=died, n_steps=len(grid) + 1)
    losses = replace(deaths, last=interval - 1 + censored, ended=censored, n_steps=len(grid))
    death_risk = log_risk(deaths, child_seed(seed, "events"))
    loss_risk = log_risk(losses, child_seed(seed, "censoring"))

    found = np.empty((len(rows), 2))
    for arm in np.unique(rows.arm):
        own = rows.arm == arm
        spells = replace(deaths, y=time).take(own), losses.take(own)
        found[own] = _transform(*spells, death_risk[own], loss_risk[own], grid)
    outcome[recorded], unfollowed[recorded] = horizon * found[:, 0], found[:, 1] > _MOST_UNSEEN
    return outcome, unfollowed


def _transform(
    deaths: Spells, losses: Spells, death_risk: Floats, loss_risk: Floats, grid: Floats
) -> Floats:
    """For one arm, the stand-in and the life expected past follow-up, as shares of the horizon."""
    dying, leaving = Hazard.fit(deaths, death_risk), Hazard.fit(losses, loss_risk)
    ending = deaths.totals(np.ones(len(deaths)))[0]
    death_time = deaths.totals(deaths.y)[0] / np.where(ending > 0, ending, 1)
    step = np.arange(len(grid) + 1)[:, None]

    def chunk(start: int) -> Floats:
        rows = slice(start, start + _CHUNK_ROWS)
        survives, last = dying.survival(death_risk[rows]), deaths.last[rows]
        expected = np.ones_like(survives)
        for k in range(len(grid), 0, -1):
            expected[k - 1] = death_time[k] + survives[k] * (expected[k] - death_time[k])
        known = np.where(deaths.ended[rows] & (step == last), deaths.y[rows], expected)
        followed = np.cumprod(leaving.survival(loss_risk[rows]), axis=0)
        steps = (known[1:] - expected[:-1]) / followed.clip(min=_LEAST_FOLLOWED)
        to_come = np.cumprod(survives[:-1], axis=0) * (expected[:-1] - grid[:, None])
        unseen = np.max(to_come * (followed < _LEAST_FOLLOWED), axis=0)
        return np.column_stack([known[0] + np.sum((step[:-1] < last) * steps, axis=0), unseen])

    return np.concatenate(thread_map(chunk, range(0, len(deaths), _CHUNK_ROWS)))


def _grid(times: Floats) -> Floats:
    """Some of the censoring times: spread by rank, so common ones are kept, and by distance."""
    distinct = np.unique(times)
    if len(distinct) <= 2 * _GRID_POINTS:
        return distinct
    places = (np.arange(_GRID_POINTS) + 0.5) / _GRID_POINTS
    return np.union1d(
        np.quantile(times, places, method="nearest"), distinct[_nearest(distinct, places)]
    )


def _nearest(points: Floats, values: Floats) -> Ints:
    return np.searchsorted((points[1:] + points[:-1]) / 2, values)


def _require_follow_up(time: Floats, censored: Mask, horizon: float) -> None:
    if not censored.any():
        return
    lost_at, lost = np.unique(time[censored], return_counts=True)
    outlasting = len(time) - np.searchsorted(np.sort(time), lost_at, side="right")
    too_few = np.cumprod(outlasting / (outlasting + lost)) < _LEAST_FOLLOWED
    longest = lost_at[too_few.argmax()] if too_few.any() else time.max()
    if longest < horizon:
        raise InputError(
            f"The horizon, {horizon:g}, is past the follow-up: in one arm, next to nobody is "
            f"followed beyond time {longest:g}. Give an earlier horizon, in the outcome's units."
        )
