"""The order in which the members are fitted, and the blend that results."""

import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from itrshift.contrast.members.blend import effect_weights, expected, outcome_weights, received
from itrshift.contrast.members.gaussian_process import fit_gaussian_process
from itrshift.contrast.members.member import Member, Model, fit_by_arm
from itrshift.contrast.members.noise import noise_spread, tamed
from itrshift.contrast.members.outcome import Outcome
from itrshift.contrast.members.trees import fit_trees
from itrshift.core.canonical import rounded
from itrshift.core.estimate import effective_size
from itrshift.core.parallel import thread_map
from itrshift.core.samples import Floats, Trial
from itrshift.scores.additive import Additive, fit_additive
from itrshift.scores.folded import Folded
from itrshift.scores.links import FittedLink, Link, Logit

PARTS = ("linked", "by-arm", "gaussian-process", "trees", "refitted", "noise-weights", "clipping")

# With fewer rows, or fewer in some arm, held-out losses cannot judge a flexible member.
_FEWEST_ROWS = 50
_FEWEST_IN_ARM = 20
# The effective size at which the losses lean halfway toward the target.
_HALF_FOCUS = 2_000
_WORTH_REFITTING = 0.97


@dataclass(frozen=True, eq=False)
class Blend:
    """The arm means ``constants + sum of model(Z) @ mixing``.

    Attributes:
        parts: Each model in use, and the (K, K) matrix that weighs its baseline and its effects.
        constants: (K,).
        weights: By member, its weights in the baseline and in the effects.
    """

    parts: list[tuple[Model, Floats]]
    constants: Floats
    weights: dict[str, tuple[float, float]]

    def __call__(self, Z: Floats) -> Floats:
        """The mean under each arm, (n, K)."""
        return self.constants + sum(model(Z) @ mixing for model, mixing in self.parts)


def fit_blend(
    data: Folded, outcome: Outcome, parts: set[str], focus: Floats | None
) -> tuple[Blend, Floats]:
    """Fit the members named in ``parts`` and the additive one. Also returns held-out arm means."""
    trial = data.trial
    sizes = np.bincount(trial.arm[trial.weight > 0], minlength=trial.n_arms)
    if sizes.sum() < _FEWEST_ROWS or not (trial.X.size and trial.y.any()):
        parts = parts & {"linked"} if trial.y.any() else set()
    if sizes.min() < _FEWEST_IN_ARM:
        parts = parts - {"by-arm"}

    members = _additive_members(data, outcome, parts)
    if (calm := _calmed(data, outcome, parts, members)) is not data:
        # A link has already modelled the noise, and its outcome must stay in range.
        plain = set() if outcome.is_bounded else parts & {"by-arm"}
        data, members = calm, members | _additive_members(calm, outcome, plain)
    if "gaussian-process" in parts:
        guide = members["additive"].model
        assert isinstance(guide, Additive)
        members["gaussian-process"] = fit_gaussian_process(data, guide)
    judged = replace(data.trial, weight=_focused(data.trial.weight, focus))
    members |= _second_stage(data, members, parts, judged)
    return _blended(members, judged, _shares(data.trial))


def _additive_members(data: Folded, outcome: Outcome, parts: set[str]) -> dict[str, Member]:
    def additive(link: Link) -> Member:
        return Member(*fit_additive(data, link))

    fits = {"additive": partial(additive, Link())}
    if "linked" in parts and outcome.link is not None:
        fits["linked"] = partial(additive, outcome.link)
    if "by-arm" in parts:
        link = outcome.link if outcome.link and outcome.is_bounded else FittedLink()
        fits["by-arm"] = partial(fit_by_arm, data, link)
    return dict(zip(fits, thread_map(operator.call, fits.values()), strict=True))


def _calmed(data: Folded, outcome: Outcome, parts: set[str], members: dict[str, Member]) -> Folded:
    """The data with noisy rows weighted down and heavy tails clipped, where either pays."""
    if isinstance(outcome.link, Logit):
        return data
    trial = data.trial
    residual = trial.y - received(_held_out_blend(members, trial)[1], trial)
    spread = noise_spread(data, residual) if "noise-weights" in parts else None
    if spread is not None:
        weight = trial.weight / spread**2
        data = data.having(weight=weight / weight[weight > 0].mean())
    if "clipping" in parts and not outcome.is_bounded:
        y = tamed(trial, residual, np.ones(len(trial)) if spread is None else spread)
        data = data if y is None else data.having(y=y)
    return data


def _second_stage(
    data: Folded, members: dict[str, Member], parts: set[str], judged: Trial
) -> dict[str, Member]:
    """Members that borrow the best baseline so far, and so see the effects through less noise."""
    trial, share, later = data.trial, _shares(data.trial), {}
    weights, means = _held_out_blend(members, judged)
    borrowed = dict(zip(members, weights, strict=True))
    if "trees" in parts:
        trees = fit_trees(data.having(y=trial.y - expected(means, trial)))
        baseline = (means @ share)[:, None]
        later["trees"] = Member(trees.model, trees.held_out + baseline, borrowed=borrowed)
    additive = members["additive"].held_out
    before, after = (trial.weight @ (trial.y - received(m, trial)) ** 2 for m in (additive, means))
    if "refitted" in parts and after < _WORTH_REFITTING * before:
        # Only what it missed is taken off, since its baseline terms guide its prior for effects.
        missed = (means - additive) @ share
        model, held_out = fit_additive(data.having(y=trial.y - missed), Link())
        borrowed = borrowed | {"additive": borrowed["additive"] - 1}
        later["refitted"] = Member(model, held_out + missed[:, None], borrowed=borrowed)
    return later


def _blended(members: dict[str, Member], trial: Trial, share: Floats) -> tuple[Blend, Floats]:
    """Weigh the members' baselines and their effects."""
    in_baseline, means = _held_out_blend(members, trial)
    in_effects, constants = effect_weights(list(members.values()), trial, means)
    constants -= share @ constants
    to_baseline = np.outer(share, np.ones(len(share)))
    to_effects = np.eye(len(share)) - to_baseline

    parts, weights, held_out = [], {}, constants
    for (name, member), baseline, effects in zip(
        members.items(), in_baseline, in_effects, strict=True
    ):
        weights[name] = float(baseline), float(effects)
        mixing = baseline * to_baseline + effects * to_effects
        held_out = held_out + member.held_out @ mixing
        lent = in_baseline @ [other.borrowed.get(name, 0) for other in members.values()]
        if baseline + lent or effects:
            parts.append((member.model, mixing + lent * to_baseline))
    return Blend(parts, constants, weights), held_out


def _shares(trial: Trial) -> Floats:
    return np.bincount(trial.arm, trial.weight, trial.n_arms) / trial.weight.sum()


def _held_out_blend(members: dict[str, Member], trial: Trial) -> tuple[Floats, Floats]:
    """The weights that best predict the outcome, and the arm means that they give."""
    weights = outcome_weights(list(members.values()), trial)
    return weights, np.tensordot(weights, [member.held_out for member in members.values()], 1)


def _focused(weight: Floats, focus: Floats | None) -> Floats:
    """Mix in the target's weights. In a small sample they would add more noise than aim."""
    if focus is None or not weight @ focus > 0:
        return weight
    aimed = rounded(weight * focus / np.average(focus, weights=weight))
    size = effective_size(aimed)
    return (size * aimed + _HALF_FOCUS * weight) / (size + _HALF_FOCUS)
