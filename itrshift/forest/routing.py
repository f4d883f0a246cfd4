"""The kernels that send rows down grown trees."""

import numpy as np
from numpy import uint64

from itrshift.core.compiled import kernel
from itrshift.core.samples import Floats, Ints
from itrshift.forest.growing import Grove
from itrshift.forest.vectors import load, store

_LEFT_OUT = np.iinfo(np.int32).max


@kernel(_nrt=False)
def add_leaves(grove: Grove, codes: Ints, buckets: Ints, work: Ints, sums: Floats) -> None:
    """Add to each row of ``sums`` its leaf in every tree that did not draw its bucket.

    ``work`` is int32 scratch, (4, rows).
    """
    width = sums.shape[1]
    links, reached = work[0], work[1]
    for tree in range(len(grove.roots)):
        for place in range(_route(grove, tree, codes, buckets, links, reached, work)):
            row = reached[place]
            leaf = ~links[uint64(row)]
            for block in range(0, width, 4):
                values = load(grove.leaves, leaf * width + block, 4)
                store(sums, row * width + block, load(sums, row * width + block, 4) + values)


@kernel(_nrt=False)
def add_pairs(
    grove: Grove, codes: Ints, buckets: Ints, work: Ints, slopes: Floats, sums: Floats
) -> None:
    """Accumulate what the little-bags variance needs, over pairs of trees that both omit a row.

    A tree's error is r = slopes[row, effect] @ leaf. ``sums``, (rows, effects, 3), gains 1, the
    pair's squared mean and its squared half difference. ``work`` is int32 scratch, (5, rows).
    """
    first, second, reached = work[0], work[4], work[1]
    for tree in range(0, len(grove.roots) - 1, 2):
        for place in range(len(codes)):
            first[place] = _LEFT_OUT
        _route(grove, tree, codes, buckets, first, reached, work)
        for place in range(_route(grove, tree + 1, codes, buckets, second, reached, work)):
            row = uint64(reached[place])
            if first[row] == _LEFT_OUT:
                continue
            for effect in range(slopes.shape[1]):
                one = other = 0.0
                for moment in range(slopes.shape[2]):
                    one += slopes[row, effect, moment] * grove.leaves[uint64(~first[row]), moment]
                    other += (
                        slopes[row, effect, moment] * grove.leaves[uint64(~second[row]), moment]
                    )
                sums[row, effect, 0] += 1
                sums[row, effect, 1] += (one + other) ** 2 / 4
                sums[row, effect, 2] += (one - other) ** 2 / 4


@kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _route(
    grove: Grove, tree: int, codes: Ints, buckets: Ints, links: Ints, reached: Ints, work: Ints
) -> int:
    """List in ``reached`` the rows that the tree omits, and write their leaves to ``links``.

    All rows go down one level at a time, so no step waits for another and none branches.
    """
    root = grove.roots[tree]
    active, following = work[2], work[3]
    count = 0
    for place in range(len(codes)):
        reached[uint64(count)] = active[uint64(count)] = place
        count += not grove.used[tree, buckets[place]]
    for place in range(count):
        links[uint64(reached[place])] = root
    moving = count if root >= 0 else 0
    while moving > 0:
        kept = 0
        for place in range(moving):
            row = uint64(active[place])
            node = uint64(links[row])
            side = codes[row, uint64(grove.nodes[node, 0])] > grove.nodes[node, 1]
            link = grove.nodes[node, uint64(2 + side)]
            links[row] = link
            following[uint64(kept)] = row
            kept += link >= 0
        active, following, moving = following, active, kept
    return count
