"""What the interchangeable parts must provide.

A part is a scikit-learn style object: its constructor only stores parameters. A ``random_state``
left as None takes the seed of the model that it is part of, and 0 when it is used alone.
The weighting protocol, which sees fitted models, is in ``itrshift.weighting.protocol``.
"""

from typing import Protocol, runtime_checkable

from itrshift.core.samples import Floats, Sample, Trial


@runtime_checkable
class OutcomeModel(Protocol):
    """A contrast model as the other layers see it. Simpler classes are adapted to this."""

    def fit_trial(self, trial: Trial, focus: Floats | None = None) -> Floats | None:
        """Fit on rows that all have an outcome.

        Args:
            trial: The training rows.
            focus: How much each row resembles the target, (n,). A model may ignore it.

        Returns:
            Arm means at the training rows, (n, K), each predicted without its own cluster's
            outcomes; or None, and the caller then cross-fits.
        """

    def arm_means(self, X: Floats) -> Floats:
        """The expected outcome under each arm, (n, K)."""


@runtime_checkable
class Policy(Protocol):
    """A rule on arrays. It picks the arm with the highest score, and ties go to the first."""

    def scores(self, X: Floats) -> Floats:
        """A finite score for each arm, (n, K), for any row, missing values included."""


class Learner(Protocol):
    """From rewards to a policy.

    Two optional attributes ask for other rewards than the contrast model's fitted ones:
    ``train_scores = "doubly-robust"``, or ``"corrected"`` for a quarter of the way there; and
    ``target_scores = "trial"`` for rewards from the target's own randomised outcomes.
    """

    def learn(self, train: Sample, target: Sample, budget: float | None) -> Policy:
        """Maximise the weighted reward on ``train``.

        At most a share ``budget`` of ``target``, by weight, may get an arm other than control.
        """
