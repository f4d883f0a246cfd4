"""Dragonnet's layers, as views of one flat vector, with back-propagation written out.

These networks are so small that autograd's bookkeeping costs more than their arithmetic. One flat
vector also makes an optimiser step, or a snapshot, a single operation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from itrshift.core.samples import Floats

_SHARED_WIDTHS = (200, 200, 200)
_HEAD_WIDTHS = (100, 100, 1)
_SHARED_INITIAL_SD = 0.05


@dataclass(frozen=True)
class Layout:
    """What a network looks like.

    Attributes:
        n_features: The width of the input.
        n_arms: The number of outcome heads.
        binary: Whether the outcome heads give logits.
        shared_propensity: Whether the propensity head reads the representation, or the input.
    """

    n_features: int
    n_arms: int
    binary: bool
    shared_propensity: bool

    def shapes(self) -> list[tuple[int, int]]:
        """Inputs and outputs of each layer: shared ones, propensity head, outcome heads."""
        width = _SHARED_WIDTHS[-1]
        return [
            *pairwise((self.n_features, *_SHARED_WIDTHS)),
            (width if self.shared_propensity else self.n_features, self.n_arms),
            *list(pairwise((width, *_HEAD_WIDTHS))) * self.n_arms,
        ]

    def initial_values(self, rng: np.random.Generator) -> Floats:
        """Random shared weights, Glorot-uniform heads, and zero for biases and epsilon."""
        parts = []
        for index, (fan_in, fan_out) in enumerate(self.shapes()):
            if index < len(_SHARED_WIDTHS):
                matrix = rng.normal(0, _SHARED_INITIAL_SD, fan_in * fan_out)
            else:
                matrix = rng.uniform(-1, 1, fan_in * fan_out) * np.sqrt(6 / (fan_in + fan_out))
            parts += [matrix, np.zeros(fan_out)]
        return np.concatenate([*parts, np.zeros(self.n_arms - 1)], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Layer:
    """An affine map, ``x @ matrix + bias``."""

    matrix: Tensor
    bias: Tensor


class Network:
    """Named views of a flat vector, which may hold the parameters or their gradient."""

    def __init__(self, layout: Layout, values: Tensor) -> None:
        self.layout, self.values = layout, values
        layers, start = [], 0
        for fan_in, fan_out in layout.shapes():
            stop = start + (fan_in + 1) * fan_out
            block = values[start:stop].view(fan_in + 1, fan_out)
            layers.append(Layer(block[:-1], block[-1]))
            start = stop
        shared, depth = len(_SHARED_WIDTHS), len(_HEAD_WIDTHS)
        self.shared = layers[:shared]
        self.propensity = layers[shared : shared + 1]
        self.heads = [layers[at : at + depth] for at in range(shared + 1, len(layers), depth)]
        self.epsilon = values[start:]

    def predict(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Each arm's expected outcome and its propensity, both (n, K)."""
        representation = torch.nn.functional.elu_(_apply(self.shared, X))
        outputs = torch.cat([_apply(head, representation) for head in self.heads], dim=1)
        logits = _apply(self.propensity, representation if self.layout.shared_propensity else X)
        return outputs.sigmoid() if self.layout.binary else outputs, logits.softmax(dim=1)


def _apply(layers: Sequence[Layer], x: Tensor) -> Tensor:
    for layer in layers[:-1]:
        x = torch.nn.functional.elu_(torch.addmm(layer.bias, x, layer.matrix))
    return torch.addmm(layers[-1].bias, x, layers[-1].matrix)


class Chain:
    """Layers with ELU between them, wired once to fixed input and output buffers.

    ``forward`` reads ``source`` and fills ``output``. ``backward`` reads ``output_slope``, the
    loss's derivative in that output, fills the layers' gradients and adds to ``source_slope``.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        gradients: Sequence[Layer],
        source: Tensor,
        source_slope: Tensor | None,
        output: Tensor,
        output_slope: Tensor,
    ) -> None:
        self.layers, self.gradients = layers, gradients
        hidden = [source.new_empty(len(source), len(layer.bias)) for layer in layers[:-1]]
        self.values = [source, *hidden, output]
        self.slopes = [source_slope, *map(torch.empty_like, hidden), output_slope]
        # Even a transposed view costs a microsecond, so these are made once too.
        self.values_transposed = [value.T for value in self.values]
        self.matrices_transposed = [layer.matrix.T for layer in layers]

    def forward(self) -> None:
        """Fill the output."""
        for index, layer in enumerate(self.layers):
            if index:
                torch.nn.functional.elu_(self.values[index])
            torch.addmm(layer.bias, self.values[index], layer.matrix, out=self.values[index + 1])

    def backward(self, l2: float = 0.0) -> None:
        """Fill the gradients, which include that of ``l2`` times the matrices' squared norm."""
        for index in reversed(range(len(self.layers))):
            slope, earlier = self.slopes[index + 1], self.slopes[index]
            matrix, gradient = self.layers[index].matrix, self.gradients[index]
            inputs = self.values_transposed[index]
            torch.addmm(matrix, inputs, slope, beta=2 * l2, out=gradient.matrix)
            torch.sum(slope, 0, out=gradient.bias)
            if earlier is not None:
                earlier.addmm_(slope, self.matrices_transposed[index], beta=0 if index else 1)
                if index:
                    through_elu(earlier, self.values[index])


def through_elu(slope: Tensor, activated: Tensor) -> None:
    """Turn a derivative in ELU's output into one in its input, in place."""
    torch.ops.aten.elu_backward.grad_input(slope, 1, 1, 1, True, activated, grad_input=slope)
