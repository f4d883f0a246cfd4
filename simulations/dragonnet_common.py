"""What the Dragonnet studies share."""

from functools import cache

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError
from itrshift.core.samples import Trial

METHODS = {
    "Dragonnet + t-reg": {"architecture": "dragonnet", "targeted": True},
    "Dragonnet": {"architecture": "dragonnet", "targeted": False},
    "TARNET + t-reg": {"architecture": "tarnet", "targeted": True},
    "TARNET": {"architecture": "tarnet", "targeted": False},
    "NEDnet": {"architecture": "nednet", "targeted": False},
}


def as_trial(X, y, arm):
    return Trial(X=X, y=y, arm=arm, n_arms=2, weight=np.ones(len(y)))


def mean_and_se(values):
    return f"{values.mean():.3f} ± {values.sem():.3f}"


def estimate_or_nan(model, estimator, trim=None):
    """An average effect, or NaN where trimming leaves an arm empty."""
    try:
        return model.average_effects(estimator, trim)[0].value
    except InputError:
        return np.nan


def acic_sets(folder):
    return sorted((folder / "scaling").glob("*.csv.gz"))


@cache
def acic_covariates(folder):
    return pd.read_csv(folder / "x.csv.gz", index_col="sample_id")


def load_acic(path):
    """One ACIC 2018 set, and its true average effect."""
    table = pd.read_csv(path)
    X = acic_covariates(path.parents[1]).loc[table.sample_id].to_numpy(dtype=float)
    return as_trial(X, table.y.to_numpy(), table.z.to_numpy()), (table.y1 - table.y0).mean()
