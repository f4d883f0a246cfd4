"""The arrays that pass between the layers.

Conventions, stated once: arms are coded 0..K-1 with control first; a larger outcome is better;
an effect is an arm minus control; a density ratio is target over source; NaN means missing.
Covariates keep the user's order and units, with each category spread over 0/1 columns.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True, eq=False)
class Rows:
    """Covariates of one sample.

    Attributes:
        X: Features, (n, p).
        weight: Row weights, (n,), never negative. Their scale carries no meaning.
        groups: Cluster codes, (n,), or None where rows are independent.
    """

    X: Floats
    weight: Floats
    groups: Ints | None = None

    def __len__(self) -> int:
        return len(self.X)

    def take(self, rows: Ints | Mask | slice) -> Self:
        """The same sample, cut down to some rows. If that is all of them, nothing is copied."""
        if not isinstance(rows, slice) and rows.dtype == bool and rows.all():
            return self
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        by_row: dict[str, Any] = {
            name: value[rows] for name, value in values.items() if isinstance(value, np.ndarray)
        }
        return replace(self, **by_row)


@dataclass(frozen=True, kw_only=True, eq=False)
class Trial(Rows):
    """A sample with arms and outcomes, randomised or not.

    Attributes:
        y: Outcomes, (n,).
        arm: Arm codes, (n,).
        n_arms: K.
        propensity: Each arm's known probability, (n, K), or None where it must be estimated.
        strata: Codes of the strata within which arms were randomised, (n,), or None.
        event: For a follow-up time y, 1 where it ended in the event and 0 where censored; or None.
        unfollowed: Rows whose y stands in for a time that follow-up never reaches; or None.
    """

    y: Floats
    arm: Ints
    n_arms: int
    propensity: Floats | None = None
    strata: Ints | None = None
    event: Floats | None = None
    unfollowed: Mask | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample(Rows):
    """What a learner sees: the features that a rule may use, and a reward for each arm.

    Attributes:
        scores: Rewards, (n, K); larger is better, and cost is already taken off.
        covariate_of: For each feature, the covariate it comes from. A category's columns share one.
    """

    scores: Floats
    covariate_of: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Moments:
    """A target known only by the means of some functions g(x).

    Attributes:
        source: g at each source row, (n, q).
        means: The target's mean of g, (q,).
        size: How many people the means describe.
        covariates: The covariate behind each function, for messages.
    """

    source: Floats
    means: Floats
    size: int
    covariates: tuple[str, ...]


def effects(arm_means: Floats) -> Floats:
    """Effects against control: (n,) with two arms and (n, K-1) otherwise."""
    differences = arm_means[:, 1:] - arm_means[:, :1]
    return differences[:, 0] if differences.shape[1] == 1 else differences
