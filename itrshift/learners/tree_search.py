"""The exhaustive search for a tree of depth 1 or 2, and its greedy extension.

Each row carries K whole numbers: what treating it spends, then what each arm gains over control.
Whole numbers add exactly in any order, so ties are true ties.

For one root covariate, a single pass over the rows gives the sums on the left of every split
within every root bin. Each root split then updates those sums by the bins in which it differs
from the split before. The time is of order K (n p^2 + S^2) for S splits in all.
"""

from dataclasses import dataclass, field

import numpy as np

from itrshift.core.compiled import kernel
from itrshift.core.parallel import thread_map
from itrshift.core.samples import Ints, Mask
from itrshift.learners.tree_splits import Binned

# Branches whose spending differs by less than one part in 2 ** this of the budget compete.
_BUDGET_BITS = 11

Changes = tuple[Ints, Ints, Ints]


@dataclass(frozen=True)
class Node:
    """A leaf with its arm, or a split with its two branches."""

    arm: int = 0
    split: int = -1
    branches: tuple["Node", ...] = ()
    spent: int = field(default=0, compare=False)


class TreeSearch:
    """Finds the tree with the largest gain, less ``price`` for each split.

    Args:
        covariates: Bins and splits. There must be at least one.
        values: int64, (n, K).
        price: At least 1, which is what removes splits that change nothing.
    """

    def __init__(self, covariates: list[Binned], values: Ints, price: int) -> None:
        self.covariates, self.values, self.price = covariates, values, price
        self.first_bin = np.cumsum([0, *(each.left.shape[1] for each in covariates)])
        self.first_split = np.cumsum([0, *(len(each.left) for each in covariates)])
        self.bins = np.ascontiguousarray(np.array([each.bins for each in covariates]).T)
        self.changes = [_changes(each.left) for each in covariates]
        self.all_changes = _joined(self.changes, self.first_bin)

    def covariate(self, split: int) -> int:
        """The covariate that a split reads."""
        return int(np.searchsorted(self.first_split, split, side="right")) - 1

    def goes_left(self, split: int, rows: Ints) -> Mask:
        """Which of some rows a split sends left."""
        at = self.covariate(split)
        return self.covariates[at].left[split - self.first_split[at]][
            self.covariates[at].bins[rows]
        ]

    def grow(self, rows: Ints, depth: int, limit: int) -> Node:
        """The best tree that spends at most ``limit``. Each split looks two levels ahead."""
        total = self.values[rows].sum(axis=0)
        arm = 1 + int(total[1:].argmax())
        leaf = Node(arm, spent=int(total[0])) if total[arm] > 0 and total[0] <= limit else Node()
        to_beat = int(total[arm]) if leaf.arm else 0
        everyone = self._left_sums(rows, np.array([0, len(rows)]))[0]
        if depth == 1:
            return self._stump(everyone, total, limit, to_beat) or leaf

        def best_root(at: int) -> tuple[int, int, int]:
            bins = self.covariates[at].bins[rows]
            counts = np.bincount(bins, minlength=self.covariates[at].left.shape[1])
            sums = self._left_sums(rows[np.argsort(bins, kind="stable")], np.r_[0, counts.cumsum()])
            first = self.first_split[at]
            shift = max(limit.bit_length() - _BUDGET_BITS, 0)
            terms = (limit, shift, self.price)
            gain, split, spent = _best_root(sums, self.changes[at], first, everyone, total, terms)
            return gain, -split, spent

        gain, negated, right_spends = max(thread_map(best_root, range(len(self.covariates))))
        if gain <= to_beat:
            return leaf
        goes_left = self.goes_left(-negated, rows)
        left = self.grow(rows[goes_left], depth - 1, limit - right_spends)
        right = self.grow(rows[~goes_left], depth - 1, limit - left.spent)
        spent = left.spent + right.spent
        if left == right:
            return Node(left.arm, left.split, left.branches, spent)
        return Node(split=-negated, branches=(left, right), spent=spent)

    def _left_sums(self, rows: Ints, starts: Ints) -> Ints:
        sums = np.empty((len(starts) - 1, self.values.shape[1], self.first_split[-1]), np.int64)
        # Gathering first lets the reads overlap, which they cannot between the kernel's writes.
        bins, values = self.bins.take(rows, axis=0), self.values.take(rows, axis=0)
        _fill_left_sums(bins, self.first_bin, values, starts, self.all_changes, sums)
        return sums

    def _stump(self, left: Ints, total: Ints, limit: int, to_beat: int) -> Node | None:
        sides = np.stack([left, total[:, None] - left])
        treats = np.array([[1, 0], [0, 1], [1, 1]])
        gain, spent = treats @ sides[:, 1:].max(axis=1) - self.price, treats @ sides[:, 0]
        gain[spent > limit] = 0
        way, split = np.unravel_index(gain.argmax(), gain.shape)
        if gain[way, split] <= to_beat:
            return None
        arms = treats[way] * (1 + sides[:, 1:, split].argmax(axis=1))
        leaves = tuple(Node(int(arm)) for arm in arms)
        return Node(split=int(split), branches=leaves, spent=int(spent[way, split]))


