"""From a log of rewards to a complete model, and to each arm's history of outcomes."""

from itertools import pairwise

import numpy as np

from tseetc.errors import InputError
from tseetc.io.log import Log
from tseetc.model.history import History
from tseetc.model.scale import with_scale
from tseetc.model.settings import Model

MOST_UNDECLARED_REWARDS = 20


def model_for(log: Log, model: Model | None = None) -> Model:
    """The model to fit. Unless it declares its rewards or its scale, they come from the log."""
    if not isinstance(model, Model | None):
        raise InputError(f"Give a Model, not {type(model).__name__}. For a function, use Model.from_numpyro.")
    model = model or Model()
    if not model.is_finite:
        return with_scale(model, log.rewards) if log.size else model
    if model.rewards is not None:
        return model
    values = log.reward_values
    if not len(values):
        raise InputError("The log has no rewards to learn their values from. List them with --rewards.")
    if len(values) == 1:
        raise InputError(
            f"Every reward in {log.origin.name} is {values[0]:.15g}, so it does not show what else a pull "
            "can pay. List every value with --rewards, such as --rewards 0,1."
        )
    if len(values) > MOST_UNDECLARED_REWARDS and log.bins is None and model.program is None:
        raise InputError(
            f"{log.origin.name} has {len(values):,} distinct rewards, which look like measurements or "
            "counts. Choose a distribution with --emission normal, lognormal or poisson; or group them with "
            "--bins; or, if they are categories, list them with --rewards."
        )
    return model.with_default_rewards(values)


def histories(log: Log, model: Model) -> dict[str, History]:
    """Each arm's observations, on the log's one clock."""
    outcomes = log.outcomes(None, model.reward_values) if model.is_finite else log.rewards
    if not model.is_finite:
        for first in np.flatnonzero(~model.prior.support.holds(outcomes) & ~np.isnan(outcomes))[:1]:
            raise InputError(f"{log.origin.at(log.rows[first])}: {outside_support(model, outcomes[first])}")
    found = {}
    for name, ends in zip(log.arms, pairwise(log.starts.tolist()), strict=True):
        rows = slice(*ends)
        history = History(log.times[rows], outcomes[rows])
        if log.pulled is not None:
            is_whole = model.is_finite and not np.isnan(history.outcomes).any()
            history = history._replace(
                outcomes=history.outcomes.astype(np.int64) if is_whole else history.outcomes,
                pulled=None if log.pulled[rows].all() else log.pulled[rows],
            )
        if log.start == "first":
            history = history._replace(starts=np.append(history.times, log.end + 1 - log.is_open)[:1])
        found[name] = history
    return found


def outside_support(model: Model, reward: float) -> str:
    """Why a distribution cannot have paid a reward."""
    return (
        f"the model {model.name} cannot pay {reward:.15g}; its rewards are {model.prior.support}. "
        "Correct the value, or choose another emission."
    )


def negated(history: History, model: Model) -> History:
    """The same observations as outcomes of ``model.negated()``."""
    last = len(model.reward_values) - 1 if model.is_finite else 0.0
    return history._replace(outcomes=last - history.outcomes)
