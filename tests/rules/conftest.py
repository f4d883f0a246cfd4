"""Random rules with awkward names, and tables to try them on."""

import numpy as np
import pandas as pd
import pytest

from itrshift.data.schema import Covariate, Schema
from itrshift.rules import Rule
from itrshift.rules.policies import Leaf, LinearPolicy, Split

SCHEMA = Schema(
    (
        Covariate("age"),
        Covariate('weight "kg"; DROP TABLE patients; --'),
        Covariate("select", ("Male",), ("Female",), (("1", "Male"), ("2", "Female"))),
        Covariate("città", ("O'Neill's", "São Paulo", "Straße", "Москва"), ("rare one", "İzmir")),
        Covariate("stage", ("1", "2", "4a")),
    )
)
ARMS = [
    ("placebo", "'); DROP TABLE patients; --"),
    (0, 1),
    (False, True),
    (-1, 0.5, 2.5),
    ("usual care", "=A1", "größer", "%"),
]


def _tree(rng, n_arms, depth):
    if depth == 0:
        return Leaf((0.0, *rng.integers(-1, 3, n_arms - 1).astype(float)))
    covariate = SCHEMA.covariates[rng.integers(len(SCHEMA.covariates))]
    own = SCHEMA.features_of([covariate.name])
    features = rng.choice(own, rng.integers(len(own)) + 1, replace=False)
    usual = 0.5 if covariate.is_category else round(rng.normal(), 1)
    threshold = rng.choice([usual, np.inf, -np.inf], p=[0.8, 0.15, 0.05])
    branches = (_tree(rng, n_arms, depth - 1) for _ in range(2))
    return Split(tuple(features.tolist()), threshold, bool(rng.integers(2)), *branches)


@pytest.fixture(scope="session")
def random_rule():
    def make(seed):
        rng = np.random.default_rng(seed)
        arms, width = ARMS[seed % len(ARMS)], len(SCHEMA.covariate_of)
        if seed % 2:
            policy = _tree(rng, len(arms), depth=4)
        else:
            numbers = rng.normal(size=(2 * width + 1, len(arms))) * (np.arange(len(arms)) > 0)
            # Whole numbers make exact ties common.
            numbers = numbers.round() if seed % 4 else numbers
            policy = LinearPolicy(numbers[0], numbers[1 : width + 1], numbers[width + 1 :])
        return Rule(policy, SCHEMA, arms, missing_codes={"age": ["999", "U"], "stage": [9]})

    return make


@pytest.fixture(scope="session")
def patients():
    rng, n_rows = np.random.default_rng(0), 600

    def draw(*values):
        return pd.Series(rng.choice(np.array(values, dtype=object), n_rows))

    tenths = np.arange(-20, 21) / 10
    cities = ["São Paulo", "SÃO PAULO", "são  paulo", "Sa\u0303o\u00a0Paulo", "STRASSE", "straße"]
    cities += ["москва".upper(), "москва ", "o'neill's", "Rare One", "İzmir", "Nowhere", "", None]
    columns = [
        draw(*tenths, 999, 999, np.nan, np.nan).astype(float),
        draw(*tenths, np.nan, np.nan).astype(float),
        draw("Male", " male", "FEMALE\t", "1", "2.0", "3", "NA", None),
        draw(*cities),
        draw("1", "1.0", "2", "4A", "9", "5", None),
    ]
    return pd.DataFrame(dict(zip(SCHEMA.names, columns, strict=True)))
