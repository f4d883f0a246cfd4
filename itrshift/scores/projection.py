"""Regression of known or fitted values on features, such as arm means on a target's few."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from itrshift.core.canonical import Canonical, canonical_outcome
from itrshift.core.samples import Floats, Rows

_TREES = 100
_RIDGE_ROWS = 1.0


@dataclass(frozen=True, eq=False)
class Smooth:
    """A line through one column of values, which extrapolates, and a forest on what it leaves."""

    canonical: Canonical
    coefficients: Floats
    forest: Any
    centre: float
    scale: float
    out_of_bag: Floats

    @classmethod
    def fit(cls, rows: Rows, values: Floats, seed: int, min_node: int = 5) -> Self:
        """Regress values, (n,), on the rows' features."""
        from itrshift.forest import regression_forest

        canonical = Canonical.of(rows.X)
        z, centre, scale = canonical_outcome(values)
        design = _design(canonical, rows.X)
        weighted = design.T * rows.weight
        gram = weighted @ design + _RIDGE_ROWS * np.eye(design.shape[1])
        coefficients = np.linalg.solve(gram, weighted @ z)
        forest = regression_forest(
            rows.X,
            z - design @ coefficients,
            weight=rows.weight,
            groups=rows.groups,
            n_trees=_TREES,
            min_node=min_node,
            seed=seed,
        )
        out_of_bag = centre + scale * (design @ coefficients + forest.out_of_bag)
        return cls(canonical, coefficients, forest, centre, scale, out_of_bag)

    def predict(self, X: Floats) -> Floats:
        """The regression at new rows, (n,)."""
        z = _design(self.canonical, X) @ self.coefficients + self.forest.predict(X)
        return self.centre + self.scale * z


@dataclass(frozen=True, eq=False)
class Projection:
    """E[arm means | the features given]: control's mean and each effect, regressed apart."""

    smooths: list[Smooth]

    @classmethod
    def fit(cls, rows: Rows, arm_means: Floats, seed: int, min_node: int = 5) -> Self:
        """Regress arm means, (n, K), on the rows' features."""
        columns = [arm_means[:, 0], *(arm_means[:, 1:] - arm_means[:, :1]).T]
        return cls([Smooth.fit(rows, column, seed, min_node) for column in columns])

    def predict(self, X: Floats) -> Floats:
        """Arm means at new rows, (n, K)."""
        control, *effects = (smooth.predict(X) for smooth in self.smooths)
        return np.column_stack([control, *(control + effect for effect in effects)])


def _design(canonical: Canonical, X: Floats) -> Floats:
    return np.column_stack([np.ones(len(X)), np.nan_to_num(canonical(X))])
