"""Dragonnet's loss and its gradient, on batches with a fixed number of rows from each arm.

Fixed counts let every buffer be made once, and let each row pass through its own arm's head only.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from itrshift.contrast.neural.network import Chain, Network, through_elu
from itrshift.core.samples import Floats, Ints
from itrshift.scores.average import SQUASH, squashed

_LOG_SQUASH = 0.001
# The columns that follow the features in a table of rows.
OUTCOME, WEIGHT, KNOWN = -3, -2, -1


@dataclass(frozen=True)
class Terms:
    """Which terms the loss has.

    Attributes:
        outcome: Squared error, or cross-entropy for a yes/no outcome.
        propensity: The cross-entropy of the arm. Without it, a known propensity is used.
        targeted: Targeted regularisation.
        frozen: Whether the representation and the propensity head are left as they are.
        alpha: The weight of the arm's cross-entropy.
        head_l2: The penalty on the squared entries of the outcome heads' matrices.
        shared_l2: The same for all other matrices.
    """

    outcome: bool = True
    propensity: bool = True
    targeted: bool = False
    frozen: bool = False
    alpha: float = 1.0
    head_l2: float = 0.0
    shared_l2: float = 0.0


class Losses(NamedTuple):
    """Weighted means of the loss's terms, before alpha. A term that is left out is zero."""

    outcome: float
    propensity: float
    targeting: float


class Objective:
    """The loss of Shi, Blei and Veitch (2019), with beta = 1, as a weighted mean:

        (Q - y)^2  -  alpha log g  +  (Q + epsilon H - y)^2

    Q and g are those of the row's own arm. With more than two arms there is an epsilon for each
    arm k but control, with H_k = (1[arm is k] - 1[arm is control]) / g.

    Args:
        network: The parameters, read in place.
        terms: The terms to include.
        counts: The rows of each arm in a batch, which is sorted by arm.
        shares: Each arm's share of the rows that the batch stands for.
    """

    def __init__(self, network: Network, terms: Terms, counts: Ints, shares: Floats) -> None:
        self.network, self.terms = network, terms
        layout, size, like = network.layout, int(counts.sum()), network.values
        self.gradient = Network(layout, torch.zeros_like(like))
        self.rows = like.new_empty(size, layout.n_features + 3)
        X = self.rows[:, :OUTCOME]
        self.y, self.weight, self.known = (self.rows[:, at] for at in (OUTCOME, WEIGHT, KNOWN))

        self.row_share = like.new_tensor(np.repeat(shares / np.maximum(counts, 1), counts))
        self.own_arm = like.new_tensor(np.repeat(np.eye(layout.n_arms), counts, axis=0))
        self.direction = self.own_arm[:, 1:] - self.own_arm[:, :1]

        width = len(network.shared[-1].bias)
        self.representation, self.representation_slope = like.new_zeros(2, size, width)
        self.output, self.output_slope = like.new_zeros(2, size)
        self.logits, self.logit_slope = like.new_zeros(2, size, layout.n_arms)
        shared = (self.representation, self.representation_slope)
        self.shared = Chain(network.shared, self.gradient.shared, X, None, *shared)
        source, source_slope = shared if layout.shared_propensity else (X, None)
        self.propensity = Chain(
            network.propensity,
            self.gradient.propensity,
            source,
            source_slope,
            self.logits,
            self.logit_slope,
        )
        buffers = (*shared, self.output[:, None], self.output_slope[:, None])
        by_arm = zip(*(buffer.split(counts.tolist()) for buffer in buffers), strict=True)
        self.heads = [
            Chain(layers, gradients, *views)
            for layers, gradients, views in zip(
                network.heads, self.gradient.heads, by_arm, strict=True
            )
            if terms.outcome
        ]

    def load(self, table: Tensor, rows: Tensor) -> None:
        """Take the next batch from a table of features, outcome, weight and known propensity."""
        torch.index_select(table, 0, rows, out=self.rows)
        self.weight.mul_(self.row_share)

    def forward(self) -> None:
        """Pass the batch through the network."""
        self.shared.forward()
        torch.nn.functional.elu_(self.representation)
        for head in self.heads:
            head.forward()
        self.mean = self.output.sigmoid() if self.network.layout.binary else self.output
        self.residual = self.mean - self.y
        self.own_chance = self.known
        if self.terms.propensity:
            self.propensity.forward()
            self.chances = self.logits.softmax(dim=1)
            self.own_chance = (self.chances * self.own_arm).sum(dim=1)

    def losses(self) -> Losses:
        """The loss at the last ``forward``, term by term."""
        terms, n_arms = self.terms, self.network.layout.n_arms
        outcome = propensity = targeting = torch.zeros_like(self.y)
        if terms.outcome and self.network.layout.binary:
            outcome = torch.nn.functional.softplus(self.output) - self.y * self.output
        elif terms.outcome:
            outcome = self.residual**2
        if terms.propensity:
            propensity = -torch.log((self.own_chance + _LOG_SQUASH) / (1 + n_arms * _LOG_SQUASH))
        if terms.targeted:
            targeting = (self.residual + self._inverse_chance() * self._row_epsilon()) ** 2
        return Losses(*(torch.stack([outcome, propensity, targeting]) @ self.weight).tolist())

    def backward(self) -> None:
        """Fill ``gradient`` with that of the loss at the last ``forward``, penalties included."""
        terms, binary = self.terms, self.network.layout.binary
        torch.mul(self.residual, self.weight, out=self.output_slope)
        if not binary:
            self.output_slope.add_(self.output_slope)
        # Minus the derivative in the chance of the row's own arm.
        pull = (self.weight / (self.own_chance + _LOG_SQUASH)).mul_(terms.alpha)
        if terms.targeted:
            inverse = self._inverse_chance()
            shift = inverse * self._row_epsilon()
            slope = (self.residual + shift).mul_(self.weight).mul_(2)
            self.output_slope.add_(slope * self.mean * (1 - self.mean) if binary else slope)
            slope.mul_(inverse)
            torch.mv(self.direction.T, slope, out=self.gradient.epsilon)
            pull.addcmul_(slope, shift, value=1 / (1 + self.network.layout.n_arms * SQUASH))

        self.representation_slope.zero_()
        for head in self.heads:
            head.backward(terms.head_l2)
        if terms.frozen:
            return
        if terms.propensity:
            torch.sub(self.chances, self.own_arm, out=self.logit_slope)
            self.logit_slope.mul_(pull.mul_(self.own_chance)[:, None])
            self.propensity.backward(terms.shared_l2)
        through_elu(self.representation_slope, self.representation)
        self.shared.backward(terms.shared_l2)

    def _inverse_chance(self) -> Tensor:
        return squashed(self.own_chance, self.network.layout.n_arms).reciprocal_()

    def _row_epsilon(self) -> Tensor:
        return self.direction @ self.network.epsilon
