"""Folds for cross-fitting and cross-validation."""

import numpy as np
import pandas as pd

from itrshift.core.samples import Ints


def assign_folds(
    n_rows: int,
    n_folds: int,
    rng: np.random.Generator,
    *,
    groups: Ints | None = None,
    balance: Ints | None = None,
) -> Ints:
    """Give each row a fold, 0..n_folds-1. Folds are empty only if there are too few units.

    Args:
        n_rows: The number of rows.
        n_folds: The number of folds.
        rng: The source of randomness.
        groups: Clusters, each of which stays whole.
        balance: Classes, such as arms, to spread evenly. A cluster counts as its first row's.
    """
    unit_of_row: Ints = np.arange(n_rows)
    first_rows = unit_of_row
    if groups is not None:
        unit_of_row = by_first_appearance(groups)
        first_rows = np.unique(unit_of_row, return_index=True)[1]
    order = rng.permutation(len(first_rows))
    if balance is not None:
        classes = by_first_appearance(balance)[first_rows]
        order = order[np.argsort(classes[order], kind="stable")]
    fold_of_unit = np.empty(len(order), dtype=np.intp)
    fold_of_unit[order] = np.arange(len(order)) % n_folds
    return fold_of_unit[unit_of_row]


def by_first_appearance(codes: Ints) -> Ints:
    """Recode to 0, 1, ... in order of appearance, so that the names given make no difference."""
    return pd.factorize(codes)[0]
