"""Studies with known effects, each hard for a forest in its own way."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from peers import Problem
from scipy.special import expit

Function = Callable[[np.ndarray], np.ndarray]


def _uniform(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.uniform(size=shape)


def _normal(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.normal(size=shape)


def _skewed(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return np.exp(0.8 * (rng.normal(size=shape) + rng.normal(size=(shape[0], 1))) / np.sqrt(2))


def _discrete(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.integers(np.resize([2, 5, 2, 60], shape[1]), size=shape).astype(float)


@dataclass(frozen=True)
class Design:
    """y = baseline(x) + effect(x) for the arm taken + standard normal noise."""

    effect: Function
    baseline: Function = lambda X: X[:, 2] + X[:, 3]
    propensity: Function = lambda X: np.full(len(X), 0.5)
    covariates: Callable[[np.random.Generator, tuple[int, int]], np.ndarray] = _normal
    p: int = 10
    missing: bool = False
    clustered: bool = False
    binary: bool = False

    def draw(self, n: int, seed: int, n_new: int = 2000) -> Problem:
        rng = np.random.default_rng(seed)
        X = self.covariates(rng, (n + n_new, self.p))
        effect = self.effect(X)
        if effect.ndim == 1:
            arm = (rng.uniform(size=len(X)) < self.propensity(X)).astype(int)
        else:
            arm = rng.integers(effect.shape[1] + 1, size=len(X))
        mean = self.baseline(X) + np.column_stack([0 * arm, effect])[np.arange(len(X)), arm]
        y = rng.binomial(1, mean) if self.binary else mean + rng.normal(size=len(X))
        group = weight = None
        if self.clustered:
            group, weight = np.arange(n) // 10, rng.uniform(0.2, 3, size=n)
            y[:n] += rng.normal(size=n)[group]
        if self.missing:  # More often where the first covariate is large.
            X[rng.uniform(size=X.shape) < np.where(X[:, :1] > 0.5, 0.3, 0.1)] = np.nan
        return Problem(X[:n], y[:n].astype(float), arm[:n], X[n:], effect[n:], group, weight)


def _ridge(X: np.ndarray) -> np.ndarray:
    return (1 + expit(20 * (X[:, 0] - 1 / 3))) * (1 + expit(20 * (X[:, 1] - 1 / 3)))


def _hinge(X: np.ndarray) -> np.ndarray:
    return np.maximum(X[:, 0], 0) + 0.5 * X[:, 1]


DESIGNS = {
    "smooth": Design(_hinge),
    "sharp ridge": Design(_ridge, covariates=_uniform),
    "step": Design(lambda X: 2.0 * (X[:, 0] > 0.37), covariates=_uniform),
    "cubic tails": Design(lambda X: X[:, 1] - X[:, 0] ** 3 + 2 * X[:, 0]),
    "skewed, correlated": Design(lambda X: X[:, 0] - X[:, 1], covariates=_skewed),
    "constant, confounded": Design(
        lambda X: np.ones(len(X)), propensity=lambda X: expit(X[:, 2] + 0.5 * X[:, 1])
    ),
    "varying, confounded": Design(_hinge, propensity=lambda X: expit(X[:, 0] + X[:, 2] - 0.5)),
    "rare arm": Design(_hinge, propensity=lambda X: np.full(len(X), 0.1)),
    "discrete": Design(
        lambda X: X[:, 0] + 0.3 * X[:, 1] * X[:, 2],
        baseline=lambda X: X[:, 3] / 30,
        covariates=_discrete,
    ),
    "yes/no outcome": Design(
        lambda X: 0.5 * X[:, 0] - 0.2,
        baseline=lambda X: 0.2 + 0.4 * X[:, 1],
        covariates=_uniform,
        binary=True,
    ),
    "missing values": Design(_hinge, missing=True),
    "clusters, weights": Design(_hinge, clustered=True),
    "three arms": Design(lambda X: np.column_stack([_hinge(X), 1 - X[:, 1]])),
    "50 covariates": Design(_hinge, p=50),
    # The forest's defaults were chosen without these.
    "no effect, 5 covariates": Design(
        lambda X: np.zeros(len(X)),
        baseline=lambda X: 2 * X[:, 0] - 1,
        propensity=lambda X: (1 + 20 * X[:, 0] * (1 - X[:, 0]) ** 3) / 4,
        covariates=_uniform,
        p=5,
    ),
    "wave, 2 covariates": Design(lambda X: np.sin(2 * X[:, 0]), baseline=lambda X: X[:, 1], p=2),
    "weak, 4 covariates": Design(lambda X: 0.15 * (X[:, 0] - X[:, 1]), p=4),
    "product, 6 covariates": Design(lambda X: X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1) / 4, p=6),
}
