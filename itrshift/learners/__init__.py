"""Searches for the rule with the highest weighted reward."""

from itrshift.core.lazy import lazy_names

_MODULE_OF = {
    "LinearRule": "linear",
    "RampLearner": "ramp",
    "RobustLearner": "robust",
    "SingleIndexLearner": "single_index",
    "TreeRule": "tree",
}

__all__ = list(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
