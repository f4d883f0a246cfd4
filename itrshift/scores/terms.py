"""The terms of an additive model, and the screen that chooses which to try."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.core.lazy import on_first_use
from itrshift.core.samples import Floats, Ints, Mask
from itrshift.scores.basis import Basis

LINE, CURVE, PRODUCT = range(3)
# How many new terms of each kind a screen lets in, for the baseline and again for the effects.
_ADMITTED = (300, 20, 24)
_MOST_PAIRED = 120
_LEAST_SHARED_ROWS = 4
_MOST_EFFECT_COLUMNS = 900


@dataclass(frozen=True, eq=False)
class Terms:
    """Groups of design columns that enter or leave a model together.

    A term is a line, all the curves of a covariate, or a product of two lines. In the effects it
    is multiplied by each of the K - 1 contrasts between arms. The design starts with K free
    columns, the constant and the contrasts, which belong to no term.

    Attributes:
        basis: The functions of single covariates.
        n_arms: K.
        left: Each term's first function.
        right: The function that multiplies it: 0, the constant, except in a product.
        in_effect: 0 for the baseline and 1 for the effects.
        n_untried: How many terms of each family the screen kept out.
    """

    basis: Basis
    n_arms: int
    left: Ints
    right: Ints
    in_effect: Ints
    n_untried: Floats

    @classmethod
    def none(cls, basis: Basis, n_arms: int) -> Self:
        """The model with only the free columns."""
        empty = np.zeros(0, dtype=np.intp)
        return cls(basis, n_arms, empty, empty, empty, np.zeros(6))

    @on_first_use
    def family(self) -> Ints:
        """The kind of each term, plus 3 in the effects."""
        return np.where(self.right > 0, PRODUCT, self.basis.order[self.left]) + 3 * self.in_effect

    @on_first_use
    def bounds(self) -> Ints:
        """Term t owns the design columns ``bounds[t]`` to ``bounds[t + 1] - 1``."""
        sizes = _n_functions(self.basis)[self.left] * np.where(self.in_effect, self.n_arms - 1, 1)
        return np.cumsum(np.r_[self.n_arms, sizes])

    @property
    def width(self) -> int:
        """The most numbers held for one row."""
        return max(self.bounds[-1], len(self.basis.order))

    @on_first_use
    def factors(self) -> Ints:
        """For each design column, its two functions and its contrast (0 for none); (3, columns)."""
        term = np.repeat(np.arange(len(self.left)), np.diff(self.bounds))
        place = np.arange(self.n_arms, self.bounds[-1]) - self.bounds[term]
        contrast, function = np.divmod(place, _n_functions(self.basis)[self.left[term]])
        owned = [self.left[term] + function, self.right[term], contrast + self.in_effect[term]]
        free = np.outer([0, 0, 1], np.arange(self.n_arms))
        return np.hstack([free, owned])

    @on_first_use
    def _relatives(self) -> Ints:
        """Each term's twin in the baseline and the two lines under it, or -1; (3, terms)."""
        kind = self.family % 3
        line = self.left - (kind == CURVE)
        wanted = [
            np.where(self.in_effect, self._key(self.left, self.right, 0), -1),
            np.where(kind == LINE, -1, self._key(line, 0, self.in_effect)),
            self._key(self.right, 0, self.in_effect),
        ]
        return _find(np.array(wanted), self._key(self.left, self.right, self.in_effect))

    def kinship(self, inclusion: Floats) -> tuple[Floats, Floats]:
        """Who has relatives in the model, given each term's probability of being in it.

        Returns:
            That probability for each term; and by family, how many of the untried terms are
            without and with relatives, (2, 6).
        """
        twin, one, other = np.r_[inclusion, 0][self._relatives]
        is_product = self.family % 3 == PRODUCT
        related = np.maximum(twin, one * np.where(is_product, other, 1))
        present, squares, tried = (
            np.bincount(self.family, each, 6).reshape(2, 3)
            for each in (inclusion, inclusion**2, related)
        )
        lines = present[:, LINE]
        possible = np.column_stack([0 * lines, lines, (lines**2 - squares[:, LINE]) / 2])
        possible[1] += present[0]
        untried = np.clip((possible - tried).ravel(), 0, self.n_untried)
        return related, np.array([self.n_untried - untried, untried])

    def design(self, expanded: Floats, codes: Floats | None = None) -> Floats:
        """The design, (columns, n), from the expanded basis and the rows' arm codes, (K, n)."""
        left, right, contrast = self.factors
        design = expanded[left]
        design[right > 0] *= expanded[right[right > 0]]
        if codes is not None:
            for k in range(1, self.n_arms):
                np.multiply(design, codes[k], out=design, where=(contrast == k)[:, None])
        return design

    def carry(self, coefficients: Floats, older: "Terms") -> Floats:
        """Move coefficients over from another set of terms. New columns get 0."""
        return np.r_[coefficients, 0][_find(self._key(*self.factors), self._key(*older.factors))]

    def screened(self, keep: Mask, expanded: Floats, scores: Floats, n_kinds: int) -> "Terms":
        """Keep some terms, and add those with the largest score statistics.

        The screen is far more lenient than the prior, so it hardly biases held-out predictions.

        Args:
            keep: Which of the present terms stay.
            expanded: The basis at the rows, (functions, n).
            scores: The gradient of the log likelihood at each row times its arm codes, (K, n).
            n_kinds: 1 to add only lines, or 3 for curves and products too.
        """
        order = self.basis.order
        scores = (scores / (np.abs(scores).max() or 1)).astype(np.float32)
        single = _chi_squares(scores @ expanded.T, scores**2 @ (expanded**2).T)
        lines, curves = self.basis.lines, np.flatnonzero(order == 1)
        smooth = single / np.sqrt(np.maximum(order, 1))
        by_term = np.add.reduceat(smooth, np.flatnonzero(order <= 1), axis=1)[:, 1:]
        curved = by_term[:, order[order <= 1][1:] == 1]
        interest = single[:, lines].sum(axis=0) + 100 * np.isin(lines, self.left[keep])
        paired = np.sort(lines[np.argsort(-interest, kind="stable")[:_MOST_PAIRED]])
        paired_lines = expanded[paired]
        one, other = _supported_pairs(paired_lines)
        products = _product_chi_squares(paired_lines, scores)[:, one, other]

        chosen = [np.array([self.left[keep], self.right[keep], self.in_effect[keep]])]
        present = self._key(*chosen[0])
        n_untried = np.zeros(6)
        candidates = [
            (lines, 0 * lines, single[:, lines]),
            (curves, 0 * curves, curved),
            (paired[one], paired[other], products),
        ]
        for side in range(min(self.n_arms, 2)):
            for kind, (left, right, statistic) in enumerate(candidates[:n_kinds]):
                new = np.flatnonzero(_find(self._key(left, right, side), present) < 0)
                room = _ADMITTED[kind]
                if side:
                    width = (self.n_arms - 1) * (order.max() if kind == CURVE else 1)
                    room = min(room, max(_MOST_EFFECT_COLUMNS // 3 // max(width, 1), 2))
                best = new[np.argsort(-statistic[side, new], kind="stable")[:room]]
                chosen.append(np.array([left[best], right[best], np.full(len(best), side)]))
                n_untried[kind + 3 * side] = len(new) - len(best)
        left, right, in_effect = np.hstack(chosen)
        return Terms(self.basis, self.n_arms, left, right, in_effect, n_untried)

    def _key(self, left: Ints, right: Ints | int, contrast: Ints | int) -> Ints:
        n_functions = len(self.basis.order)
        return (contrast * n_functions + right) * n_functions + left


def _n_functions(basis: Basis) -> Ints:
    """How many functions there are in the term that starts at each function."""
    starts = np.flatnonzero(basis.order <= 1)
    sizes = np.zeros(len(basis.order), dtype=np.intp)
    sizes[starts] = np.diff(np.r_[starts, len(sizes)])
    return sizes


def _find(wanted: Ints, keys: Ints) -> Ints:
    """The position of each wanted key, or -1."""
    order = np.r_[np.argsort(keys), -1]
    place = order[np.searchsorted(keys[order[:-1]], wanted)]
    return np.where(np.r_[keys, -1][place] == wanted, place, -1)


def _supported_pairs(lines: Floats) -> tuple[Ints, ...]:
    """The pairs that enough rows should share.

    The product of two rare levels that never meet can imitate their sum, with a coefficient that
    is wild at the first new row to have both.
    """
    squares = lines**2
    size = squares.sum(axis=1) ** 2 / (np.sum(squares**2, axis=1) + 1e-20)
    return np.nonzero(np.triu(np.outer(size, size) >= _LEAST_SHARED_ROWS * lines.shape[1], 1))


def _chi_squares(totals: Floats, variances: Floats) -> Floats:
    """Score statistics by arm code, (K, ...), summed into the baseline's and the effects'."""
    statistics = totals**2 / (variances + 1e-20)
    return np.array([statistics[0], statistics[1:].sum(axis=0)])


def _product_chi_squares(lines: Floats, scores: Floats) -> Floats:
    squares = lines**2
    totals = np.array([(lines * score) @ lines.T for score in scores])
    return _chi_squares(totals, np.array([(squares * score**2) @ squares.T for score in scores]))
