"""Dragonnet, TARNET and NEDnet, with or without targeted regularisation.

Shi, Blei and Veitch (2019), "Adapting neural networks for the estimation of treatment effects".
"""

from dataclasses import replace
from importlib.util import find_spec
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from itrshift.contrast.base import ContrastModel
from itrshift.core.errors import InputError, suggestion
from itrshift.core.estimate import Estimate
from itrshift.core.parallel import threads
from itrshift.core.samples import Floats, Mask, Trial
from itrshift.core.seeds import generator
from itrshift.scores.average import (
    Path,
    Predictions,
    average_effects,
    check_settings,
    overlapping,
    squashed,
)
from itrshift.scores.propensity import FLOOR, assigned_by_covariates

_ARCHITECTURES = ("dragonnet", "tarnet", "nednet")
_BATCHES_PER_EPOCH = 32
_BATCH_SIZES = (64, 512)


class Dragonnet(ContrastModel):
    """A shared representation with one outcome head for each arm and a propensity head.

    The loss is the outcome's error plus the arm's cross-entropy, which pulls the representation
    towards what matters for confounding. Targeted regularisation adds the squared error of
    Q + epsilon H, so that the perturbed model solves the average effect's estimating equation.
    It needs torch, the extra ``itrshift[neural]``.

    Args:
        targeted: Whether to add targeted regularisation.
        architecture: ``"dragonnet"``; ``"tarnet"``, whose propensity is a logistic regression on
            the covariates; or ``"nednet"``, which learns the representation from the arm alone
            and then freezes it, and needs ``targeted=False``.
        schedule: ``"fast"``; ``"paper"``, the authors' Adam and then Nesterov SGD; or
            ``"paper-sgd"``, the same without Adam.
        batch_size: Rows in a batch. By default a 32nd of the rows, from 64 to 512.
        trim: The average effect leaves out rows with an estimated propensity below this for any
            arm. None is 0.01, or a tenth of a rare arm's share. A known propensity trims nothing.
        device: Where to train: ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. Prediction is on the CPU.
        random_state: The seed.
        n_jobs: Threads for prediction. One network trains on one thread.

    Attributes:
        epsilon_: Targeted regularisation's epsilon for each arm but control, or None without it.
        n_trimmed_: The number of training rows that ``average_effect_`` leaves out.
        n_steps_: The number of gradient steps taken.
    """

    def __init__(
        self,
        targeted: bool = True,
        *,
        architecture: str = "dragonnet",
        schedule: str = "fast",
        batch_size: int | None = None,
        trim: float | None = None,
        device: str = "cpu",
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.targeted = targeted
        self.architecture = architecture
        self.schedule = schedule
        self.batch_size = batch_size
        self.trim = trim
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit_trial(self, trial: Trial, focus: Floats | None = None) -> None:
        """Fit on arrays. There are no held-out predictions, so callers cross-fit."""
        self._check_parameters()
        from itrshift.contrast.neural.fitted import fit_network

        if not trial.weight.all():
            trial = trial.take(trial.weight > 0)
        if len(np.unique(trial.arm)) < trial.n_arms:
            raise InputError(
                "Dragonnet was given no outcomes for one of the arms. When it is cross-fitted, "
                "each arm needs outcomes in at least two rows, or two clusters."
            )
        by_size = int(np.clip(len(trial) // _BATCHES_PER_EPOCH, *_BATCH_SIZES))
        with threads(self.n_jobs):
            self.network_ = fit_network(
                assigned_by_covariates(trial, self.random_state),
                generator(self.random_state, "dragonnet"),
                architecture=self.architecture,
                targeted=self.targeted,
                schedule=self.schedule,
                batch_size=self.batch_size or by_size,
                device=self.device,
            )
            means, propensity = self.network_.predict(trial.X)
        self.n_steps_ = self.network_.steps
        self._known = trial.propensity is not None
        if trial.propensity is not None:
            propensity = trial.propensity
        self._training = Predictions.of(trial, means, propensity)
        self.n_trimmed_ = int(np.sum(~self._kept(self.trim)))
        self.epsilon_ = self._final_epsilon() if self.targeted else None

    def arm_means(self, X: Floats) -> Floats:
        """The expected outcome under each arm, (n, K), without the epsilon perturbation."""
        return self.network_.predict(X)[0]

    def predict_propensity(self, X: Any) -> Floats:
        """Each arm's estimated probability, (n, K), in the order of ``arms_``."""
        features = self._encode(X)
        if self._known:
            raise InputError("The propensity was given to fit, so none was estimated.")
        with threads(self.n_jobs):
            return self.network_.predict(features)[1]

    @property
    def average_effect_(self) -> Estimate | tuple[Estimate, ...]:
        """The paper's estimate on the training rows; one for each arm but control if K > 2.

        It is the targeted estimator, or with ``targeted=False`` the plug-in, which has no interval.
        """
        estimates = self.average_effects("targeted" if self.targeted else "plug-in")
        return estimates[0] if len(estimates) == 1 else estimates

    def average_effects(self, method: str, trim: float | None = None) -> tuple[Estimate, ...]:
        """Each arm's average effect against control, on the training rows and without refitting.

        Args:
            method: ``"plug-in"``, ``"aiptw"``, ``"tmle"`` or ``"targeted"``.
            trim: Another trimming level than the model's own.
        """
        check_is_fitted(self, "network_")
        level = self.trim if trim is None else trim
        check_settings(method, level)
        if method == "targeted" and self.epsilon_ is None:
            raise InputError("The targeted estimator needs Dragonnet(targeted=True).")
        rows = self._as_in_the_loss() if method == "targeted" else self._training
        return average_effects(rows.take(self._kept(level)), method, self.epsilon_)

    def _kept(self, trim: float | None) -> Mask:
        rows = self._training
        if self._known:
            return np.ones(len(rows.y), dtype=bool)
        usual = np.minimum(FLOOR, np.bincount(rows.arm) / len(rows.arm) / 10)
        return overlapping(rows.propensity, usual if trim is None else trim)

    def _as_in_the_loss(self) -> Predictions:
        rows = self._training
        if self._known:
            return rows
        return replace(rows, propensity=squashed(rows.propensity, rows.means.shape[1]))

    def _final_epsilon(self) -> Floats:
        if self.schedule != "fast" and not self._known:
            return self.network_.epsilon
        # The loss is quadratic in epsilon, so its minimum is solved for and carries no SGD noise.
        rows = self._as_in_the_loss()
        return Path().best_step(rows, rows.clever, rows.weight)

    def _check_parameters(self) -> None:
        if find_spec("torch") is None:
            raise InputError("Dragonnet needs the extra itrshift[neural]: pip install torch.")
        from itrshift.contrast.neural.fitted import SCHEDULES

        for name, known in (("architecture", _ARCHITECTURES), ("schedule", tuple(SCHEDULES))):
            if (value := getattr(self, name)) not in known:
                raise InputError(f"There is no {name} {value!r}. {suggestion(value, known)}")
        if not isinstance(self.targeted, bool | np.bool_):
            raise InputError(f"targeted is {self.targeted!r}. Give True or False.")
        if self.architecture == "nednet" and self.targeted:
            raise InputError("NEDnet has no targeted regularisation. Pass targeted=False.")
        for name, least in (("batch_size", 1), ("random_state", 0)):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, Integral) or value < least):
                raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")
        check_settings("targeted", self.trim)
