"""Compiled honest forests, on arrays. Regression and causal forests share one engine."""

from itrshift.forest.regression import RegressionFit, regression_forest

__all__ = ["RegressionFit", "regression_forest"]
