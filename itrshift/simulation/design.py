"""A two-arm study and a target, simulated from known functions."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Ints, Trial
from itrshift.core.seeds import generator
from itrshift.simulation.truth import Population, Truth

Sampler = Callable[[np.random.Generator, int], Floats]
Surface = Callable[[Floats], Floats] | float


@dataclass(frozen=True, kw_only=True, eq=False)
class Draw:
    """One replicate's data.

    Attributes:
        X: Source covariates, (n, p).
        y: Outcomes, (n,); larger is better.
        treatment: 1 for treated and 0 for control, (n,).
        X_target: Target covariates, (m, p).
        propensity: The chance of treatment, (n,), or None where a method must estimate it.
        effect: The true effect at the source rows, (n,). For scoring only.
        target_effect: The same at the target rows, (m,).
    """

    X: Floats
    y: Floats
    treatment: Ints
    X_target: Floats
    propensity: Floats | None
    effect: Floats
    target_effect: Floats

    @property
    def keywords(self) -> dict[str, Any]:
        """What ``fit`` and ``evaluate`` take after X and y."""
        return {name: getattr(self, name) for name in ("treatment", "X_target", "propensity")}

    @property
    def trial(self) -> Trial:
        """The source, as the models see it."""
        chance = self.propensity
        return Trial(
            X=self.X,
            weight=np.ones(len(self.X)),
            y=self.y,
            arm=self.treatment,
            n_arms=2,
            propensity=None if chance is None else np.column_stack([1 - chance, chance]),
        )


def add_normal_noise(rng: np.random.Generator, mean: Floats, X: Floats) -> Floats:
    """The mean plus N(0, 1)."""
    return mean + rng.standard_normal(len(mean))


@dataclass(frozen=True, kw_only=True, eq=False)
class Design:
    """A recipe for data whose truth is known. ``dataclasses.replace`` makes a variant.

    The mean outcome is ``baseline + (treatment - 1/2) * effect``. Each of ``effect``, ``baseline``
    and ``propensity`` is a number, or a function from the drawn rows (n, q) to (n,).

    Attributes:
        source: ``source(rng, n)`` draws n rows.
        effect: Treated minus control.
        target: The same as ``source`` for the target; None for no shift.
        baseline: The mean of the two arms' means.
        propensity: The chance of treatment.
        randomised: Whether methods are told the propensity.
        outcome: ``outcome(rng, mean, rows)`` draws outcomes with the given means.
        observe: From the drawn rows to the covariates that methods see, to hide or distort some.
        n_source: The source's size, n.
        n_target: The size of the target sample, m.
        n_truth: How many fresh target rows the truth is computed on.
    """

    source: Sampler
    effect: Surface
    target: Sampler | None = None
    baseline: Surface = 0.0
    propensity: Surface = 0.5
    randomised: bool = True
    outcome: Callable[[np.random.Generator, Floats, Floats], Floats] = add_normal_noise
    observe: Callable[[Floats], Floats] | None = None
    n_source: int = 1000
    n_target: int = 200
    n_truth: int = 200_000

    def __post_init__(self) -> None:
        for name in ("n_source", "n_target", "n_truth"):
            if not isinstance(size := getattr(self, name), Integral) or size < 1:
                raise InputError(f"{name} is {size!r}. Give a whole number of rows, 1 or more.")

    def draw(self, seed: int) -> Draw:
        """One replicate. Designs that differ only in their target draw the same source."""
        rng = generator(seed, "source")
        rows, target_rows = self._rows(rng, generator(seed, "target"))
        chance, effect = self._at("propensity", rows), self._at("effect", rows)
        if chance.min() < 0 or chance.max() > 1:
            raise InputError("The design's propensity leaves the range 0 to 1. Give probabilities.")
        treatment = (rng.random(len(rows)) < chance).astype(np.intp)
        mean = self._at("baseline", rows) + (treatment - 0.5) * effect
        return Draw(
            X=self._observed(rows),
            y=np.asarray(self.outcome(rng, mean, rows), dtype=float),
            treatment=treatment,
            X_target=self._observed(target_rows),
            propensity=chance if self.randomised else None,
            effect=effect,
            target_effect=self._at("effect", target_rows),
        )

    @cached_property
    def truth(self) -> Truth:
        """The target population, which scores rules. It is the same in every replicate."""
        return self._population()

    def __getstate__(self) -> dict[str, Any]:
        # The truth is large, and a worker can make it again.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _rows(
        self, source_rng: np.random.Generator, target_rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        return (
            _sample(self.source, source_rng, self.n_source),
            _sample(self.target or self.source, target_rng, self.n_target),
        )

    def _population(self) -> Population:
        rows = _sample(self.target or self.source, generator(0, "truth"), self.n_truth)
        share = np.full(len(rows), 1 / len(rows))
        return Population(self._observed(rows), self._at("effect", rows), share)

    def _observed(self, rows: Floats) -> Floats:
        return np.ascontiguousarray(rows if self.observe is None else self.observe(rows))

    def _at(self, name: str, rows: Floats) -> Floats:
        surface = getattr(self, name)
        values = np.asarray(surface(rows) if callable(surface) else surface, dtype=float)
        if values.shape not in ((), (len(rows),)) or not np.isfinite(values).all():
            raise InputError(
                f"The design's {name} must give one finite number for each of {len(rows)} rows, "
                f"and it gave shape {values.shape} with {np.sum(~np.isfinite(values))} not finite."
            )
        return np.broadcast_to(values, len(rows)).copy()


def _sample(sampler: Sampler, rng: np.random.Generator, size: int) -> Floats:
    rows = np.asarray(sampler(rng, size), dtype=float)
    if rows.ndim != 2 or len(rows) != size:
        raise InputError(
            f"The design was asked for {size} rows and drew shape {rows.shape}. "
            "source(rng, n) and target(rng, n) must return an (n, p) array."
        )
    return rows
