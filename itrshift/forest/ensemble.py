"""A forest of honest trees whose leaves average given moments, whatever those stand for."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from scipy.special import log_ndtr, pdtr

from itrshift.core.errors import InputError
from itrshift.core.parallel import thread_map
from itrshift.core.samples import Floats, Ints
from itrshift.core.seeds import generator
from itrshift.forest.growing import Data, Grove, Limits, grow_grove, new_scratch
from itrshift.forest.routing import add_leaves, add_pairs
from itrshift.forest.training import Training

# Bounds the forest's memory and growing time. At the default subsample it binds past 100,000 rows.
MOST_ROWS_PER_TREE = 50_000
_CHUNK_ROWS = 4096
# Rows times columns in one kernel call, which keeps it short enough for Ctrl-C.
_WORK_PER_GROVE = 20_000_000
_MOST_TREES_PER_GROVE = 100
# The whole sample's share in every neighbourhood. It decides only where the trees say nothing.
_PRIOR = 1e-4


@dataclass(frozen=True)
class Settings:
    """How trees grow. ``CausalForest`` describes each setting."""

    min_node: int = 5
    subsample: float = 0.5
    honesty: float = 0.5
    mtry: int | None = None
    alpha: float = 0.05
    penalty: float = 1.5

    def __post_init__(self) -> None:
        require_count("min_node", self.min_node)
        if self.mtry is not None:
            require_count("mtry", self.mtry)
        _require("subsample", self.subsample, lambda x: 0 < x <= 0.5, "above 0 and at most 0.5")
        _require("honesty", self.honesty, lambda x: 0 < x < 1, "between 0 and 1")
        _require("alpha", self.alpha, lambda x: 0 <= x <= 0.25, "from 0 to 0.25")
        _require("penalty", self.penalty, lambda x: 0 <= x < np.inf, "of 0 or more")


def require_count(name: str, value: object) -> None:
    """Refuse a parameter that is not a positive whole number."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} is {value!r}. Give a whole number of 1 or more.")


def _require(name: str, value: object, holds: Callable[[float], bool], wanted: str) -> None:
    if not isinstance(value, Real) or not holds(float(value)):
        raise InputError(f"{name} is {value!r}. Give a number {wanted}.")


def default_mtry(n_features: int) -> int:
    """The Poisson mean of the features tried at a node. A draw above their number takes all."""
    return int(np.ceil(min(np.sqrt(n_features) + 20, 1.25 * n_features)))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Grown trees.

    The methods that take ``buckets`` use, for each row, only the trees that did not draw its
    bucket. None stands for new rows, which use every tree.

    Attributes:
        groves: The trees, in batches.
        elsewhere: For each bucket, the mean moments of all the others, (buckets + 1, moments).
    """

    groves: list[Grove]
    elsewhere: Floats

    def estimate(
        self, solve: Callable[[Floats], Floats], codes: Ints, buckets: Ints | None = None
    ) -> Floats:
        """Apply ``solve`` to the weighted mean moments near each row, a chunk of rows at a time."""
        return self._by_chunk(lambda *chunk: solve(self._nearby(*chunk)[0]), codes, buckets)

    def variance(
        self, linearise: Callable[[Floats], Floats], codes: Ints, buckets: Ints | None = None
    ) -> Floats:
        """The little-bags variance of some estimates, (n, estimates), for trees grown in pairs.

        ``linearise`` takes mean moments to the slopes, (rows, estimates, moments), that turn a
        leaf's moments into its error. The variance between pairs, less what the variance within
        them explains, is kept positive by a flat prior (Athey, Tibshirani & Wager 2019, 4.1).
        It is infinite for a row that no pair omits.
        """

        def of_chunk(codes: Ints, buckets: Ints) -> Floats:
            means, weight = self._nearby(codes, buckets)
            slopes = np.ascontiguousarray(linearise(means) / weight[:, None, None])
            sums = np.zeros((*slopes.shape[:2], 3))
            work = np.empty((5, len(codes)), dtype=np.int32)
            for grove in self.groves:
                add_pairs(grove, codes, buckets, work, slopes, sums)
            pairs = np.maximum(sums[..., 0], 1)
            between, within = sums[..., 1] / pairs, sums[..., 2] / pairs
            noise = np.maximum(between, within) * np.sqrt(2 / pairs)
            z = (between - within) / np.where(noise > 0, noise, 1)
            mills = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
            return np.where(sums[..., 0] > 0, noise * (z + mills), np.inf)

        return self._by_chunk(of_chunk, codes, buckets)

    def split_shares(self, n_columns: int, depth: int = 4) -> Floats:
        """Each code column's share of the splits in the top levels; level d counts 1 / d^2."""
        counts = np.zeros((depth, n_columns))
        for grove in self.groves:
            links = grove.roots
            for level in range(depth):
                nodes = grove.nodes[links[links >= 0]]
                counts[level] += np.bincount(nodes[:, 0], minlength=n_columns)
                links = nodes[:, 2:].ravel()
        shares = np.arange(1, depth + 1) ** -2.0 @ (counts / counts.sum(1, keepdims=True).clip(1))
        return shares / (shares.sum() or 1)

    def _by_chunk(
        self, function: Callable[[Ints, Ints], Floats], codes: Ints, buckets: Ints | None
    ) -> Floats:
        spare = len(self.elsewhere) - 1
        known = np.full(len(codes), spare, dtype=np.uint16) if buckets is None else buckets
        # Solving takes memory in the moments to the power 1.5, so many arms get small chunks.
        rows = min(_CHUNK_ROWS, int(4e6 / self.elsewhere.shape[1] ** 1.5))
        # An even number of equal chunks shares out well.
        count = 1 if len(codes) <= rows // 4 else 2 * -(-len(codes) // (2 * rows))
        chunks = zip(np.array_split(codes, count), np.array_split(known, count), strict=True)
        return np.concatenate(thread_map(lambda chunk: function(*chunk), chunks, "Predicting"))

    def _nearby(self, codes: Ints, buckets: Ints) -> tuple[Floats, Floats]:
        """Weighted mean moments around each row, and the mean weight there."""
        n_moments = self.elsewhere.shape[1]
        sums = np.zeros((len(codes), self.groves[0].leaves.shape[1]))
        work = np.empty((4, len(codes)), dtype=np.int32)
        for grove in self.groves:
            part = np.zeros(sums.shape, dtype=np.float32)
            add_leaves(grove, codes, buckets, work, part)
            sums += part
        weight, trees = sums[:, :1], sums[:, n_moments]
        share = np.where(weight > 0, _PRIOR, 1)
        means = sums[:, :n_moments] / np.where(weight > 0, weight, 1)
        mean_weight = np.divide(weight[:, 0], trees, out=np.ones(len(codes)), where=trees > 0)
        return (1 - share) * means + share * self.elsewhere[buckets], mean_weight


