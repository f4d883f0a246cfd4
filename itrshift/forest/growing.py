"""The kernels that grow honest trees (Athey, Tibshirani & Wager 2019).

A node spreads each candidate column's range over a histogram whose size follows the node's own, so
the search costs about the same for each row at every depth. A cell holds four sums, which one
vector addition updates. With a the treatment and b the outcome, both centred in the node, and
r the residual of b on a, they are

    G = sum w a r,   W = sum w,   rows with a > 0,   rows with a <= 0.

A split scores G_left^2 (1 / W_left + 1 / W_right) / mean(a^2), less the penalty times the variance
of r. A regression has a = 1 and r = b. Several treatments are channels, whose scores add up.

The kernels allocate nothing, so they are compiled without reference counts.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from itrshift.core.compiled import kernel
from itrshift.core.samples import Floats, Ints, Mask
from itrshift.forest.binning import CODES_PER_VECTOR
from itrshift.forest.vectors import every_fourth, filled, if_less, load, store

# Columns searched together. Their cells interleave, four sums each, in a 16-float line.
LANES = 4
MOST_CELLS = 1024
_inner = kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


class Data(NamedTuple):
    """Training rows, sorted by bucket.

    Attributes:
        codes: Binned covariates, (n, padded columns).
        labels: Weight, outcome and any treatments, (n, 2 + treatments).
        moments: What leaves average, (n, a multiple of 4).
        starts: Each bucket's first row, and then n.
    """

    codes: Ints
    labels: Floats
    moments: Floats
    starts: Ints


class Limits(NamedTuple):
    """How trees are drawn and where they stop.

    Attributes:
        bag: How many consecutive trees share a half-sample.
        drawn: Buckets for each tree.
        choosing: How many of those choose the splits; the rest fill the leaves.
        tries: 256 equally likely numbers of columns to try at a node.
        min_node: Rows that a child needs on each side of the mean treatment; in a regression,
            the size at which a node becomes a leaf.
        alpha: The least share of the weight in a child.
        penalty: See the module's formula.
    """

    bag: int
    drawn: int
    choosing: int
    tries: Ints
    min_node: int
    alpha: float
    penalty: float


class Grove(NamedTuple):
    """A batch of trees. A link is a row of ``nodes`` or, if negative, ``~row`` of ``leaves``.

    Attributes:
        roots: A link for each tree.
        nodes: Column, largest code that goes left, left link and right link, (splits, 4).
        leaves: Mean moments, (leaves, a multiple of 4).
        used: Whether a tree drew a bucket, (trees, buckets + 1). No tree draws the last.
    """

    roots: Ints
    nodes: Ints
    leaves: Floats
    used: Mask


class Scratch(NamedTuple):
    """One task's working memory."""

    random: Ints
    buckets: Ints
    columns: Ints
    rows: Ints
    spare_rows: Ints
    pending: Ints
    terms: Floats
    totals: Floats
    ranges: Ints
    lanes: Ints
    histogram: Floats
    scores: Floats
    best: Floats


def new_scratch(data: Data, n_columns: int, most_rows: int, seed: int) -> Scratch:
    """Working memory for trees of up to ``most_rows`` rows."""
    channels = max(data.labels.shape[1] - 2, 1)
    return Scratch(
        random=np.array([seed], dtype=np.uint64),
        buckets=np.arange(len(data.starts) - 1, dtype=np.uint32),
        columns=np.arange(n_columns, dtype=np.uint32),
        rows=np.empty(most_rows, dtype=np.uint32),
        spare_rows=np.empty(most_rows, dtype=np.uint32),
        pending=np.empty((most_rows + 1, 5), dtype=np.int64),
        terms=np.empty((channels, most_rows, 4), dtype=np.float32),
        totals=np.empty((channels, 5), dtype=np.float32),
        ranges=np.empty((2, data.codes.shape[1]), dtype=np.uint16),
        lanes=np.empty((n_columns + LANES, 3), dtype=np.int64),
        histogram=_aligned_zeros(MOST_CELLS * LANES * 4),
        scores=_aligned_zeros(MOST_CELLS * (n_columns + LANES)),
        best=_aligned_zeros(32),
    )


