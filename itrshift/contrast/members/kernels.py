"""The features of a sparse Gaussian process, and the evidence that tunes them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag, lapack

from itrshift.core.parallel import row_blocks, thread_map
from itrshift.core.samples import Floats, Ints

_JITTER = 1e-6
_ROUNDING = 1e-11
_FREE_PRECISION = 1e-4
_CANDIDATE_POINTS = 1_500


@dataclass(frozen=True, eq=False)
class Kernel:
    """A constant, plus a linear kernel, plus a squared exponential one on inducing points.

        k(x, x') = a exp(-|relevance * (x - x')|^2 / 2) + b x . x'

    This is the subset-of-regressors form (Quinonero-Candela & Rasmussen 2005): a linear model on
    ``features`` with prior precision ``precision``, both in units of the noise.

    Attributes:
        curved: The inputs of the squared exponential.
        straight: The inputs of the linear kernel.
        parameters: The logs of the relevances, then of the square roots of a and b.
        points: The inducing points, (m, curved inputs).
    """

    curved: Ints
    straight: Ints
    parameters: Floats
    points: Floats

    @property
    def relevance(self) -> Floats:
        """One over the length scale of each curved input."""
        return np.exp(self.parameters[:-2])

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.points) + len(self.straight) + 1

    def features(self, inputs: Floats) -> Floats:
        """The likeness to each point, the straight inputs and a 1; (n, width)."""
        near = self._likeness(inputs[:, self.curved])
        return np.hstack([near, inputs[:, self.straight], np.ones((len(inputs), 1))])

    def precision(self) -> Floats:
        """The prior precision of the features' coefficients."""
        a, b = np.exp(2 * self.parameters[-2:])
        m = len(self.points)
        precision = np.diag(np.r_[np.full(m, _JITTER / a), 0 * self.straight + 1 / b, 0])
        precision[:m, :m] += self._likeness(self.points) / a
        precision[-1, -1] = _FREE_PRECISION
        return precision

    def covering(self, inputs: Floats, most: int) -> Self:
        """Choose inducing points among the rows, by pivoted Cholesky, until they explain all."""
        rows = inputs[:: 1 + len(inputs) // _CANDIDATE_POINTS, self.curved]
        scaled = rows * self.relevance
        half_norm = np.sum(scaled**2, axis=1) / 2
        # Without this pull to the centre, outliers would take all the points.
        centrality = np.exp(-half_norm / (4 * half_norm.mean() + 1e-9))
        factor, unexplained = np.zeros((most, len(rows))), np.ones(len(rows))
        chosen: list[int] = []
        for k in range(most):
            row = int(np.argmax(unexplained * centrality))
            if unexplained[row] < 1e-4:
                break
            likeness = np.exp(scaled @ scaled[row] - half_norm - half_norm[row])
            factor[k] = (likeness - factor[:k, row] @ factor[:k]) / np.sqrt(unexplained[row])
            unexplained -= factor[k] ** 2
            chosen.append(row)
        return replace(self, points=rows[chosen])

    def gradient(self, inputs: Floats, by_feature: Floats, by_precision: Floats) -> Floats:
        """Chain derivatives in the logs of the features and of the precision to the parameters."""
        m = len(self.points)
        spread = np.zeros(len(self.curved))
        for slopes, rows in ((by_feature, inputs[:, self.curved]), (by_precision[:m], self.points)):
            near = slopes[:, :m]
            spread += near.sum(axis=1) @ rows**2 + near.sum(axis=0) @ self.points**2
            spread -= 2 * np.sum(rows * (near @ self.points), axis=0)
        by_amplitude = [by_precision[:m, :m].sum(), by_precision[m:-1, m:-1].sum()]
        return np.r_[-(self.relevance**2) * spread, -2 * np.array(by_amplitude)]

    def _likeness(self, rows: Floats) -> Floats:
        one, other = rows * self.relevance, self.points * self.relevance
        exponent = one @ other.T
        exponent -= np.sum(one**2, axis=1)[:, None] / 2
        exponent -= np.sum(other**2, axis=1) / 2
        return np.exp(np.maximum(exponent, -40, out=exponent), out=exponent)


def design(baseline: Kernel, effect: Kernel, inputs: Floats, codes: Floats) -> Floats:
    """The baseline's features, then the effect's for each contrast, times the codes, (K, n)."""
    effects = effect.features(inputs)
    blocks = [effects * code[:, None] for code in codes[1:]]
    return np.hstack([baseline.features(inputs) * codes[0][:, None], *blocks])


def prior_precision(baseline: Kernel, effect: Kernel, n_arms: int) -> Floats:
    """The precision of all coefficients of ``design``."""
    return block_diag(baseline.precision(), *[effect.precision()] * (n_arms - 1))


def posterior_precision(products: Floats, prior: Floats) -> Floats:
    """Their sum, with a ridge that outweighs rounding where features are nearly alike."""
    return products + prior + np.diag(_ROUNDING * products.diagonal())


def evidence(
    baseline: Kernel, effect: Kernel, inputs: Floats, codes: Floats, y: Floats
) -> tuple[float, Floats]:
    """Minus the log marginal likelihood, with the noise maximised out, and its gradient.

    Row weights enter as their square roots, multiplied into the codes and y.
    """
    prior = prior_precision(baseline, effect, len(codes))
    blocks = row_blocks(len(y), len(prior))

    def moments(rows: slice) -> tuple[Floats, Floats, Floats]:
        matrix = design(baseline, effect, inputs[rows], codes[:, rows])
        return matrix, matrix.T @ matrix, y[rows] @ matrix

    matrices, products, totals = zip(*thread_map(moments, blocks), strict=True)
    covariance, log_determinant = _inverse(posterior_precision(np.sum(products, axis=0), prior))
    prior_covariance, prior_log_determinant = _inverse(prior)
    mean = covariance @ np.sum(totals, axis=0)
    residual = y - np.concatenate([matrix @ mean for matrix in matrices])
    noise = max(float(residual @ residual + mean @ prior @ mean) / len(y), 1e-9)
    value = (len(y) * np.log(noise) + log_determinant - prior_log_determinant) / 2

    by_precision = (covariance - prior_covariance + np.outer(mean, mean) / noise) * prior / 2
    ends = baseline.width + effect.width * np.arange(len(codes))
    owners = list(
        zip([baseline] + [effect] * (len(codes) - 1), map(slice, [0, *ends], ends), strict=True)
    )

    def gradient(block: int) -> Floats:
        rows, matrix = blocks[block], matrices[block]
        by_feature = matrix @ covariance
        by_feature -= np.outer(residual[rows] / noise, mean)
        by_feature *= matrix
        parts = [
            kernel.gradient(inputs[rows], by_feature[:, own], by_precision[own, own] / len(blocks))
            for kernel, own in owners
        ]
        return np.r_[parts[0], np.sum(parts[1:], axis=0)]

    return float(value), np.sum(thread_map(gradient, range(len(blocks))), axis=0)


def _inverse(matrix: Floats) -> tuple[Floats, float]:
    """The inverse and the log determinant of a positive definite matrix."""
    factor = np.linalg.cholesky(matrix)
    lower = lapack.dpotri(factor, lower=True)[0]
    return lower + np.tril(lower, -1).T, 2 * float(np.log(factor.diagonal()).sum())
