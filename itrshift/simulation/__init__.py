"""Designs whose truth is known, and a resumable runner for replicates."""

from itrshift.core.lazy import lazy_names

_MODULE_OF = {
    "Design": "design",
    "Draw": "design",
    "MEAN_SHIFTS": "published",
    "MIXTURES": "published",
    "SUITE": "suite",
    "Simulation": "contest",
    "Truth": "truth",
    "design_a": "published",
    "design_b": "published",
    "design_c": "published",
    "design_d": "published",
    "linear_policy": "truth",
    "load_replicates": "runner",
    "named_design": "named",
    "run_replicates": "runner",
    "simulate": "contest",
}
__all__ = list(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
