"""The average effect in a source or a target, from any contrast model's held-out predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from itrshift.core.estimate import CONFIDENCE, Estimate
from itrshift.core.samples import Floats, Mask
from itrshift.data.labels import Label
from itrshift.evaluation.evidence import Evidence, Paired
from itrshift.evaluation.overlap import Overlap
from itrshift.scores.average import Path, Predictions, require_every_arm, without_interval
from itrshift.scores.doubly_robust import doubly_robust_scores
from itrshift.scores.models import Models


@dataclass(frozen=True)
class AverageEffect:
    """The mean outcome under one arm minus that under control, in the outcome's units.

    Attributes:
        value: The estimate.
        se: Its standard error. The plug-in has none, so this and the interval are then NaN.
        low: The lower end of the 95% interval.
        high: The upper end.
        method: The estimator.
        arm: The arm's label.
        control: The control's label.
        outcome: The outcome's name.
        n_trimmed: Source rows left out for an extreme propensity. The estimate is for the rest.
        propensity_estimated: Whether the estimate assumes that there is no hidden confounding.
        overlap: Diagnostics. Its ``obstacle`` says why the data cannot support an estimate, if so.
    """

    value: float
    se: float
    low: float
    high: float
    method: str
    arm: Label
    control: Label
    outcome: str
    n_trimmed: int
    propensity_estimated: bool
    overlap: Overlap

    @property
    def estimate(self) -> Estimate:
        """The value with its standard error and interval."""
        return Estimate(self.value, self.se, self.low, self.high)

    def to_frame(self) -> pd.DataFrame:
        """One row, with the estimate and its diagnostics."""
        row = {name: getattr(self, name) for name in ("arm", "control", "method")}
        row |= self.estimate._asdict() | {"n_trimmed": self.n_trimmed}
        names = ("n_source", "effective_size", "share_outside", "obstacle")
        return pd.DataFrame([row | {name: getattr(self.overlap, name) for name in names}])

    def __str__(self) -> str:
        population = "source" if self.overlap.n_target is None else "target"
        subject = (
            f"average effect of {str(self.arm)!r} against {str(self.control)!r} "
            f"on {self.outcome} in the {population}"
        )
        if (obstacle := self.overlap.obstacle) is not None:
            said = [f"These data cannot support an estimate of the {subject}: {obstacle}."]
        elif np.isnan(self.se):
            said = [f"The {subject} is {self.value:.4g} (plug-in, which has no interval)."]
        else:
            said = [
                f"The {subject} is {self.value:.4g} ({CONFIDENCE:.0%} interval {self.low:.4g} to "
                f"{self.high:.4g}; standard error {self.se:.3g}; {self.method})."
            ]
        if self.n_trimmed:
            said.append(
                f"It leaves out {self.n_trimmed:,} of {self.overlap.n_source:,} rows, in which "
                "some arm is almost never given, and describes the rest."
            )
        if self.propensity_estimated:
            said.append("The propensity was estimated, so this assumes no hidden confounding.")
        return "\n".join(said + self.overlap.sentences())


def held_out_effect(models: Models, method: str, arm: int, kept: Mask) -> Estimate:
    """The plug-in, A-IPTW or TMLE estimate for one arm against control.

    Args:
        models: The study, with its contrast model in use.
        method: The estimator.
        arm: The arm's code.
        kept: The source rows that trimming keeps, (n,). With a target, all of them.
    """
    study, fitted = models.study, models.arm_means()
    source = study.source
    require_every_arm(source.arm[kept & ~np.isnan(source.y)], source.n_arms)
    means = fitted.source
    has_all = study.shared == study.schema
    shared = Paired(means if has_all else fitted.given_shared(study.shared_X), fitted.target)
    if method == "tmle":
        path, shift = _fluctuation(models, means, kept)
        means = path.moved(means, shift)
        shared = Paired(path.moved(shared.source, shift), path.moved(shared.target, shift))
    evidence = Evidence(
        source=source,
        target=study.target,
        ratio=models.density_ratio,
        scores=doubly_robust_scores(source, means, models.chances),
        means=shared,
    )
    member = kept.astype(float)
    among = Paired(member, member if study.target is None else np.ones(len(shared.target)))
    if method == "plug-in":
        effect = shared.target[:, arm] - shared.target[:, 0]
        return without_interval(np.average(effect, weights=evidence.target_weight * among.target))
    return evidence.mean(evidence.everyone(arm) - evidence.everyone(0), among=among)


def _fluctuation(models: Models, means: Floats, kept: Mask) -> tuple[Path, Floats]:
    """TMLE's move of the arm means, after which the weighted residuals have mean zero."""
    source, chances = models.study.source, models.chances
    path = Path.of(source.y)
    fit = Predictions.of(source, means, chances.propensity)
    if models.study.target is None:
        weight = source.weight * kept / chances.response
        return path, fit.shift(path.best_step(fit, fit.clever, weight))
    # Target rows have no propensity, so H goes into the weights and each arm moves by a constant.
    weight = source.weight * models.density_ratio * chances.inverse(source)
    return path, path.best_step(fit, np.eye(source.n_arms)[source.arm], weight)