def _aligned_zeros(size: int) -> Floats:
    # A vector that straddles two cache lines costs twice as much.
    padded = np.zeros(size + 16, dtype=np.float32)
    return padded[-padded.ctypes.data % 64 // 4 :][:size]


@kernel(_nrt=False)
def grow_grove(data: Data, limits: Limits, work: Scratch, grove: Grove) -> tuple[int, int]:
    """Write trees into ``grove``, and return how many nodes and leaves they took."""
    n_nodes = n_leaves = 0
    half = len(work.buckets) // 2
    for tree in range(len(grove.roots)):
        if tree % limits.bag == 0:
            _shuffle(work.buckets, half, len(work.buckets), work.random)
        _shuffle(work.buckets, limits.drawn, half, work.random)
        middle = end = 0
        for place in range(limits.drawn):
            bucket = work.buckets[place]
            grove.used[tree, bucket] = True
            for row in range(data.starts[bucket], data.starts[bucket + 1]):
                work.rows[end] = row
                end += 1
            if place < limits.choosing:
                middle = end
        if limits.drawn == 1:  # Under four clusters: the one that was drawn does both jobs.
            _shuffle(work.rows, end, end, work.random)
            middle = end // 2

        # A node owns rows[start:stop], which choose its split, and rows[first:last], which fill
        # its leaves. `link` is the place in nodes.ravel() that points to it; 0 for the root.
        start, stop, first, last, link = 0, middle, middle, end, 0
        waiting = 0
        while True:
            column, threshold = _best_split(data, limits, work, start, stop)
            if column >= 0:
                cut = _partition(data.codes, work, start, stop, column, threshold)
                fill_cut = _partition(data.codes, work, first, last, column, threshold)
                # A side with nothing to fill it is pruned, and its sibling takes the node's place.
                if fill_cut == first:
                    start = cut
                    continue
                if fill_cut == last:
                    stop = cut
                    continue
                target = n_nodes
            else:
                target = ~n_leaves
            if link == 0:
                grove.roots[tree] = target
            else:
                grove.nodes[link >> 2, link & 3] = target
            if column >= 0:
                grove.nodes[target, 0], grove.nodes[target, 1] = column, threshold
                for place, value in enumerate((cut, stop, fill_cut, last, 4 * target + 3)):
                    work.pending[waiting, place] = value
                stop, last, link = cut, fill_cut, 4 * target + 2
                n_nodes += 1
                waiting += 1
                continue
            _fill_leaf(data.moments, work.rows, first, last, grove.leaves, n_leaves)
            n_leaves += 1
            if waiting == 0:
                break
            waiting -= 1
            node = work.pending[waiting]
            start, stop, first, last, link = node[0], node[1], node[2], node[3], node[4]
    return n_nodes, n_leaves


@_inner
def _best_split(
    data: Data, limits: Limits, work: Scratch, start: int, stop: int
) -> tuple[int, int]:
    """The column and threshold of the best allowed split; column -1 if there is none."""
    causal = data.labels.shape[1] > 2
    if stop - start < (4 * limits.min_node if causal else limits.min_node + 1):
        return -1, 0
    if not _relabel(data.labels, limits, work, start, stop):
        return -1, 0
    # Few cuts leave enough of both arms on each side, so a causal node needs a finer grid.
    cells = min(4 * int(np.sqrt(stop - start) * (1.25 if causal else 0.75) + 0.5), MOST_CELLS)
    lanes = _choose_lanes(data.codes, limits, work, start, stop, cells)
    for lane in range(0, lanes, LANES):
        for channel in range(len(work.totals)):
            if work.totals[channel, 0] > 0:
                _accumulate(data.codes, work, start, stop, lane, channel)
                _score(work, lane, cells, channel, limits, limits.min_node if causal else 1)

    top, where = filled(0, 16), filled(0, 16)
    for place in range(0, lanes * cells, 16):
        scores = load(work.scores, place, 16)
        where = if_less(top, scores, filled(place, 16), where)
        top = if_less(top, scores, scores, top)
    store(work.best, 0, top)
    store(work.best, 16, where)
    winner, score = 0, work.best[0]
    for slot in range(1, 16):
        winner = slot if work.best[slot] > score else winner
        score = max(score, work.best[slot])
    if score <= 0:
        return -1, 0

    # Empty cells repeat a score: cut in the middle of the gap. A lane's last cell scores 0.
    low = high = int(work.best[16 + winner]) + winner
    group, offset = divmod(low, LANES * cells)
    while low - LANES >= group * LANES * cells and work.scores[low - LANES] == score:
        low -= LANES
    while work.scores[high + LANES] == score:
        high += LANES
    for place in range(0, lanes * cells, 16):
        store(work.scores, place, filled(0, 16))
    lane = group * LANES + offset % LANES
    edge = ((low // LANES + high // LANES - 2 * group * cells) << 31) + (1 << 32)
    return work.lanes[lane, 0], (edge - 1 - work.lanes[lane, 2]) // work.lanes[lane, 1]


@_inner
def _relabel(labels: Floats, limits: Limits, work: Scratch, start: int, stop: int) -> bool:
    """Write each row's four terms, and each channel's totals. Return whether any can split.

    The totals are W (0 if the channel cannot split), the two counts, W / mean(a^2) and the penalty.
    """
    causal = labels.shape[1] > 2
    any_open = False
    for channel in range(len(work.totals)):
        treatment = uint64(2 + channel if causal else 0)
        weight = sum_a = sum_b = sum_aa = sum_ab = 0.0
        for place in range(uint64(start), uint64(stop)):
            row = work.rows[place]
            w, a, b = np.float64(labels[row, 0]), labels[row, treatment], labels[row, 1]
            weight += w
            sum_a += w * a
            sum_b += w * b
            sum_aa += w * a * a
            sum_ab += w * a * b
        mean_a, mean_b = sum_a / weight, sum_b / weight
        size = sum_aa - sum_a * mean_a if causal else weight
        slope = (sum_ab - sum_a * mean_b) / size if causal else 0.0
        above, largest, noise = 0, 0.0, 0.0
        for place in range(uint64(start), uint64(stop)):
            row = work.rows[place]
            w, a = labels[row, 0], labels[row, treatment] - mean_a if causal else 1.0
            residual = labels[row, 1] - mean_b - slope * a
            work.terms[channel, place, 0] = w * a * residual
            work.terms[channel, place, 1] = w
            work.terms[channel, place, 2] = a > 0
            work.terms[channel, place, 3] = (a <= 0) | (not causal)
            above += a > 0
            largest = max(largest, abs(residual))
            noise += (w * residual) ** 2
        below = stop - start - above if causal else above
        # Residuals this small are rounding: the outcome has unit scale and float32 precision.
        is_open = largest > 1e-6 and size > 0
        is_open &= not causal or min(above, below) >= 2 * limits.min_node
        work.totals[channel, 0] = weight if is_open else 0
        work.totals[channel, 1], work.totals[channel, 2] = above, below
        work.totals[channel, 3] = weight * weight / size
        work.totals[channel, 4] = limits.penalty * noise / weight
        any_open |= is_open
    return any_open


@_inner
def _choose_lanes(
    codes: Ints, limits: Limits, work: Scratch, start: int, stop: int, cells: int
) -> int:
    """Draw columns, and for each a map ``cell = (code * scale + shift) >> 32``. Count them."""
    width = codes.shape[1]
    for block in range(0, width, CODES_PER_VECTOR):
        low = high = load(codes, work.rows[start] * width + block, CODES_PER_VECTOR)
        for place in range(uint64(start), uint64(stop)):
            row = load(codes, work.rows[place] * width + block, CODES_PER_VECTOR)
            low, high = if_less(row, low, row, low), if_less(high, row, row, high)
        store(work.ranges, block, low)
        store(work.ranges, width + block, high)
    tries = limits.tries[_random(work.random) & 255]
    _shuffle(work.columns, tries, len(work.columns), work.random)
    varying = 0
    for place in range(tries):
        column = work.columns[place]
        work.lanes[varying, 0] = column
        varying += work.ranges[0, column] < work.ranges[1, column]
    lanes = (varying + LANES - 1) // LANES * LANES
    for lane in range(varying, lanes):  # Spare lanes try a column again, on another grid.
        work.lanes[lane, 0] = work.lanes[lane - varying, 0]
    for lane in range(lanes):
        column = uint64(work.lanes[lane, 0])
        least = np.int64(work.ranges[0, column])
        scale = int(((cells - 1) << 32) / (work.ranges[1, column] - least))
        # A random shift gives each tree other thresholds, so the forest has no grid.
        work.lanes[lane, 1], work.lanes[lane, 2] = scale, _random(work.random) - least * scale
    return lanes


@_inner
def _accumulate(codes: Ints, work: Scratch, start: int, stop: int, lane: int, channel: int) -> None:
    """Add the node's rows to the histograms of four lanes."""
    maps = work.lanes
    # Tuples stay in registers.
    columns = (maps[lane, 0], maps[lane + 1, 0], maps[lane + 2, 0], maps[lane + 3, 0])
    scales = (maps[lane, 1], maps[lane + 1, 1], maps[lane + 2, 1], maps[lane + 3, 1])
    shifts = (maps[lane, 2], maps[lane + 1, 2], maps[lane + 2, 2], maps[lane + 3, 2])
    for place in range(start, stop):
        row = work.rows[uint64(place)]
        terms = load(work.terms, 4 * (channel * work.terms.shape[1] + place), 4)
        for j in range(LANES):
            cell = (codes[row, uint64(columns[j])] * scales[j] + shifts[j]) >> 32
            at = 16 * cell + 4 * j
            store(work.histogram, at, load(work.histogram, at, 4) + terms)


@_inner
def _score(work: Scratch, lane: int, cells: int, channel: int, limits: Limits, fewest: int) -> None:
    """Add the score of a cut after each cell to ``scores``, and clear the histograms."""
    zero = running = filled(0, 16)
    for at in range(0, 16 * cells, 16):
        running = running + load(work.histogram, at, 16)
        store(work.histogram, at, running)
    weight = filled(work.totals[channel, 0], 16)
    above, below = filled(work.totals[channel, 1], 16), filled(work.totals[channel, 2], 16)
    factor, penalty = filled(work.totals[channel, 3], 16), filled(work.totals[channel, 4], 16)
    least_weight, least_rows = weight * filled(limits.alpha, 16), filled(fewest, 16)
    for at in range(0, LANES * cells, 16):
        sums = load(work.histogram, 4 * at, 64)
        store(work.histogram, 4 * at, filled(0, 64))
        gradient, left = every_fourth(sums, 0), every_fourth(sums, 1)
        right = weight - left
        score = gradient * gradient / (left * right) * factor - penalty
        score = if_less(if_less(left, right, left, right), least_weight, zero, score)
        for rows, total in ((every_fourth(sums, 2), above), (every_fourth(sums, 3), below)):
            score = if_less(rows, least_rows, zero, if_less(total - least_rows, rows, zero, score))
        score = if_less(zero, score, score, zero)
        store(work.scores, lane * cells + at, load(work.scores, lane * cells + at, 16) + score)


@_inner
def _partition(
    codes: Ints, work: Scratch, start: int, stop: int, column: int, threshold: int
) -> int:
    """Move the rows that go left to the front, without a branch. Return where the rest begin."""
    left, right = start, 0
    for place in range(uint64(start), uint64(stop)):
        row = work.rows[place]
        goes_left = codes[row, uint64(column)] <= threshold
        work.rows[uint64(left)] = work.spare_rows[uint64(right)] = row
        left += goes_left
        right += 1 - goes_left
    for moved in range(right):
        work.rows[uint64(left + moved)] = work.spare_rows[moved]
    return left


@_inner
def _fill_leaf(
    moments: Floats, rows: Ints, first: int, last: int, leaves: Floats, leaf: int
) -> None:
    width = moments.shape[1]
    for block in range(0, width, 4):
        total = filled(0, 4)
        for place in range(uint64(first), uint64(last)):
            total = total + load(moments, rows[place] * width + block, 4)
        store(leaves, leaf * width + block, total / filled(last - first, 4))


@_inner
def _shuffle(items: Ints, count: int, among: int, state: Ints) -> None:
    """Bring ``count`` of the first ``among`` items to the front, in random order."""
    for place in range(count):
        other = uint64(place + ((_random(state) * (among - place)) >> 32))
        items[place], items[other] = items[other], items[place]


@_inner
def _random(state: Ints) -> int:
    """32 random bits, by SplitMix64."""
    state[0] += uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int(np.int64(bits >> uint64(32)))
