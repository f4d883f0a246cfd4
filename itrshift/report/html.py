"""The templates, and the fragments that a notebook shows. Nothing here loads matplotlib."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from itrshift.evaluation.result import Evaluation
from itrshift.report import tables
from itrshift.rules.forms import Points, only_arm
from itrshift.rules.rule import Rule
from itrshift.rules.text import condition


def notebook_html(evaluation: Evaluation) -> str:
    """The verdicts and the table of gains, as a fragment of HTML."""
    return filled("notebook.html", evaluation=evaluation, rule=None)


def rule_html(rule: Rule) -> str:
    """A rule's points table or drawn tree, as a fragment of HTML."""
    return filled("notebook.html", evaluation=None, rule=rule)


def filled(template: str, **values: Any) -> str:
    """Fill a template. Every value is escaped, unless it is ``Markup``."""
    return _environment().get_template(template).render(values).strip()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("itrshift.report"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.globals.update(tables=tables, condition=condition, only_arm=only_arm)
    environment.filters.update(percent=tables.percent, arm=tables.arm_label, whole="{:,.0f}".format)
    environment.tests.update(points=lambda form: isinstance(form, Points))
    return environment
