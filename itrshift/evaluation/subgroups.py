"""Who benefits: the target's effect within groups of people."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError
from itrshift.core.estimate import Estimate, effective_size
from itrshift.core.samples import Floats, Rows
from itrshift.data.labels import label_key
from itrshift.data.study import Origin, Study
from itrshift.data.tables import as_column, factorize, find_column
from itrshift.evaluation.decisions import Decisions
from itrshift.evaluation.evidence import Evidence, Paired, Using
from itrshift.evaluation.overlap import LEAST_EFFECTIVE_SIZE
from itrshift.scores.probability import fit_probability

MAX_GROUPS = 200
_MOST_DISTINCT_NUMBERS = 10
_MISSING = "(missing)"


def effect_table(
    study: Study, evidence: Evidence, groups: dict[Any, Paired], using: Using
) -> pd.DataFrame:
    """Each arm's gain over control within each group of the target, before cost.

    A group with too few source rows behind it is marked as not ``supported``; one with none at
    all is left without an estimate.
    """
    table = []
    for label, member in groups.items():
        weight, behind = (
            evidence.target_weight * member.target,
            evidence.source_weight * member.source,
        )
        if not weight.any():
            continue
        size = effective_size(behind)
        for code, arm in enumerate(study.arms[1:], start=1):
            effect = Estimate(*[np.nan] * 4)
            if size > 0:
                switch = evidence.everyone(code) - evidence.everyone(0)
                effect = evidence.mean(switch, among=member, using=using)
            fitted = evidence.means.target[:, code] - evidence.means.target[:, 0]
            table.append(
                {
                    "group": label,
                    "arm": arm,
                    "share": weight.sum() / evidence.target_weight.sum(),
                    "fitted": np.average(fitted, weights=weight),
                    **effect.named("gain"),
                    "effective_sample_size": size,
                    "supported": size >= LEAST_EFFECTIVE_SIZE,
                }
            )
    return pd.DataFrame(table)


def by_score(decisions: Decisions, n_groups: int) -> dict[Any, Paired]:
    """Equal shares of the target, numbered from the lowest score to the highest."""
    if not 1 <= n_groups <= MAX_GROUPS:
        raise InputError(f"n_groups is {n_groups}. Give a number from 1 to {MAX_GROUPS}.")
    sides = (decisions.source, decisions.target)
    top = [Paired(*(s.within(k / n_groups) for s in sides)) for k in range(n_groups + 1)]
    return {g: top[n_groups - g + 1] - top[n_groups - g] for g in range(1, n_groups + 1)}


def by_column(study: Study, grouping: str | Callable[[Any], Any], seed: int) -> dict[Any, Paired]:
    """Groups from a column or a function of the table. Many-valued numbers are cut at quartiles."""
    target = _values(study, study.target_origin or study.source_origin, grouping)
    source_names = map(label_key, study.schema.frame(study.source_origin.table).columns)
    in_source = callable(grouping) or label_key(grouping) in source_names
    source = _values(study, study.source_origin, grouping) if in_source else target.iloc[:0]
    both = pd.concat([source, target], ignore_index=True)
    if pd.api.types.is_numeric_dtype(target) and both.nunique() > _MOST_DISTINCT_NUMBERS:
        cuts = np.unique(np.nanquantile(target.astype(float), [0.25, 0.5, 0.75], method="lower"))
        names = [f"up to {cuts[0]:g}", *(f"over {cut:g}" for cut in cuts)]
        names[1:-1] = [f"{name} to {cut:g}" for name, cut in zip(names[1:], cuts[1:], strict=False)]
        codes = np.where(both.isna(), -1, np.searchsorted(cuts, both.astype(float)))
        labelled = list(enumerate(names))
    else:
        codes, names = factorize(both)
        labelled = sorted(enumerate(names), key=lambda pair: (isinstance(pair[1], str), pair[1]))
    if len(names) > MAX_GROUPS:
        raise InputError(f"The grouping has {len(names)} groups, and the limit is {MAX_GROUPS}.")
    groups = {}
    for code, label in [*labelled, (-1, _MISSING)]:
        on_source, on_target = np.split((codes == code).astype(float), [len(source)])
        groups[label] = Paired(
            on_source if in_source else _resemblance(study, on_target, seed), on_target
        )
    return groups


def _values(study: Study, origin: Origin, grouping: Any) -> pd.Series:
    if callable(grouping):
        column = as_column(
            grouping(origin.table), "The grouping", origin.table, origin.counts.given
        )
    else:
        column = find_column(study.schema.frame(origin.table), grouping, "The target")
    return column.iloc[origin.rows]


def _resemblance(study: Study, member: Floats, seed: int) -> Floats:
    """For a grouping that only the target records: P(group | x) at the source rows."""
    target = study.target
    assert isinstance(target, Rows)
    model = fit_probability(target.X, member > 0, weight=target.weight, seed=seed)
    return model.predict(study.shared_X)
