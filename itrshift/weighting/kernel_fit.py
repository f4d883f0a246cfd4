"""The least-squares fit of a density ratio on Gaussian kernels, and its leave-one-out score.

With kernel features phi, and a mixing share a (0 for uLSIF):

    Psi = (1 - a) * mean_source[phi phi'] + a * mean_target[phi phi'],    h = mean_target[phi],
    alpha = max(0, (Psi + penalty * I)^-1 h),                             ratio(x) = phi(x)' alpha.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.core.parallel import row_chunks, thread_map
from itrshift.core.samples import Floats, Mask, Rows

# Each task holds its own sums, so their number must not grow with the rows.
_MOST_TASKS = 16
# Rows x penalties x centres of this many pairs stay in cache.
_CHUNK_PAIRS = 128
# Kernel values below 1e-20 count as 0: narrow kernels then leave almost no work.
_NEGLIGIBLE_EXPONENT = -46.0


def squared_distances(X: Floats, centres: Floats) -> Floats:
    """From each row to each centre, (n, b)."""
    X = X.astype(np.float64)
    squares = X @ (-2 * centres.T)
    squares += np.einsum("ij,ij->i", X, X)[:, None]
    squares += np.einsum("ij,ij->i", centres, centres)
    return np.maximum(squares, 0, out=squares)


@dataclass(frozen=True, eq=False)
class KernelSums:
    """Weighted sums of one sample's kernel features, for each width.

    Attributes:
        first: The sum of phi, (widths, b).
        second: The sum of phi phi', (widths, b, b).
        size: The number of rows, which is also the sum of their weights.
    """

    first: Floats
    second: Floats
    size: int

    @classmethod
    def of(cls, sample: Rows, centres: Floats, widths: Floats) -> Self:
        """Sum over a sample whose weights have mean 1."""

        def sum_over(chunks: list[slice]) -> Floats:
            sums = np.zeros((len(widths), len(centres) + 1, len(centres)))
            for rows in chunks:
                squares = squared_distances(sample.X[rows], centres)
                nearest, root = squares.min(axis=1), np.sqrt(sample.weight[rows])
                for at, width in enumerate(widths):
                    near = _within_reach(nearest, width)
                    features = _kernel(squares[near], width)
                    features *= root[near, None]
                    sums[at, 0] += root[near] @ features
                    sums[at, 1:] += features.T @ features
            return sums

        chunks = row_chunks(len(sample))
        shares = [chunks[at::_MOST_TASKS] for at in range(min(_MOST_TASKS, len(chunks)))]
        total = sum(thread_map(sum_over, shares), np.zeros(1))
        return cls(total[:, 0], total[:, 1:], len(sample))


@dataclass(frozen=True, eq=False)
class KernelFit:
    """Everything that the coefficients depend on, for any of the widths and any penalty."""

    centres: Floats
    widths: Floats
    mixing: float
    source: KernelSums
    target: KernelSums

    @classmethod
    def of(cls, source: Rows, target: Rows, centres: Floats, widths: Floats, mixing: float) -> Self:
        """Make one pass over two samples whose weights have mean 1."""
        sums = (KernelSums.of(sample, centres, widths) for sample in (source, target))
        return cls(centres, widths, mixing, *sums)

    def coefficients(self, width_at: int, penalty: float) -> Floats:
        """alpha, (b,)."""
        system = self.second_moment(width_at, left_out=0) + penalty * np.eye(len(self.centres))
        mean = self.target.first[width_at] / self.target.size
        return np.maximum(np.linalg.solve(system, mean), 0)

    def leave_one_out(self, source: Rows, target: Rows, penalties: Floats) -> Floats:
        """The held-out loss for each width and penalty, (widths, penalties); lower is better.

        The i-th rows of ``source`` and ``target``, which are equally many of the rows fitted to,
        are left out together. If the refit gives them the ratios r_s and r_t, their loss is
        (1 - a) r_s^2 / 2 + a r_t^2 / 2 - r_t, each term times its row's weight.
        """
        squares = np.stack([squared_distances(s.X, self.centres) for s in (source, target)], axis=1)
        weight = np.column_stack([source.weight, target.weight])
        nearest = squares.min(axis=(1, 2))

        def total_loss(width_at: int) -> Floats:
            refit = _Refit(self, width_at, penalties)
            near = np.flatnonzero(_within_reach(nearest, self.widths[width_at]))
            total = np.zeros(len(penalties))
            for chunk in row_chunks(len(near), _CHUNK_PAIRS):
                pairs = near[chunk]
                ratio = refit.ratios(_kernel(squares[pairs], self.widths[width_at]), weight[pairs])
                loss = ratio**2 * [(1 - self.mixing) / 2, self.mixing / 2] - ratio * [0, 1]
                total += np.einsum("ilk,ik->l", loss, weight[pairs])
            return total

        return np.array(thread_map(total_loss, range(len(self.widths)))) / len(source)

    def second_moment(self, width_at: int, left_out: int) -> Floats:
        """Psi, with each sample's sum divided by its size less ``left_out``."""
        source = self.source.second[width_at] / (self.source.size - left_out)
        target = self.target.second[width_at] / (self.target.size - left_out)
        return (1 - self.mixing) * source + self.mixing * target


