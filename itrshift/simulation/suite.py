"""The designs on which methods are compared.

They were fixed before any method was tuned. Do not edit one: add another, so that figures stay
comparable. A third are held back, to be run only when tuning is over.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats
from itrshift.simulation import ingredients as with_
from itrshift.simulation.design import Design
from itrshift.simulation.ingredients import Normal
from itrshift.simulation.tabled import acic2016, ihdp


@dataclass(frozen=True)
class Entry:
    """One design of the suite.

    Attributes:
        about: Its contrast, assignment, outcome and shift, in words.
        recipe: The design, or a function from the data folder to it.
        held_back: Whether it is kept out of all tuning.
        null: Whether the effect is the same for everyone. Such designs are reported apart.
        for_coverage: Whether it has overlap and 1,000 rows or more, so that intervals should cover.
    """

    about: str
    recipe: Design | Callable[[str | Path], Design]
    held_back: bool = False
    null: bool = False
    for_coverage: bool = False

    def design(self, data: str | Path | None = None) -> Design:
        """The design. Those on real covariates read them from the folder ``data``."""
        if isinstance(self.recipe, Design):
            return self.recipe
        if data is None:
            raise InputError("This design uses real covariates. Give the folder that holds them.")
        return self.recipe(data)


def _dot(x: Floats, *slopes: float) -> Floats:
    return x[:, : len(slopes)] @ np.array(slopes)


def _fading(x: Floats, power: float) -> Floats:
    """A sum over every column, with slopes that fade and change sign in pairs, and length 1."""
    order = np.arange(x.shape[1])
    slopes = (-1.0) ** (order // 2) / (1 + order) ** power
    return x @ (slopes / np.linalg.norm(slopes))


def _friedman(x: Floats) -> Floats:
    u = with_.as_uniform(x[:, :5])
    return 2 * np.sin(np.pi * u[:, 0] * u[:, 1]) + 4 * (u[:, 2] - 0.5) ** 2 + 2 * u[:, 3] + u[:, 4]


def _recovery(x: Floats) -> Floats:
    """Log odds of a good outcome. They read the normals only as ``as_chart`` shows them."""
    return -0.2 - 0.6 * x[:, 0] - 0.4 * x[:, 1] + 0.4 * (x[:, 2] > 0.2) - 0.6 * (x[:, 4] > 1)


def _benefit(x: Floats) -> Floats:
    return 0.5 - 0.6 * x[:, 0] + 0.5 * x[:, 6] - 0.7 * (x[:, 2] > 0.2) * (1 + x[:, 1] / 2)


def _log_visits(x: Floats) -> Floats:
    return 1 + 0.25 * x[:, 0] + 0.2 * x[:, 1] - 0.3 * (x[:, 2] > 0.2) + 0.15 * x[:, 5]


SUITE: dict[str, Entry] = {
    "linear": Entry(
        "linear; trial; no shift",
        Design(
            source=Normal(5, 0.2),
            effect=lambda x: 0.2 + _dot(x, 0.6, -0.4, 0.3),
            baseline=lambda x: _dot(x, 0.5, 0.5, 0, -0.5, 0.3),
            n_source=500,
        ),
    ),
    "smooth": Entry(
        "smooth; trial; moderate shift",
        Design(
            **Normal(10, 0.3).to([0.7, -0.4, 0, 0.3]),
            effect=lambda x: (
                0.7 * np.tanh(1.5 * x[:, 1]) + 0.3 * x[:, 0] ** 2 - 0.3 * x[:, 3] - 0.3
            ),
            baseline=_friedman,
            n_source=1500,
            n_target=500,
        ),
        for_coverage=True,
    ),
    "stepped": Entry(
        "steps; confounded; uniform covariates; moderate shift",
        Design(
            **Normal(8).to([0.6, 0, -0.6]),
            observe=with_.as_uniform,
            effect=lambda x: (
                1.1 * (x[:, 0] > 0.5) - 0.8 * (x[:, 1] > 0) + 0.6 * (x[:, 2] > -0.5) - 0.5
            ),
            baseline=lambda x: 1.0 * (x[:, 3] > 0) + np.abs(x[:, 0]) + 0.5 * x[:, 4],
            propensity=lambda x: 0.25 + 0.3 * (x[:, 3] > 0) + 0.2 * (x[:, 0] > 0),
            randomised=False,
            n_source=2000,
            n_target=500,
        ),
        for_coverage=True,
    ),
    "interacting": Entry(
        "products of covariates; trial; moderate shift",
        Design(
            **Normal(10, 0.1).to([0.8, 0, 0, -0.4]),
            effect=lambda x: 0.7 * x[:, 0] * x[:, 1] - 0.4 * x[:, 2] * x[:, 3] + 0.3 * x[:, 4],
            baseline=lambda x: x[:, 0] + 0.5 * x[:, 2] * x[:, 5] - 0.5 * x[:, 6],
            n_source=1200,
            n_target=300,
        ),
        for_coverage=True,
    ),
    "oscillating": Entry(
        "waves; trial; narrow target",
        Design(
            **Normal(5).to([1.0, 0.3], spread=0.6),
            effect=lambda x: np.sin(3 * x[:, 0]) + 0.5 * np.cos(2 * x[:, 1]) + 0.25 * x[:, 2] - 0.2,
            baseline=lambda x: np.sin(x[:, 1] + x[:, 3]) + 0.5 * x[:, 0],
            n_target=300,
        ),
        for_coverage=True,
    ),
    "sparse": Entry(
        "4 covariates of 100; confounded; mild shift",
        Design(
            **Normal(100, 0.3).to([0.3, 0, 0.3, 0, -0.3, 0, 0, 0.3]),
            effect=lambda x: (
                0.6 * x[:, 0]
                - 0.5 * x[:, 10]
                + np.maximum(x[:, 40], 0) * 0.8
                + 0.3 * x[:, 70]
                - 0.4
            ),
            baseline=lambda x: _fading(x, 1) + 0.5 * x[:, 10],
            propensity=lambda x: 0.1 + 0.8 * expit(0.6 * x[:, 1] - 0.5 * x[:, 10]),
            randomised=False,
            n_target=300,
            n_truth=60_000,
        ),
    ),
    "binary": Entry(
        "logistic; trial; yes/no outcome; mixed covariates; moderate shift",
        Design(
            **Normal(12, 0.25).to([0.6, 0.3, 0, 0.3, 0.3]),
            **with_.from_arm_means(
                lambda x: expit(_recovery(x)), lambda x: expit(_recovery(x) + _benefit(x))
            ),
            observe=with_.as_chart,
            outcome=with_.yes_or_no,
            n_source=3000,
            n_target=1000,
        ),
        for_coverage=True,
    ),
    "heavy-tails": Entry(
        "hinged; strongly confounded; t(3) noise; moderate shift",
        Design(
            **Normal(15, 0.4).to([-0.6, 0, 0.6]),
            effect=lambda x: (
                np.maximum(x[:, 0] + x[:, 2], 0) - np.logaddexp(0, 1.5 * x[:, 4]) + 0.3
            ),
            baseline=lambda x: 1.5 * x[:, 0] + np.maximum(x[:, 1], x[:, 5]) + 0.5 * x[:, 8],
            propensity=lambda x: 0.02 + 0.96 * expit(1.2 * x[:, 0] + 0.7 * x[:, 5] - 0.3),
            randomised=False,
            outcome=with_.student_noise,
            n_source=800,
        ),
    ),
    "small-severe": Entry(
        "curved; trial; severe shift",
        Design(
            **Normal(6, 0.2).to([1.4, -0.9]),
            effect=lambda x: 1 - 0.5 * (x[:, 0] - 0.3) ** 2 + 0.6 * x[:, 1] + 0.5 * x[:, 2],
            baseline=lambda x: _dot(x, 0.7, 0, 0.4, -0.4),
            n_source=300,
            n_target=100,
        ),
    ),
    "large": Entry(
        "weak, mixed; confounded; noisy; moderate shift",
        Design(
            **Normal(20, 0.3).to([0.5, 0, 0.5, 0, 0, -0.4]),
            effect=lambda x: (
                0.3 * _fading(x, 1)
                + 0.2 * x[:, 2] * x[:, 5]
                - 0.3 * (x[:, 7] > 0.5)
                + 0.15 * np.abs(x[:, 3])
            ),
            baseline=lambda x: _friedman(x) + 0.5 * x[:, 9],
            propensity=lambda x: 0.1 + 0.8 * expit(0.7 * x[:, 3] - 0.5 * x[:, 9] - 0.4),
            randomised=False,
            outcome=with_.normal_noise(2),
            n_source=20_000,
            n_target=5000,
        ),
        for_coverage=True,
    ),
    "ihdp-4": Entry("IHDP surface 4, with a cost of 4", lambda data: ihdp(data, 4, cost=4)),
    "acic-1": Entry("ACIC 2016 instance 1", lambda data: acic2016(data, 1)),
    "counts": Entry(
        "log-linear; confounded; counts; mixed covariates; moderate shift",
        Design(
            **Normal(10, 0.2).to([-0.5, 0.5, 0, 0, 0, 0.4]),
            **with_.from_arm_means(
                lambda x: np.exp(_log_visits(x)),
                lambda x: np.exp(
                    _log_visits(x) + 0.3 * np.tanh(x[:, 0] + x[:, 6]) - 0.3 * (x[:, 7] > 0.2) + 0.2
                ),
            ),
            observe=with_.as_chart,
            propensity=lambda x: 0.15 + 0.7 * expit(0.7 * x[:, 1] - 0.8 * (x[:, 2] > 0.2)),
            randomised=False,
            outcome=with_.counts,
            n_source=1500,
            n_target=400,
        ),
        held_back=True,
        for_coverage=True,
    ),
    "dense": Entry(
        "one index of all 30 covariates; 2:1 trial; mild shift",
        Design(
            **Normal(30, 0.5).to([0.15] * 12),
            effect=lambda x: 1.2 * np.tanh(_fading(x, 0.4)) - 0.1,
            baseline=lambda x: 0.8 * _fading(x[:, ::-1], 0.5) + 0.3 * x[:, 0] ** 2,
            propensity=2 / 3,
            n_source=2000,
            n_target=500,
        ),
        held_back=True,
        for_coverage=True,
    ),
    "subgroup": Entry(
        "two boxes; trial; skewed, uneven noise; moderate shift",
        Design(
            **Normal(20, 0.2).to([0, 0.6, 0, 0, 0.6]),
            effect=lambda x: (
                1.6 * (x[:, 1] > 0.3) * (x[:, 6] < 0.5)
                + 0.8 * (x[:, 4] < -0.3) * (x[:, 9] > 0)
                - 0.6
            ),
            baseline=lambda x: 0.8 * x[:, 1] + 1.0 * (x[:, 2] > 0) * (x[:, 3] > 0) + 0.4 * x[:, 12],
            outcome=with_.skewed_noise,
            n_target=300,
        ),
        held_back=True,
        for_coverage=True,
    ),
    "bump": Entry(
        "a round bump; confounded; severe shift to a wider target",
        Design(
            **Normal(5, 0.1).to([1.1, 0.9], spread=1.2),
            effect=lambda x: (
                2.5 * np.exp(-((x[:, 0] - 0.5) ** 2 + x[:, 1] ** 2 + x[:, 2] ** 2 / 2) / 3) - 1
            ),
            baseline=lambda x: np.logaddexp(x[:, 0], x[:, 3]) - 0.5 * x[:, 4],
            propensity=lambda x: 0.1 + 0.8 * expit(x[:, 3] - 0.5 * x[:, 1]),
            randomised=False,
            n_source=600,
            n_target=150,
        ),
        held_back=True,
    ),
    "ihdp-10": Entry("IHDP surface 10", lambda data: ihdp(data, 10), held_back=True),
    "acic-8": Entry("ACIC 2016 instance 8", lambda data: acic2016(data, 8), held_back=True),
    "null-zero": Entry(
        "no effect; trial; moderate shift",
        Design(**Normal(10, 0.3).to([0.6, 0, -0.5]), effect=0.0, baseline=_friedman, n_target=300),
        null=True,
        for_coverage=True,
    ),
    "null-constant": Entry(
        "the same effect for all; confounded; moderate shift",
        Design(
            **Normal(10, 0.2).to([0.5, 0.5]),
            effect=0.25,
            baseline=lambda x: x[:, 0] + 0.5 * x[:, 1] ** 2 - 0.7 * x[:, 3],
            propensity=lambda x: 0.15 + 0.7 * expit(0.8 * x[:, 0] - 0.6 * x[:, 3]),
            randomised=False,
            n_target=300,
        ),
        null=True,
        for_coverage=True,
    ),
    "null-binary": Entry(
        "the same small harm for all; trial; yes/no outcome; mild shift",
        Design(
            **Normal(12, 0.25).to([0.4, 0.3]),
            effect=-0.04,
            baseline=lambda x: 0.05 + 0.9 * expit(_recovery(x)),
            observe=with_.as_chart,
            outcome=with_.yes_or_no,
            n_source=1500,
            n_target=400,
        ),
        held_back=True,
        null=True,
        for_coverage=True,
    ),
}