def _changes(left: Mask) -> Changes:
    """The bins that join (+1) or leave (-1) the left at each split, and where each split's end.

    A last run of changes empties the left again.
    """
    steps = np.diff(np.pad(left.astype(np.int8), [(1, 1), (0, 0)]), axis=0)
    split, bins = np.nonzero(steps)
    ends = np.searchsorted(split, np.arange(len(left)), side="right")
    return np.array(bins), steps[split, bins].astype(np.int64), ends


def _joined(changes: list[Changes], first_bin: Ints) -> Changes:
    bins, signs, ends = zip(*changes, strict=True)
    first_change = np.cumsum([0, *map(len, bins)])
    return (
        np.concatenate([each + first for each, first in zip(bins, first_bin, strict=False)]),
        np.concatenate(signs),
        np.concatenate([each + first for each, first in zip(ends, first_change, strict=False)]),
    )


@kernel()
def _fill_left_sums(
    bins: Ints,
    first_bin: Ints,
    values: Ints,
    starts: Ints,
    changes: Changes,
    sums: Ints,
) -> None:
    """For each run of rows, write the sum of each value on the left of each split to ``sums``."""
    changed, sign, ends = changes
    n_values = values.shape[1]
    histogram = np.empty((n_values, first_bin[-1]), np.int64)
    for run in range(len(sums)):
        histogram.fill(0)
        for row in range(starts[run], starts[run + 1]):
            for k in range(n_values):
                value, tally, own = values[row, k], histogram[k], bins[row]
                if value != 0:
                    for j in range(len(own)):
                        tally[np.uintp(first_bin[j] + own[j])] += value
        for k in range(n_values):
            running = change = 0
            for split in range(len(ends)):
                while change < ends[split]:
                    running += sign[change] * histogram[k, changed[change]]
                    change += 1
                sums[run, k, split] = running


@kernel()
def _best_root(
    sums: Ints,
    changes: Changes,
    first: int,
    everyone: Ints,
    total: Ints,
    terms: tuple[int, int, int],
) -> tuple[int, int, int]:
    """The best root on one covariate: its gain, its number, and what its right spends."""
    changed, sign, ends = changes
    limit, shift, price = terms
    n_values, n_splits = everyone.shape
    sides = np.zeros((2, n_values, n_splits), np.int64)
    totals = np.zeros((2, n_values), np.int64)
    offers = np.empty((2, 2, (limit >> shift) + 1), np.int64)
    work = np.empty((2, n_splits), np.int64)
    best, change = (-1, 0, 0), 0
    for root in range(len(ends)):
        while change < ends[root]:
            for k in range(n_values):
                left, moved, factor = sides[0, k], sums[changed[change], k], sign[change]
                for split in range(n_splits):
                    left[split] += factor * moved[split]
            change += 1
        for k in range(n_values):
            left, right, both = sides[0, k], sides[1, k], everyone[k]
            for split in range(n_splits):
                right[split] = both[split] - left[split]
            totals[0, k] = everyone[k, first + root]
            totals[1, k] = total[k] - totals[0, k]
        for side in range(2):
            _fill_offers(sides[side], totals[side], terms, work, offers[side])
        # As the left spends less, the right can afford more.
        reach = right_gain = right_spends = 0
        for grade in range(offers.shape[2] - 1, -1, -1):
            gain, spends = offers[0, 0, grade], offers[0, 1, grade]
            if gain < 0:
                continue
            while reach < offers.shape[2] and offers[1, 1, reach] + spends <= limit:
                if offers[1, 0, reach] > right_gain:
                    right_gain, right_spends = offers[1, 0, reach], offers[1, 1, reach]
                reach += 1
            if gain + right_gain - price > best[0]:
                best = (gain + right_gain - price, first + root, right_spends)
    return best


@kernel()
def _fill_offers(
    left: Ints, total: Ints, terms: tuple[int, int, int], work: Ints, offers: Ints
) -> None:
    """Write the best gain of a leaf or a stump at each grade of spending, and what it spends."""
    limit, shift, price = terms
    gains, spendings, first, second = offers[0], offers[1], work[0], work[1]
    n_splits, whole = len(first), total[1]
    for split in range(n_splits):
        first[split] = left[1, split]
        second[split] = whole - left[1, split]
    for k in range(2, len(total)):
        arm, arm_total = left[k], total[k]
        whole = max(whole, arm_total)
        for split in range(n_splits):
            first[split] = max(first[split], arm[split])
            second[split] = max(second[split], arm_total - arm[split])
    gains.fill(-1)
    spendings.fill(0)
    gains[0] = 0
    if total[0] == 0:
        # Nothing is spent, so each branch takes its best arm, in a loop that vectorises.
        stump = 0
        for split in range(n_splits):
            stump = max(stump, max(first[split], 0) + max(second[split], 0))
        gains[0] = max(0, whole, stump - price)
        return
    for split in range(n_splits):
        a, b, spent = first[split] - price, second[split] - price, left[0, split]
        whole = max(whole, a + b + price)
        for gain, spends in ((a, spent), (b, total[0] - spent)):
            if spends <= limit and gain > gains[spends >> shift]:
                gains[spends >> shift], spendings[spends >> shift] = gain, spends
    if total[0] <= limit and whole > gains[total[0] >> shift]:
        gains[total[0] >> shift], spendings[total[0] >> shift] = whole, total[0]
