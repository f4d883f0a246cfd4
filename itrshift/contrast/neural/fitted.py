"""From a trial to a trained network, kept as NumPy arrays so that it pickles and needs no GPU."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from itrshift.contrast.neural.batches import Feed
from itrshift.contrast.neural.network import Layout, Network
from itrshift.contrast.neural.objective import Terms
from itrshift.contrast.neural.runtime import find_device, single_threaded
from itrshift.contrast.neural.scaling import Features, Outcome
from itrshift.contrast.neural.schedules import train_as_published, train_fast
from itrshift.core.canonical import rounded
from itrshift.core.errors import InputError
from itrshift.core.parallel import thread_map
from itrshift.core.samples import Floats, Trial

SCHEDULES: dict[str, Callable[[Network, Terms, Feed, int], int]] = {
    "fast": train_fast,
    "paper": train_as_published,
    "paper-sgd": partial(train_as_published, warm_up=False),
}
_CHUNK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class FittedNetwork:
    """A trained network with the scaling around it."""

    layout: Layout
    values: Floats
    features: Features
    outcome: Outcome
    steps: int

    @property
    def epsilon(self) -> Floats:
        """The trained epsilon of each arm but control, in the outcome's units."""
        return self.outcome.scale * self.values[1 - self.layout.n_arms :].astype(np.float64)

    def predict(self, X: Floats) -> tuple[Floats, Floats]:
        """Each arm's expected outcome and its propensity, both (n, K)."""
        network = Network(self.layout, torch.tensor(self.values))
        means, propensity = np.empty((2, len(X), self.layout.n_arms))

        def fill(start: int) -> None:
            rows = slice(start, start + _CHUNK_ROWS)
            with single_threaded():
                outputs = network.predict(torch.tensor(self.features(X[rows])))
            means[rows], propensity[rows] = (output.numpy() for output in outputs)

        thread_map(fill, range(0, len(X), _CHUNK_ROWS))
        return self.outcome.centre + self.outcome.scale * means, propensity


def fit_network(
    trial: Trial,
    rng: np.random.Generator,
    *,
    architecture: str,
    targeted: bool,
    schedule: str,
    batch_size: int,
    device: str,
) -> FittedNetwork:
    """Train on rows that all have weight, with every arm present. ``Dragonnet`` has the options."""
    place = find_device(device)
    features = Features.of(trial.X)
    outcome, z = Outcome.of(trial.y)
    weight = rounded(trial.weight / trial.weight.mean())
    scaled = replace(trial, X=features(trial.X), y=z, weight=weight)
    layout = Layout(scaled.X.shape[1], trial.n_arms, outcome.binary, architecture != "tarnet")
    if architecture == "nednet":
        stages = [Terms(outcome=False), Terms(propensity=False, frozen=True)]
    else:
        stages = [Terms(propensity=trial.propensity is None, targeted=targeted)]

    with single_threaded():
        network = Network(layout, torch.tensor(layout.initial_values(rng), device=place))
        feed = Feed(scaled, place, rng)
        steps = sum(SCHEDULES[schedule](network, terms, feed, batch_size) for terms in stages)
        values = network.values.cpu().numpy()
    if not np.isfinite(values).all():
        raise InputError(
            f"Training with schedule={schedule!r} diverged. Use schedule='fast', "
            "or take logarithms of an outcome or covariate with extreme values."
        )
    return FittedNetwork(layout, values, features, outcome, steps)
