"""A fitted rule, in the user's columns, units and labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from itrshift.core.errors import InputError, listing
from itrshift.core.output import PathLike, whole_file
from itrshift.core.protocols import Policy
from itrshift.core.samples import Floats, Ints, effects
from itrshift.data.labels import Label, plain
from itrshift.data.schema import Schema
from itrshift.data.tables import find_column, without_codes
from itrshift.rules import sql, storage, text
from itrshift.rules.forms import (
    Form,
    Points,
    Question,
    columns_of,
    form_of,
    only_arm,
    policy_of,
    scores_of,
)
from itrshift.rules.policies import Leaf, LinearPolicy, Split


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """Plain data that gives each row an arm, without the models that made it.

    The arm with the highest score is chosen, and ties go to the first. Two rules are equal when
    they would save the same file.

    Attributes:
        policy: The rule on ``schema``'s features. One that is neither linear nor a tree can
            predict, but cannot be saved or exported.
        schema: The covariates. A loaded rule keeps only those that it uses.
        arms: The arms' labels, control first.
        outcome: The outcome's name.
        larger_is_better: The outcome's direction.
        cost: Each arm's cost, in the outcome's units. By default 0.
        budget: The largest share of the target that was allowed an arm other than control.
        missing_codes: For each column, the values that stand for a missing one, such as 999.
        training_digest: A fingerprint of the training table, so that evaluation can refuse it.
        method: The name of the method that learned it.
        form: The policy by column and level: ``Points``, or a tree of ``Question`` and ``Leaf``.
    """

    policy: Policy
    schema: Schema
    arms: tuple[Label, ...]
    _: KW_ONLY
    outcome: str | None = None
    larger_is_better: bool = True
    cost: tuple[float, ...] = ()
    budget: float | None = None
    missing_codes: Mapping[str, Sequence[Label]] = field(default_factory=dict)
    training_digest: str | None = None
    method: str | None = None
    form: Form | None = field(init=False)
    _used: Schema = field(init=False)

    def __post_init__(self) -> None:
        # Text keeps its spaces here: predictions must equal the user's own labels.
        arms = tuple(str(arm) if isinstance(arm, str) else plain(arm) for arm in self.arms)
        if len(arms) < 2 or len(set(arms)) < len(arms):
            raise InputError(f"A rule needs two or more different arms, not {listing(arms)}.")
        cost = tuple(float(each) for each in self.cost) or (0.0,) * len(arms)
        if len(cost) != len(arms):
            raise InputError(f"A rule with {len(arms)} arms needs as many costs, not {len(cost)}.")
        form, used = None, self.schema
        if isinstance(self.policy, LinearPolicy | Split | Leaf):
            form = form_of(self.policy, self.schema, len(arms))
            used = self.schema.select(columns_of(form))
        settled = {
            "arms": arms,
            "cost": cost,
            "larger_is_better": bool(self.larger_is_better),
            "budget": None if self.budget is None else float(self.budget),
            "missing_codes": {k: tuple(map(plain, v)) for k, v in self.missing_codes.items()},
            "form": form,
            "_used": Schema(used.covariates, self.schema.positions or self.schema.names),
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a table must have."""
        return self._used.names

    @property
    def constant_arm(self) -> Label | None:
        """The arm that everyone gets, if the rule has no other to give."""
        code = None
        if isinstance(self.form, Question | Leaf):
            code = only_arm(self.form)
        elif isinstance(self.form, Points) and not self.form.terms:
            code = int(np.argmax(self.form.intercept))
        return None if code is None else self.arms[code]

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's arm, as one of the user's labels, (n,).

        Args:
            X: A table. Columns match by name, and others are ignored. An array without names
                needs all the columns that the rule was fitted on, in that order.
        """
        kinds = {type(arm) for arm in self.arms}
        labels = np.array(self.arms, dtype=object if len(kinds) > 1 or str in kinds else None)
        return labels[self.scores(X).argmax(axis=1)]

    def decision_function(self, X: Any) -> Floats:
        """With two arms, a score that is above 0 where control loses, (n,). Otherwise (n, K)."""
        scores = self.scores(X)
        return effects(scores) if len(self.arms) == 2 else scores

    def scores(self, X: Any) -> Floats:
        """Each arm's score, (n, K)."""
        frame = self._used.frame(X, "X")
        values = {}
        for covariate in self._used.covariates:
            column = find_column(frame, covariate.name, "X")
            codes = self.missing_codes.get(covariate.name, ())
            values[covariate.name] = covariate.read(without_codes(column, codes), "X")
        if self.form is None:
            return self.policy.scores(self._used.spread(values.values(), len(frame)))
        with np.errstate(over="ignore", invalid="ignore"):
            scores = scores_of(self.form, self._used, values, len(frame))
        if (overflowed := ~np.isfinite(scores).all(axis=1)).any():
            row = frame.index[overflowed.argmax()]
            raise InputError(f"Row {row} has a value too large to score. Correct it.")
        return scores

    def choose(self, features: Floats) -> Ints:
        """Arm codes, (n,), for rows that ``schema`` has already encoded, (n, p)."""
        policy = self.policy if self.form is None else policy_of(self.form, self.schema)
        return policy.scores(features).argmax(axis=1)

    def to_json(self) -> str:
        """The text of the file that ``save`` writes."""
        about = {name: getattr(self, name) for name in storage.DESCRIPTIONS}
        return storage.dumps(self._plain_form(), self._used, self.arms, self.missing_codes, about)

    def save(self, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
        """Write the rule as JSON, whole or not at all, and never over one of ``inputs``."""
        with whole_file(path, inputs=inputs) as draft:
            draft.write_text(self.to_json(), encoding="utf-8")

    def to_sql(self, table: str = "patients") -> str:
        """A query, for DuckDB or SQLite, that gives a table's rows with ``recommended`` added.

        Args:
            table: The table's name, or ``schema.table``.
        """
        return sql.query(self._plain_form(), self._used, self.arms, self.missing_codes, table)

    def __str__(self) -> str:
        if self.form is None:
            return f"Choose among {listing(self.arms)} by {type(self.policy).__name__}."
        if self.constant_arm is not None:
            return f"Give everyone {text.arm_name(self.constant_arm)}."
        return text.describe(self.form, self._used, self.arms, self.missing_codes)

    def __repr__(self) -> str:
        return f"<Rule: {self}>"

    def _repr_html_(self) -> str:
        # By name, because the report is a layer above this one.
        return str(import_module("itrshift.report").rule_html(self))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rule):
            return NotImplemented
        if self.form is None or other.form is None:
            return self is other
        return self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash((self.arms, self.columns))

    def _plain_form(self) -> Form:
        if self.form is None:
            raise InputError(
                f"A rule made by {type(self.policy).__name__} cannot be saved or exported. Have "
                "the learner return a LinearPolicy or a Split, or pickle the model."
            )
        return self.form


def load_rule(path: PathLike) -> Rule:
    """Read a rule that ``Rule.save`` or ``itrshift fit`` wrote. Nothing in the file is run."""
    with storage.reading(path) as fields:
        return Rule(**fields)
