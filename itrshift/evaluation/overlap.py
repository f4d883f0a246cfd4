"""Whether the source can speak for the target."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from itrshift.core.estimate import effective_size
from itrshift.core.samples import Floats, Mask, Moments, Rows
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
        effective_size: What the weighted source is worth, in rows.
        smallest_arm: The least that any arm is worth, once also weighted by its propensity.
        share_outside: The share of the target outside the source's support: a row with an unseen
            level, a value well beyond the source's range, or a density ratio above every source
            row's.
        unseen_levels: The covariates in which the target has levels that the source lacks.
        n_clipped: Source rows whose estimated propensity was clipped.
        share_clipped: The share of the target that those rows stand for.
        source_clusters: The source's clusters, or None.
        target_clusters: The target's clusters, or None.
        n_informative: Outcomes that differ from the commonest one.
    """

    n_source: int
    n_target: int | None
    effective_size: float
    smallest_arm: float
    share_outside: float
    unseen_levels: tuple[str, ...]
    n_clipped: int
    share_clipped: float
    source_clusters: int | None
    target_clusters: int | None
    n_informative: int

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
            f"the source is worth only {self.effective_size:.0f} rows like the target's": (
                self.effective_size < LEAST_EFFECTIVE_SIZE
            ),
            f"one arm is worth only {self.smallest_arm:.1f} rows like the target's": (
                self.smallest_arm < LEAST_IN_AN_ARM
            ),
            f"for {self.share_clipped:.0%} of the target, some arm was almost never given": (
                self.share_clipped > MOST_OUTSIDE
            ),
            f"the source's {self.source_clusters} clusters are too few": (
                (self.source_clusters or np.inf) < LEAST_CLUSTERS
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
            said.append(
                f"Overlap is {'poor' if self.is_poor else 'adequate'}: weighted to the target, the "
                f"{self.n_source:,} source rows have an effective sample size of "
                f"{self.effective_size:,.0f}, and {self.share_outside:.1%} of the target lies "
                "outside the source's support."
            )
        else:
            said.append(
                f"The source is the target; its effective sample size is {self.effective_size:.0f}."
            )
        if self.unseen_levels:
            names = ", ".join(self.unseen_levels)
            said.append(f"The target has levels that the source lacks in: {names}.")
        if self.n_clipped:
            said.append(f"The estimated propensity was clipped in {self.n_clipped:,} rows.")
        for sample, count in (("source", self.source_clusters), ("target", self.target_clusters)):
            if count is not None and count < _FEW_CLUSTERS:
                said.append(
                    f"The {sample} has few clusters ({count}), so intervals are widened by "
                    "Student's t and are approximate."
                )
        return said


def describe_overlap(study: Study, evidence: Evidence, ratio: Paired, chances: Chances) -> Overlap:
    """Diagnose a study from its cross-fitted density ratio and propensities."""
    source, target = study.source, study.target
    weight = evidence.source_weight
    in_arms = weight * chances.inverse(source)
    outcomes = np.unique(source.y[~np.isnan(source.y)], return_counts=True)[1]
    has_rows = isinstance(target, Rows)
    return Overlap(
        n_source=len(source),
        n_target=target.size if isinstance(target, Moments) else target and len(target),
        effective_size=effective_size(weight),
        smallest_arm=min(effective_size(in_arms[source.arm == k]) for k in range(source.n_arms)),
        share_outside=share_outside(study, ratio.source, ratio.target) if has_rows else 0.0,
        unseen_levels=tuple(name for name, rows in _unseen(study).items() if rows.any()),
        n_clipped=int(chances.clipped.sum()),
        share_clipped=float(np.average(chances.clipped, weights=weight)),
        source_clusters=_cluster_count(source),
        target_clusters=_cluster_count(target),
        n_informative=int(outcomes.sum() - outcomes.max()),
    )


def share_outside(study: Study, source_ratio: Floats, target_ratio: Floats) -> float:
    """The share of the target's rows that are unlike any in the source."""
    target, X = study.target, study.shared_X
    assert isinstance(target, Rows)
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    margin = _RANGE_MARGIN * (high - low)
    outside = (low - margin > target.X).any(axis=1) | (high + margin < target.X).any(axis=1)
    outside |= target_ratio > 1.01 * source_ratio.max()
    for rows in _unseen(study).values():
        outside |= rows
    return float(np.average(outside, weights=target.weight))


def balance_table(study: Study, evidence: Evidence) -> pd.DataFrame:
    """Each shared feature's means, and its standardised difference before and after weighting."""
    X, target = study.shared_X, study.target
    source_mean, source_variance = _moments(X, study.source.weight)
    weighted = _moments(X, evidence.source_weight)[0]
    target_mean, target_variance = _moments(
        target.X if isinstance(target, Rows) else X, evidence.target_weight
    )
    spread = np.sqrt((source_variance + target_variance) / 2)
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
            mean = np.average(column[seen], weights=weight[seen])
            moments[:, feature] = mean, np.average((column[seen] - mean) ** 2, weights=weight[seen])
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
