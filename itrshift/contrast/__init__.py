"""Models of the outcome under each arm, and so of the treatment effect."""

from itrshift.core.lazy import lazy_names

_MODULE_OF = {
    "CausalForest": "causal_forest",
    "Dragonnet": "dragonnet",
    "StackedContrast": "stack",
}

__all__ = list(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
