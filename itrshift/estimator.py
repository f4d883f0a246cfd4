"""``ShiftITR``: a contrast model, a weighting and a learner, joined."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from itrshift.contrast.adapters import as_outcome_model
from itrshift.core.errors import ExtrapolationWarning, InputError, listing
from itrshift.core.parallel import threads
from itrshift.core.progress import stage
from itrshift.core.samples import Floats, Rows
from itrshift.core.seeds import as_seed, child_seed
from itrshift.data.arms import checked_budget
from itrshift.data.digest import training_digest
from itrshift.data.study import Study, build_study
from itrshift.evaluation.candidates import fixed_candidate
from itrshift.evaluation.crossfit import cross_fit
from itrshift.evaluation.evidence import Paired
from itrshift.evaluation.overlap import MOST_OUTSIDE, beyond_range, outside_support
from itrshift.learners.linear import LinearRule
from itrshift.rules.rule import Rule
from itrshift.scores.arm_means import fresh
from itrshift.scores.models import Models
from itrshift.scores.rewards import learning_samples
from itrshift.weighting.adapters import as_weighting

_DESIGN = ("treatment", "X_target", "propensity", "sample_weight", "groups", "strata", "event")


class ShiftITR(BaseEstimator):
    """Learns a treatment rule from a source study, for a target population.

    Args:
        contrast: The model of the treatment effect: one from ``itrshift.contrast``, its name
            ("stack", "forest", "dragonnet"), an EconML estimator, a scikit-learn regressor or
            your own class. None is ``StackedContrast()``.
        weighting: How rows are weighted toward the target: one from ``itrshift.weighting``, any
            density ratio, or "none". None is ``PooledWeighting()``.
        learner: The search for the rule, from ``itrshift.learners``. None is ``LinearRule()``.
        larger_is_better: The outcome's direction.
        control: The control arm's label. Arms coded 0/1, -1/1 or False/True need none.
        cost: What treating one person costs, in the outcome's units: a number for every arm but
            control, or a mapping by label.
        budget: The largest share of the target that may get an arm other than control.
        adjust: Columns of X that feed the models and weights but never the rule. The target may
            lack them.
        horizon: For a time-to-event outcome, the time up to which mean survival is measured.
        random_state: The one seed.
        n_jobs: Threads; -1 is all cores. It never changes a result.

    Attributes:
        rule_: The fitted ``Rule``.
        arms_: The arm labels, control first.
        contrast_: The fitted contrast model. It works on encoded features.
        learner_: The fitted learner.
        weights_: The learning weights.
        counts_: How many source rows were used, and why others were left out.
    """

    rule_: Rule

    # Under scikit-learn's metadata routing, these reach fit and score without being requested.
    __metadata_request__fit = __metadata_request__score = dict.fromkeys(_DESIGN, True)

    def __init__(
        self,
        contrast: Any = None,
        weighting: Any = None,
        learner: Any = None,
        *,
        larger_is_better: bool = True,
        control: Any = None,
        cost: Any = 0,
        budget: float | None = None,
        adjust: Any = None,
        horizon: float | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.contrast = contrast
        self.weighting = weighting
        self.learner = learner
        self.larger_is_better = larger_is_better
        self.control = control
        self.cost = cost
        self.budget = budget
        self.adjust = adjust
        self.horizon = horizon
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        treatment: Any,
        X_target: Any = None,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        strata: Any = None,
        event: Any = None,
    ) -> Self:
        """Learn the rule.

        Args:
            X: The source's covariates, all measured before treatment.
            y: Its outcome. Missing values are corrected for.
            treatment: The arm that each row got. Rows with none are left out.
            X_target: A table, a ``Target`` or a ``TargetSummary``. None: the source is the target.
            propensity: The known probability of the non-control arm, as a number or by row; a
                mapping by label; or "equal". None estimates it.
            sample_weight: The source's survey weights.
            groups: The source's clusters.
            strata: The strata within which arms were randomised. Without ``propensity``, each
                stratum's arm shares are its probabilities.
            event: If y is a follow-up time, 1 where it ended in the event and 0 where censored.
        """
        study = self._study(
            X,
            y,
            treatment=treatment,
            X_target=X_target,
            propensity=propensity,
            sample_weight=sample_weight,
            groups=groups,
            strata=strata,
            event=event,
        )
        with threads(self.n_jobs):
            models = Models(study, as_seed(self.random_state))
            self.fit_models(models)
            _warn_of_extrapolation(models)
        self.rule_ = replace(self.rule_, training_digest=training_digest(study, self.rule_.columns))
        return self

    def fit_models(self, models: Models) -> Self:
        """Learn from a study that is already encoded, sharing the models fitted to it so far."""
        study = models.study
        budget = checked_budget(self.budget)
        schema = study.rule_schema(self.adjust)
        weighting = as_weighting(self.weighting)
        learner = fresh(self.learner or LinearRule(), child_seed(models.seed, "learner"))
        if not hasattr(learner, "learn") or isinstance(learner, type):
            raise InputError(f"learner is {learner!r}. It needs learn(train, target, budget).")
        models = models.using(as_outcome_model(self.contrast))

        with stage("Modelling the outcome"):
            self.contrast_ = models.arm_means().model
        with stage("Weighting toward the target"):
            weights = models.once((weighting, models.contrast), lambda: weighting.weigh(models))
        with stage("Searching for the rule"):
            train, target = learning_samples(
                models, schema, weights.source, weights.target, learner, weights.smooth
            )
            policy = learner.learn(train, target, budget)

        self.weights_ = weights
        self.learner_ = learner
        self.rule_ = Rule(
            policy,
            schema,
            study.arms,
            outcome=study.outcome,
            larger_is_better=study.sign > 0,
            cost=study.cost,
            budget=budget,
        )
        self.arms_ = list(study.arms)
        self.counts_ = study.source_origin.counts
        self.n_features_in_ = len(study.schema.names)
        return self

    def predict(self, X: Any) -> Any:
        """The recommended arm for each row, in the user's labels."""
        check_is_fitted(self, "rule_")
        return self.rule_.predict(X)

    def decision_function(self, X: Any) -> Floats:
        """Above 0 where the non-control arm is chosen; with more than two arms, (n, K) scores."""
        check_is_fitted(self, "rule_")
        return self.rule_.decision_function(X)

    def score(self, X: Any, y: Any, *, treatment: Any = None, **design: Any) -> float:
        """The rule's gain over control, estimated from rows that did not train it.

        It takes ``fit``'s keywords. For an interval and diagnostics, use ``evaluate``.
        """
        check_is_fitted(self, "rule_")
        if treatment is None:
            raise InputError(
                "score needs treatment=. To have GridSearchCV or cross_validate pass it on, call "
                "sklearn.set_config(enable_metadata_routing=True) first."
            )
        study = self._study(X, y, treatment=treatment, **design)
        candidate = fixed_candidate("rule", self.rule_, study)
        with threads(self.n_jobs):
            models = Models(study, as_seed(self.random_state), as_outcome_model(None))
            return cross_fit(models, [candidate]).gain("rule").value

    def _study(self, X: Any, y: Any, **design: Any) -> Study:
        names = ("horizon", "control", "larger_is_better", "cost", "adjust")
        with threads(self.n_jobs):
            return build_study(X, y, **design, **{name: getattr(self, name) for name in names})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = True
        return tags


def _warn_of_extrapolation(models: Models) -> None:
    if not isinstance(models.study.target, Rows):
        return
    shift = models.shift
    outside = outside_support(models.study, Paired(shift.source_ratio, shift.target_ratio))
    share = np.average(outside, weights=models.study.target.weight)
    if share > MOST_OUTSIDE:
        where = f" in {listing(names)}" if (names := beyond_range(models.study)) else ""
        warnings.warn(
            f"{share:.0%} of the target lies outside the source{where}, where the rule is a guess. "
            "Check that both tables use the same units and labels, and hold no identifier; in a "
            'Pipeline, set transform_input=["X_target"].',
            ExtrapolationWarning,
            stacklevel=3,
        )
