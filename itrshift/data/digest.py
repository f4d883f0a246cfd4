"""A fingerprint by which a rule recognises the table that trained it."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from itrshift.core.samples import Floats
from itrshift.data.study import Study


def training_digest(study: Study, columns: Iterable[str]) -> str:
    """One hash of the source's outcomes, who was in control, and some covariates.

    It ignores the order of rows and columns, and no row can be recovered from it.
    """
    source = study.source
    features = [f for name in sorted(columns) for f in study.schema.features_of([name])]
    rows = _hashed(np.abs(source.y)) + (source.arm == 0).astype(np.uint64)
    for feature in features:
        rows = pd.util.hash_array(rows ^ _hashed(source.X[:, feature]))
    return hashlib.sha256(np.sort(rows).astype("<u8").tobytes()).hexdigest()


def _hashed(values: Floats) -> Any:
    """Hashes of the leading 24 bits, since two readers of one file can differ in the last."""
    fraction, exponent = np.frexp(values)
    leading = np.ldexp(np.round(fraction * 2**24), exponent - 24) + 0.0
    return pd.util.hash_array(np.nan_to_num(leading, nan=np.inf))
