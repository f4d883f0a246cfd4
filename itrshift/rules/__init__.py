"""Fitted rules: apply, print, save and export them."""

from itrshift.core.lazy import lazy_names

__getattr__ = lazy_names(__name__, {"Rule": "rule", "load_rule": "rule"})
