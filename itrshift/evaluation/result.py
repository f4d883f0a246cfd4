"""The result of an evaluation, from which every estimate is read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError, suggestion
from itrshift.core.estimate import Estimate, effective_size
from itrshift.core.parallel import threads
from itrshift.core.samples import Moments, Trial
from itrshift.data.study import Study
from itrshift.evaluation import bounds, scenarios, subgroups, wording
from itrshift.evaluation.budget_curve import budget_curve
from itrshift.evaluation.decisions import Decisions
from itrshift.evaluation.drivers import Predictors, driver_table
from itrshift.evaluation.evidence import Evidence, Paired, Using
from itrshift.evaluation.overlap import Overlap, balance_table
from itrshift.evaluation.verdict import Verdict, judge

UNRESTRICTED = "unrestricted"
_OVERSPEND_Z = 2


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Candidates and baselines, valued in the target on the same folds.

    A *gain* is the improvement in the target's mean outcome over control for all, in the
    outcome's units, net of cost, and positive when better. A method that takes an optional
    ``candidate`` uses the first by default.

    Attributes:
        study: The encoded input.
        evidence: The cross-fitted terms behind every estimate.
        decisions: Each candidate's decisions, fold rules and stability.
        overlap: Effective sample size, support and other diagnostics.
        trial_overlap: The same for the target's own trial, if it has one.
        predictors: One fold's models.
        using: Whose outcomes the estimates use: "source", "trial" (the target's) or "pooled".
        n_folds: The number of folds.
        seed: The seed.
    """

    study: Study
    evidence: Evidence
    decisions: dict[str, Decisions]
    overlap: Overlap
    trial_overlap: Overlap | None
    predictors: Predictors
    using: Using
    n_folds: int
    seed: int

    @property
    def candidates(self) -> list[str]:
        """The names given to ``evaluate``."""
        return [name for name in self.decisions if name != UNRESTRICTED]

    @property
    def obstacle(self) -> str | None:
        """Why the data support no estimate, or None if they do."""
        used = [self.overlap] * (self.using != "trial") + [self.trial_overlap] * (
            self.using != "source"
        )
        return next((each.obstacle for each in used if each and each.obstacle), None)

    def gain(self, name: str, *, using: Using | None = None) -> Estimate:
        """The gain of any row of ``to_frame``."""
        return self.difference(name, self._all(0), using=using)

    def difference(self, name: str, other: str, *, using: Using | None = None) -> Estimate:
        """The gain of one row of ``to_frame`` over another, with a paired standard error."""
        switch = self.choice(name) - self.choice(other)
        return self.evidence.mean(switch, less=np.array(self.study.cost), using=self._using(using))

    def mean_outcome(self, name: str, *, using: Using | None = None) -> Estimate:
        """The target's mean outcome, before cost. It also assumes the same baseline risk."""
        return self.evidence.mean(self.choice(name), using=self._using(using)).times(
            self.study.sign
        )

    def share_treated(self, name: str) -> float:
        """The share of the target that gets an arm other than control."""
        untreated = self.choice(name).target[:, 0]
        return float(np.average(1 - untreated, weights=self.evidence.target_weight))

    def to_frame(self) -> pd.DataFrame:
        """A row for each candidate and each baseline.

        ``unrestricted`` gives each person the best fitted arm, to show what a simple rule gives
        up. ``all: <arm>`` gives everyone one arm. Under a budget, ``random: <arm>`` spends it on
        people drawn by lot.
        """
        return self._frame.copy()

    def verdict(self, candidate: str | None = None) -> Verdict:
        """Whether a candidate beats every affordable choice that needs no rule."""
        name = self._candidate(candidate)
        budget, caveats = self._spent(name), wording.caveats(self.study, self.overlap, self.using)
        if budget != (stated := self.decisions[name].budget):
            caveats.insert(
                0, f"the rule treats {budget:.0%}, which is over its budget of {stated:.0%}"
            )
        baselines = {
            baseline: wording.describe_baseline(self.study.arms[code], share)
            for baseline, (code, share) in self._baselines.items()
            if code == 0 or share == (1.0 if budget is None else budget)
        }
        return judge(
            name,
            baselines,
            self.difference,
            lotteries=[] if budget is None else list(baselines)[1:],
            measure=wording.describe_measure(self.study),
            caveats=caveats,
            obstacle=self.obstacle,
        )

    def notes(self) -> list[str]:
        """Rows used and left out, and the overlap, in words."""
        return wording.describe_rows(self.study) + self.overlap.sentences()

    def assumptions(self) -> list[str]:
        """What the estimates take on trust, in words."""
        return wording.assumptions(self.study, self.using)

    def balance(self) -> pd.DataFrame:
        """Each feature's means, and its standardised difference before and after weighting."""
        return balance_table(self.study, self.evidence)

    def budget_curve(
        self, candidate: str | None = None, budgets: Sequence[float] | None = None
    ) -> pd.DataFrame:
        """The gain at each budget when people are treated in the order of a candidate's score."""
        decisions = self.decisions[self._candidate(candidate)]
        return budget_curve(
            self.evidence, decisions, np.array(self.study.cost), self.using, budgets
        )

    def effect_by(self, grouping: str | Callable[[Any], Any]) -> pd.DataFrame:
        """Each arm's gain over control, before cost, within groups of the target.

        Args:
            grouping: A column of the target, or a function from a table to group labels. If X
                lacks the column, the groups can differ only through the covariates: to learn what
                it does itself, put it in X, and in ``adjust`` to keep it out of the rule.
        """
        with threads():
            groups = subgroups.by_column(self.study, grouping, self.seed)
        return subgroups.effect_table(self.study, self.evidence, groups, self.using)

    def effect_by_score(self, candidate: str | None = None, n_groups: int = 4) -> pd.DataFrame:
        """The same within quantiles of a candidate's score; group 1 has the lowest scores.

        For ``unrestricted``, ``fitted`` against ``gain`` shows the effect model's calibration.
        """
        groups = subgroups.by_score(self.decisions[self._candidate(candidate)], n_groups)
        return subgroups.effect_table(self.study, self.evidence, groups, self.using)

    def drivers(self) -> pd.DataFrame:
        """How much each covariate moves the fitted ``effect``, and the ``shift`` in log odds."""
        with threads():
            table = driver_table(self.predictors, self.study.shared, self.seed)
        if isinstance(self.study.target, Moments):
            # Summaries have no classifier. To first order, a term's spread in the log ratio is
            # its standardised difference.
            gaps = self.balance()["before"].fillna(0).to_numpy() ** 2
            shift = np.sqrt(np.bincount(self.study.shared.covariate_of, gaps))
            table["shift"] = pd.Series(shift, index=self.study.shared.names)
        return table

    def contrast_shift(self, candidate: str | None = None) -> Estimate:
        """A candidate's gain in the target's own trial, less the gain that the source implies.

        An interval that excludes 0 says that the effect itself differs between the populations.
        """
        name = candidate if candidate in self._baselines else self._candidate(candidate)
        assert name is not None
        return self.evidence.contrast_shift(self.choice(name) - self.evidence.everyone(0))

    def sensitivity(self, candidate: str | None = None, k: float = 2.0) -> bounds.Sensitivity:
        """The worst gain over populations near the target, from the fitted effects."""
        name = self._candidate(candidate)
        cost, gain = np.array(self.study.cost), self.gain(name).value
        return scenarios.worst_gains(self.evidence, self.choice(name), cost, gain, k)

    def risk_bounds(
        self,
        candidate: str | None = None,
        target_contrast: Callable[[Any, Any], Any] | None = None,
        k: float = 2.0,
    ) -> bounds.RiskBounds:
        """Liang & Zhao's two bounds on a rule's risk when the effect differs in the target.

        Args:
            candidate: The candidate.
            target_contrast: A stated scenario: a function of the source's table and its fitted
                gains from treatment, giving the gains that those people would have in the target.
                None estimates them from the target's own trial.
            k: The order of the robust bound.
        """
        choice = self.choice(self._candidate(candidate))
        with threads():
            return scenarios.bounds_under_shift(
                self.study, self.evidence, choice, target_contrast, k, self.seed
            )

    def choice(self, name: str) -> Paired:
        """Each arm's probability at every row, for any row of ``to_frame``."""
        if name in self._baselines:
            return self.evidence.everyone(*self._baselines[name])
        decisions = self.decisions[self._candidate(name)]
        return decisions.choice(decisions.budget if name == UNRESTRICTED else None)

    def __repr__(self) -> str:
        parts = [] if self.obstacle else [wording.gain_table(self._frame)]
        parts.append("\n".join(self.notes()))
        parts += [f"{name}: {self.verdict(name)}" for name in self.candidates]
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        # Found by name: presentation sits above this layer, and loads only in a notebook.
        return str(import_module("itrshift.report").notebook_html(self))

    @cached_property
    def _frame(self) -> pd.DataFrame:
        rows = {}
        for name in [*self.decisions, *self._baselines]:
            outcome, gain = self.mean_outcome(name), self.gain(name)
            rows[name] = {
                "mean_outcome": outcome.value,
                "mean_outcome_se": outcome.se,
                **gain.named("gain"),
                "share_treated": self.share_treated(name),
                "effective_sample_size": self.overlap.effective_size,
                "share_outside_support": self.overlap.share_outside,
                "supported": self.obstacle is None,
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("candidate")

    @cached_property
    def _baselines(self) -> dict[str, tuple[int, float]]:
        """Each baseline's arm, and the share that gets it."""
        arms = self.study.arms
        baselines = {self._all(code): (code, 1.0) for code in range(len(arms))}
        budgets = sorted({spent for spent in map(self._spent, self.decisions) if spent is not None})
        for budget in budgets:
            prefix = "random" if len(budgets) == 1 else f"random {100 * budget:g}%"
            baselines |= {f"{prefix}: {arms[c]}": (c, budget) for c in range(1, len(arms))}
        return baselines

    def _spent(self, name: str) -> float | None:
        """A candidate's budget; or its share treated, if that is more than chance explains.

        A fixed rule can overspend in a new target, and must not get credit for that.
        """
        decisions, weight = self.decisions[name], self.evidence.target_weight
        if (budget := decisions.budget) is None or name == UNRESTRICTED or decisions.rules:
            return budget
        share = float(np.average(decisions.target.chosen > 0, weights=weight))
        by_chance = _OVERSPEND_Z * np.sqrt(budget * (1 - budget) / effective_size(weight))
        return round(share, 3) if share > budget + by_chance else budget

    def _all(self, code: int) -> str:
        return f"all: {self.study.arms[code]}"

    def _candidate(self, name: str | None) -> str:
        if name is None:
            return next(iter(self.decisions))
        if name not in self.decisions:
            known = [*self.decisions, *self._baselines]
            raise InputError(f"There is no candidate {name!r}. {suggestion(name, known)}")
        return name

    def _using(self, using: Using | None) -> Using:
        return self.using if using is None else checked_using(using, self.study)


def checked_using(using: Any, study: Study) -> Using:
    """Check whose outcomes are asked for. None takes the target's own trial if it has one."""
    has_trial = isinstance(study.target, Trial)
    if using is None:
        return "trial" if has_trial else "source"
    if using not in ("source", "trial", "pooled"):
        raise InputError(f'using is {using!r}. Give "source", "trial" or "pooled".')
    if using != "source" and not has_trial:
        raise InputError(
            f"using={using!r} needs the target's own trial: pass "
            "X_target=Target(X, y=..., treatment=...)."
        )
    return using