@dataclass(frozen=True, eq=False)
class Grower:
    """Training rows with their labels, laid out for the kernels."""

    training: Training
    data: Data
    elsewhere: Floats

    @classmethod
    def of(cls, training: Training, labels: Floats, moments: Floats) -> "Grower":
        """Lay out the rows.

        Args:
            training: The rows.
            labels: What splits follow, on a unit scale: the outcome, then any treatments.
            moments: What leaves average, (n, moments). The first column is all ones.
        """
        order, n_moments = training.order, moments.shape[1]
        weight = training.weight[order, None]
        # One more column counts the trees, and the rest pad to whole vectors.
        weighted = np.ones((len(order), n_moments // 4 * 4 + 4), dtype=np.float32)
        weighted[:, :n_moments] = weight * moments[order]
        labels = np.column_stack([weight, labels[order]]).astype(np.float32, order="C")
        by_bucket = np.add.reduceat(weighted[:, :n_moments], training.starts[:-1], dtype=np.float64)
        padded = np.pad(by_bucket, ((1, 1), (0, 0)))
        # Before plus after: subtracting from the total would cancel where one bucket dominates.
        others = padded.cumsum(0)[:-1]
        others[:-1] += padded[::-1].cumsum(0)[::-1][2:]
        data = Data(training.codes[order], labels, weighted, training.starts)
        return cls(training, data, others / others[:, :1])

    def grow(self, settings: Settings, n_trees: int, seed: int | None, bag: int = 1) -> Ensemble:
        """Grow trees, of which each ``bag`` in a row share one half-sample."""
        require_count("The number of trees", n_trees)
        limits = self._limits(settings, bag)
        sizes = np.sort(np.diff(self.data.starts))
        most_rows = int(sizes[-limits.drawn :].sum())
        n_columns = len(self.training.binning.features)
        work = most_rows * (limits.tries[128] + 10 + n_columns // 16) * self.data.labels.shape[1]
        per_grove = 2 * int(np.clip(_WORK_PER_GROVE // work, 1, _MOST_TREES_PER_GROVE // 2))
        firsts = range(0, n_trees, per_grove)
        seeds = generator(seed, "trees").integers(2**63, size=len(firsts))

        def grow_batch(batch: int) -> Grove:
            trees = min(per_grove, n_trees - firsts[batch])
            grove = Grove(
                np.empty(trees, dtype=np.int32),
                np.empty((trees * most_rows, 4), dtype=np.int32),
                np.empty((trees * most_rows, self.data.moments.shape[1]), dtype=np.float32),
                np.zeros((trees, len(sizes) + 1), dtype=np.bool_),
            )
            scratch = new_scratch(self.data, n_columns, most_rows, int(seeds[batch]))
            nodes, leaves = grow_grove(self.data, limits, scratch, grove)
            return grove._replace(
                nodes=grove.nodes[:nodes].copy(), leaves=grove.leaves[:leaves].copy()
            )

        return Ensemble(thread_map(grow_batch, range(len(firsts)), "Growing trees"), self.elsewhere)

    def _limits(self, settings: Settings, bag: int) -> Limits:
        n_rows, n_buckets = len(self.data.codes), len(self.data.starts) - 1
        share = min(settings.subsample, MOST_ROWS_PER_TREE / n_rows)
        drawn = min(max(int(share * n_buckets), 2), n_buckets // 2)
        choosing = min(max(round(settings.honesty * drawn), 1), drawn - 1)
        binning = self.training.binning
        n_features, n_columns = len(binning.knots), len(binning.features)
        mtry = settings.mtry or default_mtry(n_features)
        poisson = pdtr(np.arange(n_columns), mtry * n_columns / max(n_features, 1))
        tries = poisson.searchsorted((np.arange(256) + 0.5) / 256).clip(1, n_columns)
        # The floor keeps rounding in the weights from passing for a child.
        alpha = max(float(settings.alpha), 1e-5)
        min_node = min(int(settings.min_node), n_rows)
        return Limits(bag, drawn, choosing, tries, min_node, alpha, float(settings.penalty))
