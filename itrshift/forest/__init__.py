"""Compiled honest forests, on arrays. Regression and causal forests share one engine."""

from itrshift.forest.causal import CausalFit, causal_forest
from itrshift.forest.regression import RegressionFit, regression_forest

__all__ = ["CausalFit", "RegressionFit", "causal_forest", "regression_forest"]
