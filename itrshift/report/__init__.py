"""Results as a page to hand to a colleague, as notebook output, and as single plots."""

from itrshift.core.lazy import lazy_names

_MODULE_OF = {
    "render_report": "page",
    "notebook_html": "html",
    "rule_html": "html",
    "plot_gains": "plots.gains",
    "plot_budget_curve": "plots.gains",
    "plot_sensitivity": "plots.gains",
    "plot_effects": "plots.effects",
    "plot_calibration": "plots.effects",
    "plot_drivers": "plots.effects",
    "plot_balance": "plots.trust",
    "plot_overlap": "plots.trust",
    "plot_propensity": "plots.trust",
    "plot_weights": "plots.trust",
}

__all__ = list(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
