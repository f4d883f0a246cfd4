"""How much each row counts when a rule is learned."""

from itrshift.core.lazy import lazy_names

_MODULE_OF = {
    "ClassifierRatio": "classifier",
    "PooledWeighting": "pooled",
    "Retargeting": "retargeting",
    "ULSIF": "ulsif",
    "Unweighted": "adapters",
    "Weights": "protocol",
}

__all__ = list(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
