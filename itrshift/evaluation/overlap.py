"""Whether the source can speak for the target."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from itrshift.core.estimate import effective_size, root_mean_square
from itrshift.core.samples import Floats, Mask, Moments, Rows, Trial
from itrshift.data.study import Study
from itrshift.data.tables import find_column
from itrshift.evaluation.evidence import Evidence, Paired
from itrshift.scores.doubly_robust import Chances

MOST_OUTSIDE = 0.25
LEAST_EFFECTIVE_SIZE = 20
LEAST_IN_AN_ARM = 5
LEAST_CLUSTERS = 8
LEAST_TARGET_ROWS = 10
_FEW_CLUSTERS = 30
_POOR_OUTSIDE = 0.05
_POOR_EFFECTIVE_SHARE = 0.25
# A fresh sample often passes an earlier one's extremes by a little.
_RANGE_MARGIN = 0.25


@dataclass(frozen=True)
class Overlap:
    """Diagnostics that every evaluation carries.

    Attributes:
        n_source: Source rows used.
        n_target: The target's size; None where the source is the target.
        effective_size: What the weighted source's recorded outcomes are worth, in rows.
        smallest_arm: The least that any arm is worth, once also weighted by its propensity.
        share_outside: The share of the target outside the source's support: a row with an unseen
            level, a value well beyond the source's range, or a density ratio above every source
            row's.
        unseen_levels: The covariates in which the target has levels that the source lacks.
        beyond_range: The covariates in which much of the target is beyond the source's range.
        n_clipped: Source rows whose estimated propensity was clipped.
        share_unobserved: The share of the target for whom some arm was almost never given, or
            its outcome almost never recorded.
        source_clusters: The source's clusters, or None.
        target_clusters: The target's clusters, or None.
        arm_clusters: The fewest clusters that any arm is in, or None.
        n_informative: Outcomes that differ from the commonest one.
        sample: What to call the sample whose outcomes are used.
    """

    n_source: int
    n_target: int | None
    effective_size: float
    smallest_arm: float
    share_outside: float
    unseen_levels: tuple[str, ...]
    beyond_range: tuple[str, ...]
    n_clipped: int
    share_unobserved: float
    source_clusters: int | None
    target_clusters: int | None
    arm_clusters: int | None
    n_informative: int
    sample: str = "source"

    @property
    def is_poor(self) -> bool:
        """Whether much of the source is wasted, or some of the target is beyond it."""
        wasted = self.effective_size < _POOR_EFFECTIVE_SHARE * self.n_source
        return self.n_target is not None and (wasted or self.share_outside > _POOR_OUTSIDE)

    @property
    def obstacle(self) -> str | None:
        """Why the source cannot support an estimate for the target, or None if it can."""
        checks = {
            f"{self.share_outside:.0%} of the target lies outside what the source covers": (
                self.share_outside > MOST_OUTSIDE
            ),
            f"the {self.sample} is worth only {self.effective_size:.0f} rows like the target's": (
                self.effective_size < LEAST_EFFECTIVE_SIZE
            ),
            f"one arm is worth only {self.smallest_arm:.1f} rows like the target's": (
                self.smallest_arm < LEAST_IN_AN_ARM
            ),
            f"for {self.share_unobserved:.0%} of the target, some arm was almost never given, or "
            "never followed to an outcome": (self.share_unobserved > MOST_OUTSIDE),
            f"the {self.sample}'s {self.source_clusters} clusters are too few": (
                (self.source_clusters or np.inf) < LEAST_CLUSTERS
            ),
            f"one arm is in only {self.arm_clusters} clusters, which are too few": (
                (self.arm_clusters or np.inf) < LEAST_CLUSTERS / 2
            ),
            f"the target's {self.n_target} rows are too few to show how it differs": (
                (self.n_target or np.inf) < LEAST_TARGET_ROWS
            ),
            f"only {self.n_informative} outcomes differ from the rest": (
                self.n_informative < LEAST_IN_AN_ARM
            ),
        }
        return next((reason for reason, fails in checks.items() if fails), None)

    def sentences(self) -> list[str]:
        """The diagnostics in words."""
        said = []
        if self.n_target is not None:
            opening = "Overlap is poor: weighted" if self.is_poor else "Weighted"
            said.append(
                f"{opening} to the target, the "
                f"{self.n_source:,} source rows have an effective sample size of "
                f"{self.effective_size:,.0f}, and {self.share_outside:.1%} of the target is "
                "known to lie outside the source's support."
            )
        else:
            said.append(
                f"The source is the target; its effective sample size is {self.effective_size:.0f}."
            )
        if self.unseen_levels:
            names = ", ".join(self.unseen_levels)
            said.append(f"The target has levels that the source lacks in: {names}.")
        if self.beyond_range:
            said.append(
                "Much of the target is beyond the source's range in: "
                f"{', '.join(self.beyond_range)}. Check the units, and leave out any identifier."
            )
        if self.n_clipped:
            said.append(f"The estimated propensity was clipped in {self.n_clipped:,} rows.")
        for sample, count in (("source", self.source_clusters), ("target", self.target_clusters)):
            if count is not None and count < _FEW_CLUSTERS:
                said.append(
                    f"The {sample} has few clusters ({count}), so intervals are widened by "
                    "Student's t and are approximate."
                )
        return said


def describe_overlap(study: Study, evidence: Evidence, chances: Chances) -> Overlap:
    """Diagnose the source as a stand-in for the target."""
    target, gaps = study.target, evidence.gaps
    assert gaps is not None
    return replace(
        describe_trial(study.source, evidence.source_weight, chances, "source"),
        n_target=len(target) if isinstance(target, Rows) else getattr(target, "size", None),
        share_outside=float(np.average(gaps.outside, weights=evidence.target_weight)),
        unseen_levels=tuple(name for name, rows in _unseen(study).items() if rows.any()),
        beyond_range=beyond_range(study),
        target_clusters=_cluster_count(target),
    )


def describe_trial(trial: Trial, weight: Floats, chances: Chances, name: str) -> Overlap:
    """Diagnose a weighted trial as evidence about its own people."""
    recorded, in_arms = ~np.isnan(trial.y), weight * chances.inverse(trial)
    outcomes = np.unique(trial.y[recorded], return_counts=True)[1]
    arms = [recorded & (trial.arm == code) for code in range(trial.n_arms)]
    groups = trial.groups
    return Overlap(
        n_source=len(trial),
        n_target=None,
        effective_size=effective_size(weight[recorded]),
        smallest_arm=min(effective_size(in_arms[rows]) for rows in arms),
        share_outside=0.0,
        unseen_levels=(),
        beyond_range=(),
        n_clipped=int(chances.clipped.sum()),
        share_unobserved=float(np.average(chances.unobserved.any(axis=1), weights=weight)),
        source_clusters=_cluster_count(trial),
        target_clusters=None,
        arm_clusters=None if groups is None else min(len(set(groups[rows])) for rows in arms),
        n_informative=int(outcomes.sum() - outcomes.max()),
        sample=name,
    )


def outside_support(study: Study, ratio: Paired) -> Mask:
    """Which target rows are unlike any in the source, given both samples' density ratios."""
    if not isinstance(study.target, Rows):
        return np.zeros(len(study.source), dtype=bool)
    outside = _beyond(study.shared_X, study.target.X).any(axis=1)
    outside |= ratio.target > 1.01 * ratio.source.max()
    for rows in _unseen(study).values():
        outside |= rows
    return outside


