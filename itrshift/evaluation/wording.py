"""A study's facts and assumptions, in words."""

import pandas as pd

from itrshift.core.samples import Moments, Trial
from itrshift.data.intake import Counts
from itrshift.data.labels import Label
from itrshift.data.study import Study
from itrshift.evaluation.evidence import Using
from itrshift.evaluation.overlap import Overlap
from itrshift.evaluation.verdict import rounded_like
from itrshift.rules.text import arm_name


def describe_baseline(arm: Label, share: float) -> str:
    """A choice that needs no rule."""
    if share == 1:
        return f"giving everyone {arm_name(arm)}"
    return f"giving {arm_name(arm)} to a random {100 * share:g}%"


def describe_measure(study: Study) -> str:
    """What a gain is measured in."""
    name = "outcome" if study.outcome == "the outcome" else study.outcome
    details = [] if study.horizon is None else [f"up to {study.horizon:g}"]
    details += ["lower is better"] * (study.sign < 0) + ["net of cost"] * any(study.cost)
    where = "" if study.target is None else " in the target"
    return f"mean {name}{where}" + (f" ({', '.join(details)})" if details else "")


def caveats(study: Study, overlap: Overlap, using: Using) -> list[str]:
    """What must be said in the verdict's own sentence."""
    said = []
    if overlap.is_poor and using != "trial":
        said.append(
            f"overlap is poor, leaving an effective {overlap.effective_size:,.0f} of the "
            f"{overlap.n_source:,} source rows"
        )
    if _is_observational(study, using):
        said.append("this assumes no hidden confounding")
    if isinstance(study.target, Moments):
        said.append("this assumes that the target differs only in the summaries matched")
    return said


def assumptions(study: Study, using: Using) -> list[str]:
    """Everything that the estimates take on trust."""
    said = ["The covariates were measured before treatment."]
    if _is_observational(study, using):
        said.append(
            "There is no hidden confounding: the propensity was estimated from the covariates."
        )
    else:
        said.append("Arms were assigned at random, with known probabilities.")
    if study.target is not None and using != "trial":
        said.append("People with the same covariates have the same effect in source and target.")
        said.append("For mean outcomes, but not for gains, they also have the same baseline risk.")
    if isinstance(study.target, Moments):
        matched = ", ".join(dict.fromkeys(study.target.covariates))
        said.append(
            f"The target differs from the source only in the summaries given of: {matched}."
        )
    if study.shared != study.schema:
        lacking = ", ".join(name for name in study.schema.names if name not in study.shared.names)
        said.append(f"Given the other covariates, the two populations are alike in: {lacking}.")
    if study.source_origin.counts.no_outcome:
        said.append("Outcomes are missing at random, given the covariates and the arm.")
    if study.horizon is not None:
        said.append("Censoring is unrelated to the event, given the covariates and the arm.")
    return said


def describe_rows(study: Study) -> list[str]:
    """What became of each table's rows."""
    said = [_describe_counts("Source", study.source_origin.counts)]
    if study.target_origin is not None:
        said.append(_describe_counts("Target", study.target_origin.counts))
    elif isinstance(study.target, Moments):
        said.append(
            f"Target: summaries of {study.target.size:,} people. "
            "The shift is assumed to lie in the features that they match."
        )
    return said


def gain_table(frame: pd.DataFrame) -> str:
    """``Evaluation.to_frame`` as aligned text."""
    se = frame["gain_se"].max()

    def shown(column: str) -> pd.Series:
        return frame[column].map(lambda value: rounded_like(value, se))

    columns = {
        "mean outcome": shown("mean_outcome"),
        "gain": shown("gain"),
        "95% interval": shown("gain_low") + " to " + shown("gain_high"),
        "treated": frame["share_treated"].map("{:.0%}".format),
    }
    return str(pd.DataFrame(columns).rename_axis(None).to_string(col_space=9))


def _describe_counts(sample: str, counts: Counts) -> str:
    parts = [f"{sample}: {counts.used:,} of {counts.given:,} rows used"]
    if counts.no_arm:
        parts.append(f"{counts.no_arm:,} rows without an arm left out")
    if counts.no_weight:
        parts.append(f"{counts.no_weight:,} of weight 0 left out")
    if counts.incomplete_strata:
        names = ", ".join(counts.incomplete_strata)
        parts.append(
            f"{counts.in_incomplete_strata:,} left out in strata that lack an arm ({names})"
        )
    if counts.no_outcome:
        parts.append(f"{counts.no_outcome:,} have no outcome, which the estimates correct for")
    return "; ".join(parts) + "."


def _is_observational(study: Study, using: Using) -> bool:
    used = [study.source] * (using != "trial") + [study.target] * (using != "source")
    return any(isinstance(sample, Trial) and sample.propensity is None for sample in used)
