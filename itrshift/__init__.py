"""Treatment rules learned in one population, for another."""

from itrshift.core.lazy import lazy_names

__version__ = "0.1.0"

_MODULE_OF = {
    "Estimate": "core.estimate",
    "Evaluation": "evaluation.result",
    "InputError": "core.errors",
    "Rule": "rules.rule",
    "ShiftITR": "estimator",
    "Target": "data.target",
    "TargetSummary": "data.summary",
    "average_effect": "api.average",
    "evaluate": "api.comparison",
    "load_rule": "rules.rule",
    "preset": "presets",
    "read_table": "data.files",
    "show_progress": "core.progress",
    "simulate": "simulation.contest",
    "contrast": "contrast",
    "learners": "learners",
    "report": "report",
    "simulation": "simulation",
    "weighting": "weighting",
}

__all__ = list(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
