"""A target population's table, with what else is known about its rows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    """A sample of the people on whom the rule will be used.

    Giving ``y`` and ``treatment`` asks for the target's own trial to be used. Unlike a bare
    table, a ``Target`` is never cut up by scikit-learn's cross-validation.

    Attributes:
        X: Covariates, matched to the source's by name.
        y: Outcomes of a trial run in the target.
        treatment: That trial's arms, in the source's labels.
        propensity: That trial's known probabilities, in any form that ``fit`` takes.
        sample_weight: Survey weights.
        groups: Clusters.
        event: Event indicators, if ``y`` is a follow-up time.
    """

    X: Any
    _: KW_ONLY
    y: Any = None
    treatment: Any = None
    propensity: Any = None
    sample_weight: Any = None
    groups: Any = None
    event: Any = None
