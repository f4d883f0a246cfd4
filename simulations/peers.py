"""What a Python user would assemble today: EconML, densratio and scikit-learn.

Each function takes one replicate's data and a seed, and returns a rule. Parts keep their
libraries' defaults, except that a trial's propensity is not modelled and covariates are
standardised wherever a distance or a penalty depends on their units.
"""

import warnings

import numpy as np
from densratio import densratio
from econml.dml import CausalForestDML
from econml.policy import DRPolicyTree
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from itrshift.simulation import linear_policy

# densratio's tuning takes time and memory quadratic in the smaller sample.
MOST_TARGET_ROWS = 2000

# EconML's model selection uses options that scikit-learn is retiring, and says so at every fit.
warnings.filterwarnings("ignore", category=FutureWarning, module="sklearn")


def pipeline(draw, seed, trees=2000, n_jobs=-1):
    """A causal forest's effects, times a density ratio, as the weights of a linear classifier."""
    forest = CausalForestDML(
        model_t=_propensity_model(draw),
        discrete_treatment=True,
        n_estimators=trees,
        random_state=seed,
        n_jobs=n_jobs,
    )
    effect = forest.fit(draw.y, draw.treatment, X=draw.X).effect(draw.X)
    weight = _density_ratio(draw, seed) * np.abs(effect)
    benefits = effect > 0
    if len(np.unique(benefits)) == 1:
        return linear_policy(np.r_[effect[0], np.zeros(draw.X.shape[1])])
    scaler = StandardScaler().fit(draw.X)
    classifier = LogisticRegression(max_iter=1000)
    classifier.fit(scaler.transform(draw.X), benefits, sample_weight=weight / weight.mean())
    slope = classifier.coef_[0] / scaler.scale_
    return linear_policy(np.r_[classifier.intercept_[0] - slope @ scaler.mean_, slope])


def policy_tree(draw, seed, depth=2):
    """EconML's doubly robust tree as it comes, which does not look at the target."""
    tree = DRPolicyTree(
        model_propensity=_propensity_model(draw), max_depth=depth, random_state=seed
    )
    return tree.fit(draw.y, draw.treatment, X=draw.X)


def _propensity_model(draw):
    constant = draw.propensity is not None and np.ptp(draw.propensity) == 0
    return DummyClassifier() if constant else "auto"


def _density_ratio(draw, seed):
    scaler = StandardScaler().fit(draw.X)
    source = scaler.transform(draw.X)
    np.random.seed(seed)  # noqa: NPY002  (densratio draws its centres from the global state)
    fitted = densratio(scaler.transform(draw.X_target[:MOST_TARGET_ROWS]), source, verbose=False)
    ratio = fitted.compute_density_ratio(source)
    return ratio / ratio.mean()
