"""The efficient-score estimator of a single-index effect, C(x) = g(x'b) (Liang & Zhao, 2021).

With weights w, doubly robust effects G and the index u = x'b, the direction b solves

    sum_i w_i * g'(u_i) * (x_i - E_w[x | u_i]) * (G_i - g(u_i)) = 0.

Under retargeting weights this is the paper's efficient score, with the contrast model's arm means
inside G. The paper gives no algorithm. Here g and the conditional means are natural cubic splines,
which makes the score the gradient of a weighted sum of squares, and Gauss-Newton steps solve it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import null_space
from sklearn.base import BaseEstimator

from itrshift.core.errors import InputError
from itrshift.core.estimate import effective_size
from itrshift.core.folds import by_first_appearance
from itrshift.core.parallel import threads
from itrshift.core.samples import Floats, Ints, Sample
from itrshift.learners.budget import within_budget
from itrshift.learners.ramp import TwoArms
from itrshift.rules.policies import LinearPolicy

_MAX_STEPS = 50
_MAX_KNOTS = 10
# Starts are compared on about this many rows.
_SEARCH_ROWS = 20_000
_ROWS_PER_UNKNOWN = 2
_SINGULAR = 1e-9


class SingleIndexLearner(BaseEstimator):
    """A linear rule for two arms, along the one direction in which the effect varies.

    Pair it with ``weighting=Retargeting()`` for the efficient estimator. The rule is the threshold
    on the index with the best fitted value, so it is the best rule only if g crosses 0 at most
    once. The standard errors assume that the effect does vary, and along one direction only.

    Attributes:
        direction_: b for the features in their own units, of length 1, (p,). The effect tends to
            rise along it.
        direction_se_: Its sandwich standard errors, (p,), which count clusters. They are
            infinite if the data do not identify a direction.
    """

    train_scores = "doubly-robust"

    def learn(self, train: Sample, target: Sample, budget: float | None) -> LinearPolicy:
        """Fit on ``train``; ``target`` matters only under a budget, which moves the intercept."""
        with threads():
            data = TwoArms.of(train, "single-index rule")
            whiten = _whitening(data)
            rows = _IndexRows(data.columns.T @ whiten, data.effect, data.weight / data.weight.sum())
            groups = None if data.groups is None else by_first_appearance(data.groups)
            self.direction_ = np.zeros(train.X.shape[1])
            self.direction_se_ = np.full(train.X.shape[1], np.inf)
            if whiten.shape[1] == 0 or np.ptp(data.effect) == 0:
                return within_budget(data.policy(_constant(data)), target, budget)
            _check_size(rows, groups)

            link = rows.solve(_best_start(rows))
            sign = 1.0 if np.cov(link.index, link.fitted, aweights=rows.share)[0, 1] >= 0 else -1.0
            to_slopes = np.column_stack([data.policy(np.r_[0, w]).slope[:, 1] for w in whiten.T])
            self._describe(sign * to_slopes, link.direction, rows.covariance(link, groups))
            theta = _best_threshold(link, rows.share, whiten @ link.direction)
        policy = data.policy(_constant(data) if theta is None else theta)
        return within_budget(policy, target, budget)

    def _describe(self, to_slopes: Floats, direction: Floats, covariance: Floats | None) -> None:
        """Carry the direction to the user's units, and its covariance by the delta method."""
        slopes = to_slopes @ direction
        if (length := np.hypot.reduce(slopes, initial=0.0)) > 0:
            self.direction_, to_slopes = slopes / length, to_slopes / length
            if covariance is not None:
                jacobian = to_slopes - np.outer(self.direction_, self.direction_ @ to_slopes)
                self.direction_se_ = np.sqrt(np.sum(jacobian @ covariance * jacobian, 1).clip(0))


@dataclass(frozen=True, eq=False)
class _Link:
    """The weighted spline fit of the effects on one index."""

    direction: Floats
    spline: CubicSpline
    index: Floats
    basis: Floats
    fitted: Floats
    slope: Floats
    error: float