def beyond_range(study: Study) -> tuple[str, ...]:
    """The covariates in which much of the target is well beyond the source's range."""
    if not isinstance(study.target, Rows):
        return ()
    features = np.flatnonzero(_beyond(study.shared_X, study.target.X).mean(axis=0) > _POOR_OUTSIDE)
    return tuple(dict.fromkeys(study.shared.names[study.shared.covariate_of[f]] for f in features))


def _beyond(source: Floats, target: Floats) -> Mask:
    low, high = np.fmin.reduce(source), np.fmax.reduce(source)
    margin = _RANGE_MARGIN * (high - low)
    return (target < low - margin) | (target > high + margin)


def balance_table(study: Study, evidence: Evidence) -> pd.DataFrame:
    """Each shared feature's means, and its standardised difference before and after weighting."""
    X, target = study.shared_X, study.target
    source_mean, source_sd = _moments(X, study.source.weight)
    weighted = _moments(X, evidence.source_weight)[0]
    target_mean, target_sd = _moments(
        target.X if isinstance(target, Rows) else X, evidence.target_weight
    )
    spread = np.hypot(source_sd, target_sd) / np.sqrt(2)
    spread[~(spread > 0)] = 1.0
    columns = {
        "source": source_mean,
        "weighted": weighted,
        "target": target_mean,
        "before": (target_mean - source_mean) / spread,
        "after": (target_mean - weighted) / spread,
    }
    return pd.DataFrame(columns, index=pd.Index(study.shared.feature_names, name="feature"))


def _moments(X: Floats, weight: Floats) -> tuple[Floats, Floats]:
    moments = np.full((2, X.shape[1]), np.nan)
    for feature, column in enumerate(X.T):
        if (seen := ~np.isnan(column)).any():
            share = weight[seen] / (weight[seen].mean() or 1.0)
            mean = np.mean(share * column[seen])
            moments[:, feature] = mean, root_mean_square(np.sqrt(share) * (column[seen] - mean))
    return moments[0], moments[1]


def _unseen(study: Study) -> dict[str, Mask]:
    if (origin := study.target_origin) is None:
        return {}
    frame = study.schema.frame(origin.table)
    return {
        covariate.name: covariate.unseen(find_column(frame, covariate.name))[origin.rows]
        for covariate in study.shared.covariates
        if covariate.is_category
    }


def _cluster_count(sample: Rows | Moments | None) -> int | None:
    groups = getattr(sample, "groups", None)
    return None if groups is None else len(np.unique(groups))
