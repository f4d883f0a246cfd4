"""What a rule is really worth in a simulated target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Mask
from itrshift.rules.policies import LinearPolicy
from itrshift.rules.rule import Rule
from itrshift.simulation.best_linear import search_linear


@dataclass(frozen=True, eq=False)
class BestLinear:
    """The best linear rule for a target, with its gain and its value V there."""

    policy: LinearPolicy
    gain: float
    value: float


class Truth(ABC):
    """A target population in which the effect C of treatment is known.

    A *rule* here is a fitted ``ShiftITR``, a ``Rule``, a policy, an object with ``predict`` or a
    function. The last two take the covariates and answer above 0, or True, to treat.
    """

    @property
    @abstractmethod
    def population(self) -> "Population":
        """Rows that stand for the target."""

    @property
    @abstractmethod
    def average_effect(self) -> float:
        """E[C]."""

    @abstractmethod
    def linear_gain(self, coefficients: Floats) -> float:
        """The gain of treating where ``coefficients[0] + X @ coefficients[1:] > 0``."""

    def gain(self, rule: Any) -> float:
        """The rise in mean outcome over treating no one, E[C * treated]."""
        policy = _unwrapped(rule)
        if isinstance(policy, LinearPolicy) and self.is_complete:
            return self.linear_gain(np.r_[policy.intercept[1], policy.slope[:, 1]])
        return self.population.gain_of(treated_by(policy, self.population.X))

    def value(self, rule: Any) -> float:
        """The papers' V = E[C * d], with d = +1 or -1. It moves twice as far as the gain."""
        return 2 * self.gain(rule) - self.average_effect

    @cached_property
    def best_linear(self) -> BestLinear:
        """The rule that regret is measured against. Finding it can take some seconds."""
        policy = self._best_linear_policy()
        return BestLinear(policy, self.gain(policy), self.value(policy))

    @property
    def is_complete(self) -> bool:
        """Whether no covariate is ever missing."""
        return True

    def _best_linear_policy(self) -> LinearPolicy:
        rows = self.population
        return search_linear(rows.X, rows.effect, rows.share)


@dataclass(frozen=True, eq=False)
class Population(Truth):
    """A target given by many rows.

    Attributes:
        X: The covariates that a rule sees, (N, p).
        effect: C at each row, (N,).
        share: Each row's share of the target, (N,), summing to 1.
    """

    X: Floats
    effect: Floats
    share: Floats

    @property
    def population(self) -> "Population":
        return self

    @cached_property
    def average_effect(self) -> float:
        return float(np.sum(self.share * self.effect))

    @cached_property
    def is_complete(self) -> bool:
        return not np.isnan(self.X).any()

    def linear_gain(self, coefficients: Floats) -> float:
        return self.gain_of(self.X @ coefficients[1:] + coefficients[0] > 0)

    def gain_of(self, treated: Mask) -> float:
        """The gain of treating some of the rows."""
        return float(np.sum(self.share * self.effect * treated))


def linear_policy(coefficients: Floats) -> LinearPolicy:
    """The rule that treats where ``coefficients[0] + X @ coefficients[1:] > 0``."""
    by_arm = np.column_stack([np.zeros(len(coefficients)), coefficients])
    return LinearPolicy(by_arm[0], by_arm[1:], np.zeros_like(by_arm[1:]))


def treated_by(rule: Any, X: Floats) -> Mask:
    """Which rows a rule treats, (n,)."""
    if hasattr(rule, "scores"):
        return rule.scores(X).argmax(axis=1) == 1
    decide = getattr(rule, "predict", rule)
    if not callable(decide):
        raise InputError(
            f"A {type(rule).__name__} is not a rule. Give a fitted model or a function of X."
        )
    answers = np.asarray(decide(X))
    if answers.shape != (len(X),) or answers.dtype.kind not in "biuf" or np.isnan(answers).any():
        raise InputError(
            f"A rule answered {len(X)} rows with {answers.dtype} of shape {answers.shape}. "
            "Give one number for each row, never NaN, and above 0 to treat."
        )
    return answers > 0


def _unwrapped(rule: Any) -> Any:
    """A fitted rule's policy, if that reads every column and so takes arrays as they are."""
    rule = getattr(rule, "rule_", rule)
    if isinstance(rule, Rule) and len(rule.schema.covariate_of) == len(rule.schema.positions):
        return rule.policy
    return rule
