"""A line, a flag for missing values and a few smooth curves for each covariate."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.core.compiled import kernel
from itrshift.core.samples import Floats, Ints

_NODES = 36
_TAIL = 0.004


@dataclass(frozen=True, eq=False)
class Basis:
    """Piecewise linear functions of single covariates, stored as their values at nodes.

    The curves are the Demmler-Reinsch basis of a smoothing spline: uncorrelated with each other
    and with the line, and ordered from smooth to rough. All continue straight for half the range
    of the data and are flat beyond, so that no outlier has unbounded leverage.

    Attributes:
        nodes: Each covariate's nodes, (p, nodes), padded with infinity.
        values: Each function at its covariate's nodes, (nodes + 1, functions). The last row is for
            a missing value. Function 0 is the constant.
        first: Covariate j owns functions ``first[j]`` to ``first[j + 1] - 1``.
        order: 0 for a line or a flag, and 1, 2, ... for the curves of a covariate; (functions,).
    """

    nodes: Floats
    values: Floats
    first: Ints
    order: Ints

    @classmethod
    def of(cls, Z: Floats, n_curves: int) -> Self:
        """Fit to canonical covariates, (n, p)."""
        nodes = np.full((Z.shape[1], _NODES + 2), np.inf, dtype=np.float32)
        blocks, order = [np.ones((_NODES + 3, 1))], [0]
        for j, column in enumerate(Z.T):
            seen = np.sort(column[~np.isnan(column)]).astype(np.float64)
            at, functions = _functions(seen if len(seen) else np.zeros(1), n_curves)
            nodes[j, : len(at)] = at
            block = np.zeros((_NODES + 3, functions.shape[1]))
            block[: len(at)] = functions
            order += range(block.shape[1])
            if len(seen) < len(column):
                flag = np.r_[np.zeros(_NODES + 2), 1] - (1 - len(seen) / len(column))
                block = np.column_stack([block, 2 * flag])
                order.append(0)
            blocks.append(block)
        first = np.cumsum([block.shape[1] for block in blocks])
        values = np.ascontiguousarray(np.hstack(blocks), dtype=np.float32)
        return cls(nodes, values, first, np.array(order))

    @property
    def lines(self) -> Ints:
        """The functions that are lines or flags."""
        return np.flatnonzero(self.order == 0)[1:]

    def __call__(self, Z: Floats) -> Floats:
        """Every function at every row: float32, (functions, n)."""
        expanded = np.ones((len(self.order), len(Z)), dtype=np.float32)
        columns = np.ascontiguousarray(Z.T, dtype=np.float32)
        _interpolate(columns, self.nodes, self.values, self.first, expanded)
        return expanded


def _functions(seen: Floats, n_curves: int) -> tuple[Floats, Floats]:
    """Nodes, and the line and curves at them, for one covariate's sorted values."""
    nodes = _nodes(seen)
    if len(nodes) == 1:
        return nodes, np.zeros((1, 0))
    position = np.interp(seen, nodes, np.arange(len(nodes)))
    below = np.minimum(position.astype(np.intp), len(nodes) - 2)
    above_share = position - below
    mass = np.bincount(below, 1 - above_share, len(nodes)) + np.bincount(below + 1, above_share)
    mass = (mass + 0.1) / (mass + 0.1).sum()
    line = nodes - mass @ nodes
    if len(nodes) == 2:
        # Not scaled by its spread, or a rare level would be expected to have a huge effect.
        return nodes, (2 * line / (nodes[1] - nodes[0]))[:, None]
    gaps = np.diff(nodes)
    slopes = np.diff(np.eye(len(nodes)), axis=0) / gaps[:, None]
    # Bends are measured against the local spacing, so a long tail does not take all the curves.
    bends = np.diff(slopes, axis=0) * (2 / (1 / gaps[1:] + 1 / gaps[:-1]))[:, None] / np.sqrt(mass)
    curves = np.linalg.eigh(bends.T @ bends)[1][:, 2 : 2 + n_curves] / np.sqrt(mass)[:, None]
    functions = np.column_stack([line / np.sqrt(mass @ line**2), curves])
    reach = (nodes[-1] - nodes[0]) / 2
    start = functions[0] - reach * (slopes[0] @ functions)
    end = functions[-1] + reach * (slopes[-1] @ functions)
    return np.r_[nodes[0] - reach, nodes, nodes[-1] + reach], np.vstack([start, functions, end])


def _nodes(seen: Floats) -> Floats:
    """The distinct values if they are few, else a compromise between even and quantile spacing."""
    distinct = seen[np.r_[True, seen[1:] > seen[:-1]]]
    if len(distinct) <= 3:
        return distinct
    cut = int(np.ceil(_TAIL * len(distinct)))
    if len(distinct) <= _NODES // 2:
        nodes = distinct
    else:
        inner = distinct[cut:-cut]
        rank = np.searchsorted(seen, inner, side="right") + np.searchsorted(seen, inner)
        blend = sum((part - part[0]) / (part[-1] - part[0]) for part in (rank, inner))
        nodes = np.interp(np.linspace(0, 2, _NODES), blend, inner)
    return np.unique(nodes.astype(np.float32)).astype(np.float64)


@kernel()
def _interpolate(columns: Floats, nodes: Floats, values: Floats, first: Ints, out: Floats) -> None:
    below = np.empty(columns.shape[1], dtype=np.uint32)
    share = np.empty(columns.shape[1], dtype=np.float32)
    last = nodes.shape[1] - 1
    for j in range(len(columns)):
        for i in range(columns.shape[1]):
            x = columns[j, i]
            node = 0
            for k in range(1, nodes.shape[1]):
                node += nodes[j, k] < x
            node = min(node, last - 1)
            part = (x - nodes[j, node]) / (nodes[j, node + 1] - nodes[j, node])
            below[i], share[i] = (last, 1.0) if np.isnan(x) else (node, min(max(part, 0.0), 1.0))
        for function in range(first[j], first[j + 1]):
            for i in range(columns.shape[1]):
                low, high = values[below[i], function], values[below[i] + np.uint32(1), function]
                out[function, i] = low + share[i] * (high - low)
