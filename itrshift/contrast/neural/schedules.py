"""Training schedules: a short one of our own, and that of the paper's authors.

Each trains a network in place and returns the number of steps that it took.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from itrshift.contrast.neural.batches import Batches, Feed, Validation
from itrshift.contrast.neural.network import Network
from itrshift.contrast.neural.objective import Losses, Terms
from itrshift.core.progress import tracked

_RATE = 3e-3
_WARM_UP_STEPS = 10
_AVERAGING = 0.15
_PRIOR_PRECISION = 15.0
_LEAST_NOISE = 1e-4
_STEPS_PER_ROUND = (8, 100)
_MOST_ROUNDS = 60
_PATIENCE = 4
_LEAST_COOLING_STEPS = 100


class _Adam:
    # The functional form: the optimiser classes cost a second to import and 50 us a step.
    def __init__(self, values: Tensor, beta2: float, eps: float) -> None:
        self.moments = [torch.zeros_like(values)], [torch.zeros_like(values)]
        self.values, self.steps = values, values.new_zeros(())
        self.settings = {
            "beta1": 0.9,
            "beta2": beta2,
            "eps": eps,
            "weight_decay": 0.0,
            "amsgrad": False,
        }

    def __call__(self, gradient: Tensor, rate: float) -> None:
        tensors = ([self.values], [gradient], *self.moments)
        adam(*tensors, [], [self.steps], fused=True, maximize=False, lr=rate, **self.settings)


class _Nesterov:
    def __init__(self, values: Tensor) -> None:
        self.values, self.velocity = values, torch.zeros_like(values)
        self.settings = {"momentum": 0.9, "dampening": 0.0, "weight_decay": 0.0}

    def __call__(self, gradient: Tensor, rate: float) -> None:
        tensors = ([self.values], [gradient], [self.velocity])
        sgd(*tensors, fused=True, nesterov=True, maximize=False, lr=rate, **self.settings)


def train_fast(network: Network, terms: Terms, feed: Feed, batch_size: int) -> int:
    """Adam until validation stops improving, then a cool-down to rate zero on all rows.

    Validation sees a running average of the weights, which is far less noisy than the weights.
    """
    if not terms.frozen:
        _start_alike(network, feed)
    average = Network(network.layout, network.values.clone())
    validation = Validation(average, terms, feed)
    batches = Batches(network, terms, feed, feed.training_rows, batch_size)
    step = _Adam(network.values, beta2=0.99, eps=1e-8)
    per_round = int(np.clip(batches.steps_per_epoch, *_STEPS_PER_ROUND))
    best_loss, best_round, best_values = np.inf, 0, network.values.clone()
    seen: list[Losses] = []

    for round_ in tracked(range(_MOST_ROUNDS), "Dragonnet", None):
        batches.objective.terms = _reweighted(terms, seen, network.layout.binary, feed)
        for count, gradient in enumerate(batches.gradients(per_round), round_ * per_round + 1):
            step(gradient, _RATE * min(count / _WARM_UP_STEPS, 1))
            average.values.lerp_(network.values, _AVERAGING)
        seen.append(validation())
        loss = seen[-1].outcome if terms.outcome else seen[-1].propensity
        if loss < best_loss:
            best_loss, best_round = loss, round_
            best_values.copy_(average.values)
        elif round_ - best_round >= _PATIENCE:
            break

    network.values.copy_(best_values)
    final_terms = _reweighted(terms, seen, network.layout.binary, feed)
    batches = Batches(network, final_terms, feed, feed.all_rows, batch_size)
    cooling = max((best_round + 1) * per_round, batches.steps_per_epoch, _LEAST_COOLING_STEPS)
    gradients = tracked(batches.gradients(cooling), "Dragonnet, cooling", cooling)
    for count, gradient in enumerate(gradients):
        step(gradient, _RATE * (1 - count / cooling))
    return int(step.steps)


def _reweighted(terms: Terms, seen: list[Losses], binary: bool, feed: Feed) -> Terms:
    """Weigh the loss's terms by what validation has shown so far.

    As in a log posterior, the penalty grows with the outcome's noise and falls with the number of
    rows. Alpha follows the noise too, so that an unpredictable arm cannot drown a precise outcome.
    It is never below the explained share of the arm's entropy, which is large under confounding.
    """
    if not terms.outcome:
        return terms
    error = min((losses.outcome for losses in seen), default=1.0)
    noise = 0.5 if binary else float(np.clip(error, _LEAST_NOISE, 1))
    explained = max((1 - losses.propensity / feed.arm_entropy for losses in seen), default=0.0)
    l2 = _PRIOR_PRECISION * noise / len(feed.trial)
    return replace(terms, alpha=max(noise, explained), head_l2=l2, shared_l2=l2)


def _start_alike(network: Network, feed: Feed) -> None:
    """Start from no effect and no confounding: equal heads, and the arms' shares as propensity."""
    for head in network.heads[1:]:
        for layer, first in zip(head, network.heads[0], strict=True):
            layer.matrix.copy_(first.matrix)
    network.propensity[0].matrix.zero_()
    network.propensity[0].bias.copy_(torch.from_numpy(np.log(feed.arm_shares)))
    if network.layout.binary:
        events = feed.trial.weight @ feed.trial.y
        for head in network.heads:
            head[-1].bias.fill_(np.log((events + 0.5) / (len(feed.trial) - events + 0.5)))


def train_as_published(
    network: Network, terms: Terms, feed: Feed, batch_size: int, warm_up: bool = True
) -> int:
    """The authors' schedule: Adam, then Nesterov SGD, each stopped early on the validation loss.

    Their loss is a sum over the batch and ours a mean, so the penalty and SGD's rate are rescaled.
    """
    terms = replace(terms, head_l2=0.01 / batch_size)
    batches = Batches(network, terms, feed, feed.training_rows, batch_size)
    validation = Validation(network, terms, feed)

    def phase(step: Callable[[Tensor, float], None], rate: float, most: int, patience: int) -> int:
        training_losses, validation_losses, last_halved = [], [], 0
        for epoch in tracked(range(most), "Dragonnet", None):
            total = 0.0
            for gradient in batches.gradients(batches.steps_per_epoch):
                total += sum(batches.objective.losses())
                step(gradient, rate)
            training_losses.append(total)
            validation_losses.append(sum(validation()))
            if epoch - max(int(np.argmin(training_losses)), last_halved) >= 5:
                rate, last_halved = rate / 2, epoch
            if epoch - np.argmin(validation_losses) >= patience:
                break
        return len(training_losses) * batches.steps_per_epoch

    steps = phase(_Adam(network.values, beta2=0.999, eps=1e-7), 1e-3, 100, 2) if warm_up else 0
    return steps + phase(_Nesterov(network.values), 1e-5 * batch_size, 300, 40)
