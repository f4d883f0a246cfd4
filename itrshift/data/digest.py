"""A fingerprint by which a rule recognises the table that trained it."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from itrshift.data.study import Study


def training_digest(study: Study, columns: Iterable[str]) -> str:
    """One hash of the source's outcomes, who was in control, and some covariates.

    It ignores the order of rows and columns, and no row can be recovered from it.
    """
    source = study.source
    features = [f for name in sorted(columns) for f in study.schema.features_of([name])]
    rows = pd.util.hash_array(np.abs(source.y)) + (source.arm == 0).astype(np.uint64)
    for feature in features:
        rows = pd.util.hash_array(rows ^ pd.util.hash_array(source.X[:, feature] + 0.0))
    return hashlib.sha256(np.sort(rows).astype("<u8").tobytes()).hexdigest()
