"""What a weighting must provide."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from itrshift.core.samples import Floats

if TYPE_CHECKING:
    from itrshift.scores.models import Models


@dataclass(frozen=True, eq=False)
class Weights:
    """How much each row counts in learning, before the user's own row weights are applied.

    Attributes:
        source: (n,).
        target: (m,), or None to learn from the source rows alone.
        smooth: Whether the pooled rows may be replaced by a smoothed bootstrap of them.
    """

    source: Floats
    target: Floats | None = None
    smooth: bool = False


@runtime_checkable
class Weighting(Protocol):
    """From a study and its fitted models to weights.

    A density ratio, with ``fit(X_source, X_target)`` and ``predict(X)``, is adapted to this.
    """

    def weigh(self, models: "Models") -> Weights:
        """Weigh the rows of ``models.study``."""