class _Refit:
    """The fit without one source row and one target row, exactly, for all penalties at once.

    Leaving out features s and t turns a matrix B, common to all pairs, into B - p ss' - r tt', and
    the mean into h - c t. So alpha = B^-1 (h + k_s s + (k_t - c) t), where k_s = p s'alpha and
    k_t = r t'alpha solve a 2 x 2 system. One eigendecomposition inverts B for every penalty.
    """

    def __init__(self, fit: KernelFit, width_at: int, penalties: Floats) -> None:
        values, self.basis = np.linalg.eigh(fit.second_moment(width_at, left_out=1))
        self.inverse_values = 1 / (np.maximum(values, 0)[:, None] + penalties)
        self.inverses = (self.basis * self.inverse_values.T[:, None]) @ self.basis.T
        self.n_others = np.array([fit.source.size - 1, fit.target.size - 1])
        self.mean = fit.target.first[width_at] / self.n_others[1]
        self.shares = np.array([1 - fit.mixing, fit.mixing])

    def ratios(self, features: Floats, weight: Floats) -> Floats:
        """From pairs' features (N, 2, b) and weights (N, 2) to their ratios, (N, penalties, 2)."""
        p, r = (self.shares * weight / self.n_others).T[:, :, None]
        c = weight[:, 1:] / self.n_others[1]
        s, t, h = features[:, 0] @ self.basis, features[:, 1] @ self.basis, self.mean @ self.basis
        ss, st, tt, sh, th = (
            product @ self.inverse_values for product in (s * s, s * t, t * t, s * h, t * h)
        )
        sh, th = sh - c * st, th - c * tt
        determinant = (1 - p * ss) * (1 - r * tt) - p * r * st**2
        k_s = p * ((1 - r * tt) * sh + r * st * th) / determinant
        k_t = r * ((1 - p * ss) * th + p * st * sh) / determinant

        right_sides = np.stack([k_s, k_t - c], axis=2) @ features
        right_sides += self.mean
        alpha = right_sides.transpose(1, 0, 2) @ self.inverses
        np.maximum(alpha, 0, out=alpha)
        return alpha.transpose(1, 0, 2) @ features.transpose(0, 2, 1)


def _within_reach(nearest_square: Floats, width: float) -> Mask:
    return nearest_square / (-2 * width**2) > _NEGLIGIBLE_EXPONENT


def _kernel(squares: Floats, width: float) -> Floats:
    """Overwrite squared distances with kernel values."""
    squares *= -0.5 / width**2
    # exp is slow where it underflows.
    np.maximum(squares, _NEGLIGIBLE_EXPONENT, out=squares)
    np.exp(squares, out=squares)
    squares -= np.exp(_NEGLIGIBLE_EXPONENT)
    return squares
