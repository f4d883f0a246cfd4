"""A simulated blood-pressure trial and an older clinic, for which the best rule differs.

The new drug helps most in late middle age and at high pressure, and harms people whose kidneys are
weak. Across the younger trial its benefit rises with age; across the clinic it falls.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from itrshift.core.samples import Floats
from itrshift.core.seeds import generator

COVARIATES = ["age", "sex", "sbp_mmhg", "egfr", "bmi", "diabetes"]
CONTROL, TREATED = "standard", "intensive"
OUTCOME = "sbp_fall_mmhg"


@dataclass(frozen=True, eq=False)
class Demo:
    """The two tables, and a large fresh sample of the clinic on which to measure the truth."""

    trial: pd.DataFrame
    clinic: pd.DataFrame
    population: pd.DataFrame

    def true_gain(self, recommended: object) -> float:
        """The clinic's mean gain over standard care, given an arm for each of ``population``."""
        return float(np.mean(true_effect(self.population) * (recommended == TREATED)))


def true_effect(people: pd.DataFrame) -> Floats:
    """The extra fall in systolic pressure, in mmHg, that the intensive arm brings."""
    by_age = 6.5 - 0.034 * (people["age"].clip(36, 82) - 58) ** 2
    by_kidneys = -0.2 * np.maximum(60 - people["egfr"], 0)
    return np.asarray(by_age + by_kidneys + 0.1 * (people["sbp_mmhg"] - 155))


def make_demo(seed: int = 0, n_trial: int = 2400, n_clinic: int = 800) -> Demo:
    """Draw the trial and the clinic."""
    rng = generator(seed, "demo")
    trial = _people(rng, n_trial, age=(53, 12), women=0.38, prefix="T")
    treated = rng.random(n_trial) < 0.5
    usual_fall = 9 + 0.3 * (trial["sbp_mmhg"] - 155) - 0.2 * (trial["bmi"] - 28)
    trial["arm"] = np.where(treated, TREATED, CONTROL)
    trial[OUTCOME] = (usual_fall + treated * true_effect(trial) + rng.normal(0, 7, n_trial)).round()
    clinic, population = (
        _people(rng, size, age=(68, 8), women=0.55, prefix="C") for size in (n_clinic, 100_000)
    )
    return Demo(trial, clinic, population)


def _people(
    rng: np.random.Generator, size: int, age: tuple[float, float], women: float, prefix: str
) -> pd.DataFrame:
    years = rng.normal(*age, size).clip(21, 90).round()
    return pd.DataFrame(
        {
            "patient": [f"{prefix}{number:04d}" for number in range(1, size + 1)],
            "age": years.astype(int),
            "sex": np.where(rng.random(size) < women, "female", "male"),
            "sbp_mmhg": rng.normal(140 + 0.25 * years, 13).round().astype(int),
            "egfr": rng.normal(118 - 0.7 * years, 15).clip(15).round().astype(int),
            "bmi": rng.lognormal(np.log(28), 0.15, size).round(1),
            "diabetes": np.where(rng.random(size) < years / 280, "yes", "no"),
        }
    )
