"""What the stack knows of each member, and the members that are additive models."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from itrshift.core.parallel import thread_map
from itrshift.core.samples import Floats
from itrshift.scores.additive import Additive, fit_additive
from itrshift.scores.folded import Folded
from itrshift.scores.links import Link

Model = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Member:
    """A fitted member.

    Attributes:
        model: From canonical covariates to arm means, (n, K).
        held_out: Arm means at the training rows, each fitted without its fold; (n, K).
        tuned: How many parameters were nevertheless tuned on all rows, for the whole outcome and
            for the effects alone. The blend charges for them.
        borrowed: The weights of other members' baselines that ``held_out`` includes, and that
            must be added to ``model``.
    """

    model: Model
    held_out: Floats
    tuned: tuple[float, float] = (0, 0)
    borrowed: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ByArm:
    """A separate additive model for each arm."""

    models: tuple[Additive, ...]

    def __call__(self, Z: Floats) -> Floats:
        return np.hstack([model(Z) for model in self.models])


def fit_by_arm(data: Folded, link: Link) -> Member:
    """Fit each arm alone, for outcomes whose form differs between arms."""
    trial = data.trial

    def fit(arm: int) -> tuple[Additive, Floats]:
        weight = trial.weight * (trial.arm == arm)
        own = data.having(weight=weight / weight[weight > 0].mean(), arm=0 * trial.arm, n_arms=1)
        return fit_additive(own, link)

    models, held_out = zip(*thread_map(fit, range(trial.n_arms)), strict=True)
    return Member(ByArm(models), np.hstack(held_out), (2 * trial.n_arms, trial.n_arms))
