"""The average effect in a source or a target, from any contrast model's held-out predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from itrshift.core.estimate import CONFIDENCE, Estimate
from itrshift.core.samples import Floats, Mask, Rows
from itrshift.data.labels import Label
from itrshift.evaluation.evidence import Evidence, Gaps, Paired
from itrshift.evaluation.overlap import Overlap, outside_support
from itrshift.scores.average import Path, Predictions, require_every_arm, without_interval
from itrshift.scores.doubly_robust import doubly_robust_scores
from itrshift.scores.models import Models
from itrshift.scores.shift import calibrated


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


def held_out_evidence(models: Models, kept: Mask, fluctuate: bool) -> Evidence:
    """The evidence from the contrast model in use.

    Args:
        models: The study and its models.
        kept: The source rows that trimming keeps, (n,). With a target, all of them.
        fluctuate: Whether to take TMLE's step, which leaves nothing for the residuals to correct.
    """
    study, source = models.study, models.study.source
    require_every_arm(source.arm[kept & ~np.isnan(source.y)], source.n_arms)
    fitted, ratio = models.arm_means(), models.density_ratio
    if isinstance(study.target, Rows):
        ratio = calibrated(ratio, models.shift.target_ratio, source, study.target)
    means = fitted.source
    has_all = study.shared == study.schema
    shared = Paired(means if has_all else fitted.given_shared(study.shared_X), fitted.target)
    if fluctuate:
        path = Path.of(source.y)
        shift = _best_shift(path, models, means, source.weight * ratio * kept)
        means = path.moved(means, shift)
        shared = Paired(path.moved(shared.source, shift), path.moved(shared.target, shift))
    return evidence_of(models, ratio, means, shared)


def evidence_of(models: Models, ratio: Floats, means: Floats, shared: Paired) -> Evidence:
    """Evidence from arm means given all features, (n, K), and given the shared ones."""
    source, raw = models.study.source, models.density_ratio
    on_target = models.shift.target_ratio if isinstance(models.study.target, Rows) else raw
    return Evidence(
        source=source,
        target=models.study.target,
        ratio=ratio / np.average(ratio, weights=source.weight),
        scores=doubly_robust_scores(source, means, models.chances),
        means=shared,
        gaps=Gaps(outside_support(models.study, Paired(raw, on_target)), models.chances.unobserved),
    )


def effect_of(evidence: Evidence, arm: int, kept: Mask, plug_in: bool) -> Estimate:
    """One arm against control: the mean of the fitted effects, or that with its correction."""
    member, means = kept.astype(float), evidence.means.target
    among = Paired(member, member if evidence.target is None else np.ones(len(means)))
    if plug_in:
        weight = evidence.target_weight * among.target
        return without_interval(np.average(means[:, arm] - means[:, 0], weights=weight))
    return evidence.mean(evidence.everyone(arm) - evidence.everyone(0), among=among)


def _best_shift(path: Path, models: Models, means: Floats, weight: Floats) -> Floats:
    source, chances = models.study.source, models.chances
    fit = Predictions.of(source, means, chances.propensity)
    if models.study.target is None:
        return fit.shift(path.best_step(fit, fit.clever, weight / chances.response))
    # Target rows have no propensity, so H goes into the weights and each arm moves by a constant.
    return path.best_step(fit, np.eye(source.n_arms)[source.arm], weight * chances.inverse(source))
