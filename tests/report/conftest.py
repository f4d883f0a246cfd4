from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import itrshift as its
from itrshift.learners import TreeRule


def analysed(models, X, y, contrast=None, **design):
    evaluation = its.evaluate(models, X, y, contrast=contrast, n_folds=2, **design)
    rules = {name: model.fit(X, y, **design).rule_ for name, model in models.items()}
    return SimpleNamespace(evaluation=evaluation, rules=rules, X=X, target=design["X_target"])


@pytest.fixture(scope="session")
def plain(make_trial):
    """Three covariates, two arms and one linear rule."""
    trial = make_trial(n=600)
    X = trial.X[["age", "weight", "site"]]
    y = trial.y + (trial.arm == "drug") * (X["weight"] - 75) / 10
    return analysed({"auto": its.ShiftITR(control="placebo")}, X, y.rename("score"), **trial.design)


@pytest.fixture(scope="session")
def awkward():
    """Sixty covariates, three arms, a budget, a tree, and names that are hard to show."""
    rng = np.random.default_rng(0)
    names = [
        "収縮期血圧ベースライン時の三回測定の平均値ミリメートル水銀柱",
        "Возраст пациента на момент включения в исследование, полных лет",
        '$\\bad{$ <b id="x">&</b>',
        "ضغط الدم",
        *(f"A_VERY_LONG_LABORATORY_MEASUREMENT_AT_BASELINE_VISIT_{i}" for i in range(55)),
    ]

    def people(n, shift):
        X = pd.DataFrame(rng.normal(size=(n, 59)) + shift * (np.arange(59) < 4), columns=names)
        return X.assign(地域=rng.choice(["北海道", "$a^^$", "<i>"], n))

    X, code = people(600, 0), rng.integers(3, size=600)
    arms, x = np.array(["usual $^$ care", "_アスピリン", "</svg><p>$_$"]), X[names].to_numpy()
    y = 2 * (code == 1) * (x[:, 0] + x[:, 2]) + 2 * (code == 2) * (x[:, 1] - x[:, 3])
    y = pd.Series(y + rng.normal(size=600), name="</title>$}$ Änderung")
    settings = {"control": arms[0], "budget": 0.5, "contrast": Ridge()}
    models = {
        "linear": its.ShiftITR(**settings),
        "<tree>": its.ShiftITR(learner=TreeRule(depth=4, max_cuts=5), **settings),
    }
    return analysed(
        models, X, y, Ridge(), treatment=arms[code], X_target=people(200, 0.3), propensity="equal"
    )


@pytest.fixture(scope="session")
def unsupported(make_trial):
    """A target far older than anyone in the source."""
    trial = make_trial(n=200, m=100)
    design = trial.design | {"X_target": trial.target.assign(age=trial.target["age"] + 70)}
    return its.evaluate(
        {"old": lambda X: X["age"].gt(60).map({True: "drug", False: "placebo"})},
        trial.X,
        trial.y,
        control="placebo",
        n_folds=2,
        **design,
    )