@dataclass(frozen=True, eq=False)
class _IndexRows:
    """Uncorrelated columns of variance 1 (n, r), effects (n,), and weights that sum to 1 (n,)."""

    x: Floats
    effect: Floats
    share: Floats

    @property
    def n_knots(self) -> int:
        return int(np.clip(round(effective_size(self.share) ** 0.2) + 1, 3, _MAX_KNOTS))

    def solve(self, direction: Floats) -> _Link:
        """Solve the score equation from a start. The knots follow the index once, then stay."""
        for _ in range(2):
            link = self._link(direction, self._spline(self.x @ direction))
            for _ in range(_MAX_STEPS):
                if (better := self._step(link)) is None:
                    break
                link = better
            direction = link.direction
        return link

    def covariance(self, link: _Link, groups: Ints | None) -> Floats | None:
        """The sandwich covariance of the direction, (r, r); None if it is not identified."""
        tangent, gradient = self._gradient(link)
        information = self._curvature(link, tangent)
        if (np.linalg.eigvalsh(information) <= _SINGULAR * (self.share @ link.slope**2)).any():
            return None
        scores = gradient * (self.share * (self.effect - link.fitted))[:, None]
        if groups is not None:
            totals = np.zeros((groups.max() + 1, scores.shape[1]))
            np.add.at(totals, groups, scores)
            scores = totals
        influence = scores @ np.linalg.solve(information, tangent.T)
        n_unknowns = tangent.shape[1] + link.basis.shape[1]
        return influence.T @ influence * len(scores) / (len(scores) - n_unknowns)

    def _curvature(self, link: _Link, tangent: Floats) -> Floats:
        """Half the error's second derivative as b turns and the spline is refitted.

        Gauss-Newton's version drops the terms in the residuals. It then counts the noise in g' as
        information, and its standard errors are too small.
        """
        turned, residual = self.x @ tangent, self.effect - link.fitted
        inside = np.clip(link.index, link.spline.x[0], link.spline.x[-1])
        bend = link.spline(inside, 2) @ self._regress(link.basis, self.effect)
        direct = turned.T * (self.share * (link.slope**2 - residual * bend)) @ turned
        direct += np.eye(len(direct)) * (self.share @ (residual * link.slope * link.index))
        mixed = link.basis.T * link.slope - link.spline(inside, 1).T * residual
        mixed = mixed * self.share @ turned
        of_spline = link.basis.T * self.share @ link.basis
        return direct - mixed.T @ np.linalg.lstsq(of_spline, mixed, rcond=_SINGULAR)[0]

    def _step(self, link: _Link) -> _Link | None:
        tangent, gradient = self._gradient(link)
        move = tangent @ self._regress(gradient, self.effect - link.fitted)
        move /= max(1.0, float(np.linalg.norm(move)))
        while np.linalg.norm(move) > 1e-6:
            moved = link.direction + move
            found = self._link(moved / np.linalg.norm(moved), link.spline)
            if found.error < link.error:
                return found
            move /= 2
        return None

    def _gradient(self, link: _Link) -> tuple[Floats, Floats]:
        """The directions in which b can turn, and g'(u) (x - E[x | u]) along them."""
        tangent = null_space(link.direction[None])
        raw = self.x @ tangent * link.slope[:, None]
        return tangent, raw - link.basis @ self._regress(link.basis, raw)

    def _spline(self, index: Floats) -> CubicSpline:
        levels = np.linspace(0.025, 0.975, self.n_knots)
        knots = np.quantile(index, levels, weights=self.share, method="inverted_cdf")
        # Knots of a nearly discrete index would coincide.
        knots = knots[np.diff(knots, prepend=-np.inf) > 0.02]
        knots = knots if len(knots) > 1 else knots[0] + np.array([-1.0, 1.0])
        return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")

    def _link(self, direction: Floats, spline: CubicSpline) -> _Link:
        index = self.x @ direction
        inside = np.clip(index, spline.x[0], spline.x[-1])
        derivative = spline(inside, 1)
        basis = spline(inside) + derivative * (index - inside)[:, None]
        heights = self._regress(basis, self.effect)
        fitted = basis @ heights
        error = float(self.share @ (self.effect - fitted) ** 2)
        return _Link(direction, spline, index, basis, fitted, derivative @ heights, error)

    def _regress(self, columns: Floats, values: Floats) -> Floats:
        weighted = columns.T * self.share
        return np.linalg.lstsq(weighted @ columns, weighted @ values, rcond=_SINGULAR)[0]


def _whitening(data: TwoArms) -> Floats:
    """The map to uncorrelated columns, (q, r). Copied columns and full categories lose a rank."""
    if len(data.columns) == 0 or len(data.weight) < 2:
        return np.zeros((len(data.columns), 0))
    covariance = np.atleast_2d(np.cov(data.columns, aweights=data.weight, ddof=0))
    values, vectors = np.linalg.eigh(covariance)
    kept = values > _SINGULAR * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])


def _check_size(rows: _IndexRows, groups: Ints | None) -> None:
    shares = rows.share if groups is None else np.bincount(groups, rows.share).astype(float)
    n_units = effective_size(shares)
    if n_units < (needed := _ROWS_PER_UNKNOWN * (rows.x.shape[1] + rows.n_knots)):
        raise InputError(
            f"The single-index rule has no penalty, so its {rows.x.shape[1]} columns need an "
            f"effective {needed} independent rows, and there are {n_units:.0f}. "
            "Use fewer covariates, or the method 'auto'."
        )


def _best_start(rows: _IndexRows) -> Floats:
    """Try the linear trend, and the direction of most curvature, which finds a symmetric g."""
    centred = rows.x - rows.share @ rows.x
    excess = rows.share * (rows.effect - rows.share @ rows.effect)
    trend = excess @ centred
    excess = excess - rows.share * (centred @ trend)
    values, vectors = np.linalg.eigh(centred.T * excess @ centred)
    starts = [trend / np.linalg.norm(trend)] if trend.any() else []
    starts.append(vectors[:, np.abs(values).argmax()])
    if (stride := len(excess) // _SEARCH_ROWS) > 1:
        some = slice(None, None, stride)
        rows = replace(rows, x=rows.x[some], effect=rows.effect[some], share=rows.share[some])
    first, *others = (rows.solve(start) for start in starts)
    # Any direction fits a few distinct rows exactly, and then the trend's gives the best rule.
    return next((link for link in others if link.error < first.error - _SINGULAR), first).direction


def _best_threshold(link: _Link, share: Floats, slopes: Floats) -> Floats | None:
    """The cut of the index with the most fitted gain on one side; None if no cut beats no cut."""
    order = np.argsort(link.index)
    ranked, running = link.index[order], np.cumsum((share * link.fitted)[order])
    cuts = np.flatnonzero(np.diff(ranked) > 1e-6)
    gains = np.stack([running[cuts], running[-1] - running[cuts]])
    if gains.max(initial=0) <= max(running[-1], 0):
        return None
    above, at = np.unravel_index(gains.argmax(), gains.shape)
    return (1 if above else -1) * np.r_[-ranked[cuts[at] : cuts[at] + 2].mean(), slopes]


def _constant(data: TwoArms) -> Floats:
    return np.r_[1.0 if data.weight @ data.effect > 0 else -1.0, np.zeros(len(data.columns))]
