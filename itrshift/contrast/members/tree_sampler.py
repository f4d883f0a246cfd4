"""Compiled steps of the tree member: redraw each tree from its root, and sum trees at new rows."""

import numpy as np

from itrshift.core.compiled import kernel
from itrshift.core.samples import Floats, Ints

MOST_NODES = 63
# A leaf has no child. A right child follows its left one.
NODE = np.dtype([("value", "f4"), ("feature", "u2"), ("cut", "u1"), ("child", "u1")])
_SPLIT_CHANCE = 0.9
_SPLIT_DECAY = 2.0


@kernel(fastmath=True)
def redraw(
    bins: Ints,
    n_bins: Ints,
    multiplier: Floats,
    weight: Floats,
    leaf_variance: float,
    noise: float,
    feature_prior: Floats,
    n_tried: int,
    rng: np.random.Generator,
    trees: np.ndarray,
    fits: Floats,
    residual: Floats,
) -> None:
    """Redraw each tree given the others. Writes to the last three arguments.

    Args:
        bins: Binned covariates, uint8, (n, p).
        n_bins: Each covariate's number of bins.
        multiplier: What a row's leaf value is multiplied by, (n,).
        weight: Row weights, (n,).
        leaf_variance: The prior variance of a leaf value.
        noise: The variance of the outcome's noise.
        feature_prior: Each covariate's prior chance of being split on.
        n_tried: About how many covariates a node tries.
        rng: The source of randomness.
        trees: (trees, MOST_NODES) of ``NODE``.
        fits: What each tree adds to each row, (trees, n).
        residual: The outcome less all fits, (n,).
    """
    n, p = bins.shape
    rows, spare = np.empty(n, np.uint32), np.empty(n, np.uint32)
    stats = np.empty(n, np.complex64)  # The score and the information, added in one step.
    histogram = np.empty((p, 256), np.complex64)
    tried, cuts = np.empty(p, np.uint32), np.empty((p * 256, 2), np.uint16)
    exponent, factor = np.empty(p * 256), np.empty(p * 256)
    span = np.empty((MOST_NODES, 3), np.int64)
    ridge = noise / leaf_variance
    for t in range(len(trees)):
        for i in range(n):
            residual[i] += fits[t, i]
            rows[i] = i
            lever = weight[i] * multiplier[i]
            stats[i] = complex(lever * residual[i], lever * multiplier[i])
        span[0, 0], span[0, 1], span[0, 2] = 0, n, 0
        node, n_nodes = 0, 1
        while node < n_nodes:
            start, stop, depth = span[node, 0], span[node, 1], span[node, 2]
            own = rows[start:stop]
            n_features = 0
            if n_nodes < MOST_NODES and len(own) >= 4:
                for j in range(p):
                    if rng.random() < n_tried * feature_prior[j]:
                        tried[n_features] = j
                        for cut in range(n_bins[j]):
                            histogram[n_features, cut] = 0
                        n_features += 1
            total = 0j
            for i in own:
                both = stats[i]
                total += both
                for k in range(n_features):
                    histogram[k, bins[i, tried[k]]] += both

            # Each choice has the weight factor * exp(exponent): its prior times its evidence.
            chance = _SPLIT_CHANCE / (1 + depth) ** _SPLIT_DECAY
            exponent[0] = total.real**2 / (total.imag + ridge) / (2 * noise)
            factor[0] = (1 - chance) / np.sqrt(1 + total.imag / ridge)
            n_choices, top = 1, exponent[0]
            for k in range(n_features):
                j, left, first = tried[k], 0j, n_choices
                for cut in range(n_bins[j] - 1):
                    left += histogram[k, cut]
                    right = total - left
                    if histogram[k, cut].imag > 0 and right.imag > 1e-4 * total.imag:
                        low, high = 1 / (left.imag + ridge), 1 / (right.imag + ridge)
                        gain = (left.real**2 * low + right.real**2 * high) / (2 * noise)
                        exponent[n_choices], factor[n_choices] = gain, ridge * np.sqrt(low * high)
                        cuts[n_choices, 0], cuts[n_choices, 1] = j, cut
                        n_choices, top = n_choices + 1, max(top, gain)
                for choice in range(first, n_choices):
                    factor[choice] *= (
                        chance * max(feature_prior[j], 1 / n_tried) / (n_choices - first)
                    )
            running = 0.0
            for choice in range(n_choices):
                if exponent[choice] > top - 18:
                    running += factor[choice] * np.exp(np.float32(exponent[choice] - top))
                factor[choice] = running
            drawn, choice = running * rng.random(), 0
            while factor[choice] < drawn:
                choice += 1

            here = trees[t, node]
            if choice == 0:
                spread = np.sqrt(noise / (total.imag + ridge))
                value = total.real / (total.imag + ridge) + spread * rng.standard_normal()
                here.child, here.value = 0, value
                for i in own:
                    fits[t, i] = value * multiplier[i]
                    residual[i] -= fits[t, i]
            else:
                feature, last = cuts[choice, 0], cuts[choice, 1]
                here.child, here.value, here.feature, here.cut = n_nodes, 0, feature, last
                n_left = n_right = 0
                for i in own:
                    goes_right = bins[i, feature] > last
                    own[n_left] = spare[n_right] = i
                    n_left, n_right = n_left + 1 - goes_right, n_right + goes_right
                for k in range(n_right):
                    own[n_left + k] = spare[k]
                span[n_nodes, 0], span[n_nodes + 1, 1] = start, stop
                span[n_nodes, 1] = span[n_nodes + 1, 0] = start + n_left
                span[n_nodes, 2] = span[n_nodes + 1, 2] = depth + 1
                n_nodes += 2
            node += 1
        for node in range(n_nodes, MOST_NODES):
            trees[t, node].child, trees[t, node].value = 0, 0


@kernel()
def tree_sums(trees: np.ndarray, columns: Ints) -> Floats:
    """The sum of the trees at each row, from binned covariates by column, (p, n)."""
    n = columns.shape[1]
    sums, at = np.zeros(n, np.float32), np.empty(n, np.uint8)
    for tree in trees:
        for i in range(n):
            at[i] = 0
        # Node by node over all rows, which the compiler turns into vector instructions.
        node, n_nodes = 0, 1
        while node < n_nodes:
            here, name = tree[node], np.uint8(node)
            child, cut, value = here.child, here.cut, here.value
            if child:
                column = columns[here.feature]
                for i in range(n):
                    at[i] = np.uint8(child + (column[i] > cut)) if at[i] == name else at[i]
                n_nodes += 2
            else:
                for i in range(n):
                    sums[i] += value if at[i] == name else np.float32(0)
            node += 1
    return sums
