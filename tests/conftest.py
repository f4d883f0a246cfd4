from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def make_trial():
    """Draws a trial whose effect is ``2 * (age - 60) / 10``, and an older target."""

    def people(rng, size, mean_age):
        return pd.DataFrame(
            {
                "age": rng.normal(mean_age, 10, size),
                "weight": rng.normal(75, 12, size),
                "site": rng.choice(["north", "south", "west"], size),
                "smoker": rng.random(size) < 0.3,
            }
        )

    def make(seed=0, n=400, m=200, noise=1.0):
        rng = np.random.default_rng(seed)
        X, target = people(rng, n, 58), people(rng, m, 63)
        treated = rng.random(n) < 0.5
        y = 0.05 * X["weight"] + treated * (X["age"] - 60) / 5 + rng.normal(0, noise, n)
        arm = pd.Series(np.where(treated, "drug", "placebo"), name="arm")
        return SimpleNamespace(
            X=X,
            y=y.rename("score"),
            arm=arm,
            target=target,
            design={"treatment": arm, "X_target": target, "propensity": 0.5},
        )

    return make
