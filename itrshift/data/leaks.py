"""Input that gives the answer away, and so would make any rule look good."""

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError
from itrshift.core.samples import Trial
from itrshift.data.schema import Schema


def refuse_copies(trial: Trial, schema: Schema) -> None:
    """A whole export passed as X holds the arm and the outcome, and then nothing is estimable."""
    recorded = np.flatnonzero(~np.isnan(trial.y))
    same = (trial.X[recorded[:100]] == trial.y[recorded[:100], None]).all(axis=0)
    same[same] = (trial.X[:, same][recorded] == trial.y[recorded, None]).all(axis=0)
    firsts = trial.X[[np.argmax(trial.arm == code) for code in range(trial.n_arms)]]
    fixed = (np.ptp(firsts, axis=0) > 0) & (trial.X[:100] == firsts[trial.arm[:100]]).all(axis=0)
    fixed[fixed] = (trial.X[:, fixed] == firsts[:, fixed][trial.arm]).all(axis=0)
    for fault, features in (("is the outcome itself", same), ("is fixed by the arm", fixed)):
        if features.any():
            name = schema.names[schema.covariate_of[int(features.argmax())]]
            raise InputError(
                f"Covariate {name!r} {fault}. Covariates must be known before treatment: "
                "leave it out."
            )


def refuse_shared_rows(source: Trial, features: list[int], target: Trial) -> None:
    """People in both trials would train the rule that their own outcomes then judge."""
    own, others = (
        pd.util.hash_pandas_object(pd.DataFrame(np.column_stack(parts)), index=False)
        for parts in (
            (source.X[:, features], source.y, source.arm),
            (target.X, target.y, target.arm),
        )
    )
    # Where source rows repeat one another, a match is no sign of the same person.
    if own.duplicated().mean() < 0.02 and others.isin(own).mean() > 0.2:
        raise InputError(
            f"{others.isin(own).sum():,} rows of the target's trial are in the source too. Take "
            "them out of the source (--where), or give only the target's covariates."
        )
