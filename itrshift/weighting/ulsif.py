"""The least-squares density ratio, uLSIF (Kanamori, Hido & Sugiyama, 2009)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from itrshift.core.canonical import Canonical, rounded
from itrshift.core.errors import InputError
from itrshift.core.parallel import row_chunks, thread_map, threads
from itrshift.core.samples import Floats, Mask, Rows
from itrshift.core.seeds import as_seed, generator
from itrshift.data.schema import Schema
from itrshift.data.tables import as_column, as_numbers
from itrshift.weighting.kernel_fit import KernelFit, squared_distances

GRID = tuple(10.0 ** (step / 2) for step in range(-6, 3))
# The score is a mean over pairs, and this many settle the choice.
_MOST_PAIRS = 50_000
_MOST_CENTRES = 1_000
# Past this many standardised columns, rows lie further apart than the widest kernel reaches.
_UNSHRUNK_COLUMNS = 25


class ULSIF(BaseEstimator):
    """The density ratio of target to source, as a sum of Gaussian kernels on target rows.

    The ratio is ``min(cap, sum_l alpha_l exp(-|x - c_l|^2 / (2 width^2)))``, with alpha fitted by
    penalised least squares and clipped at 0. Width and penalty minimise the exact leave-one-out
    loss. It is meant for learning: the cap and the penalty bias it, and its mean need not be 1.

    Args:
        cap: The largest ratio returned; None for no cap.
        mixing: a in [0, 1). Above 0 this is RuLSIF, which estimates the shrunken ratio
            ``w / (a w + 1 - a)`` and not w itself.
        widths: The kernel widths to choose from.
        penalties: The ridge penalties to choose from.
        n_centres: How many target rows carry a kernel.
        standardize: Measure distances in standard deviations, as the default widths assume.
            False keeps the units, as Liang & Zhao's simulations do.
        random_state: The seed that draws the centres and pairs the rows.
        n_jobs: The number of threads; None or -1 for all.

    Attributes:
        width_: The chosen width.
        penalty_: The chosen penalty.
        losses_: The leave-one-out loss, (widths, penalties).
        centres_: The kernels' centres, in the space that distances are measured in.
        coefficients_: alpha.
    """

    def __init__(
        self,
        cap: float | None = 10,
        *,
        mixing: float = 0.0,
        widths: Sequence[float] = GRID,
        penalties: Sequence[float] = GRID,
        n_centres: int = 100,
        standardize: bool = True,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.cap = cap
        self.mixing = mixing
        self.widths = widths
        self.penalties = penalties
        self.n_centres = n_centres
        self.standardize = standardize
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X_source: Any, X_target: Any, *, source_weight: Any = None, target_weight: Any = None
    ) -> Self:
        """Fit to two tables, whose columns match by name. Missing values are allowed."""
        self._check_parameters()
        widths, penalties = _grid(self.widths, "widths"), _grid(self.penalties, "penalties")
        self.schema_ = Schema.infer(X_source)
        source = self._rows(X_source, source_weight, "source")
        target = self._rows(X_target, target_weight, "target")
        with threads(self.n_jobs):
            self._space = _Space.of(np.vstack([source.X, target.X]), self.standardize)
            source, target = (replace(rows, X=self._space(rows.X)) for rows in (source, target))

            rng = generator(as_seed(self.random_state), "ulsif")
            n_centres = min(self.n_centres, len(target))
            drawn = rng.choice(
                len(target), n_centres, replace=False, p=target.weight / target.weight.sum()
            )
            self.centres_ = target.X[drawn].astype(np.float64)
            fit = KernelFit.of(source, target, self.centres_, widths, self.mixing)

            n_pairs = min(len(source), len(target), _MOST_PAIRS)
            source, target = (s.take(rng.permutation(len(s))[:n_pairs]) for s in (source, target))
            self.losses_ = fit.leave_one_out(source, target, penalties)
            width_at, penalty_at = np.unravel_index(self.losses_.argmin(), self.losses_.shape)
            self.width_, self.penalty_ = float(widths[width_at]), float(penalties[penalty_at])
            self.coefficients_ = fit.coefficients(int(width_at), self.penalty_)
        return self

    def predict(self, X: Any) -> Floats:
        """The ratio at each row, (n,)."""
        check_is_fitted(self, "coefficients_")
        features = self.schema_.encode(X, "X")

        def ratio_at(rows: slice) -> Floats:
            squares = squared_distances(self._space(features[rows]), self.centres_)
            return np.exp(squares / (-2 * self.width_**2)) @ self.coefficients_

        with threads(self.n_jobs):
            ratio = np.concatenate([[], *thread_map(ratio_at, row_chunks(len(features)))])
        return ratio if self.cap is None else np.minimum(ratio, self.cap)

    def _rows(self, table: Any, weights: Any, side: str) -> Rows:
        """The rows that count, with weights of mean 1."""
        X = self.schema_.encode(table, f"X_{side}")
        name = f"{side}_weight"
        weight: Floats = np.ones(len(X))
        if weights is not None:
            weight = as_numbers(as_column(weights, name, table, len(X)), name)
        if not (weight >= 0).all():
            raise InputError(f"{name} has negative or missing values. Give 0 to leave a row out.")
        if (n_counted := np.count_nonzero(weight)) < 2:
            raise InputError(
                f"uLSIF leaves rows out to tune itself, and the {side} has only {n_counted} of "
                "positive weight. Give at least 2."
            )
        if n_counted < len(X):
            X, weight = X[weight > 0], weight[weight > 0]
        relative = weight / weight.max()
        return Rows(X=X, weight=rounded(relative / relative.mean()))

    def _check_parameters(self) -> None:
        if not (self.cap is None or (isinstance(self.cap, Real) and self.cap > 0)):
            raise InputError(f"cap is {self.cap!r}. Give a number above 0, or None for no cap.")
        if not (isinstance(self.mixing, Real) and 0 <= self.mixing < 1):
            raise InputError(f"mixing is {self.mixing!r}. Give a number from 0 up to, but not, 1.")
        if not (isinstance(self.n_centres, Integral) and 1 <= self.n_centres <= _MOST_CENTRES):
            raise InputError(
                f"n_centres is {self.n_centres!r}. Give a whole number from 1 to {_MOST_CENTRES}."
            )


@dataclass(frozen=True, eq=False)
class _Space:
    """Where distances are measured. A missing value sits at the median, and is flagged."""

    canonical: Canonical
    flagged: Mask
    stretch: Floats

    @classmethod
    def of(cls, X: Floats, standardize: bool) -> Self:
        canonical = Canonical.of(X)
        flagged = np.asarray(np.isnan(X).any(axis=0))[canonical.columns]
        shrink = np.sqrt(max(len(flagged) + flagged.sum(), _UNSHRUNK_COLUMNS) / _UNSHRUNK_COLUMNS)
        alike = np.full(len(flagged), 1 / shrink, dtype=np.float32)
        return cls(canonical, flagged, alike if standardize else canonical.scale)

    def __call__(self, X: Floats) -> Floats:
        z = self.canonical(X)
        missing = np.isnan(z)
        z[missing] = 0
        flags = missing[:, self.flagged] * np.abs(self.stretch[self.flagged])
        return np.hstack([z * self.stretch, flags])


def _grid(values: Sequence[float], name: str) -> Floats:
    grid = np.ravel(values)
    if grid.dtype.kind not in "iuf" or not (len(grid) and (np.isfinite(grid) & (grid > 0)).all()):
        raise InputError(f"{name} is {values!r}. Give one or more finite numbers above 0.")
    return grid.astype(float)
