"""One-step forecasts made from the past alone, scored beside a model without memory."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.compiling import padded, padded_size
from tseetc.inference.base import Backend
from tseetc.inference.hierarchy import Hierarchy
from tseetc.model.arm import Arm
from tseetc.model.beliefs import long_run
from tseetc.model.conjugate import log_normalised
from tseetc.model.emission import RULED_OUT, log_likelihoods
from tseetc.model.filtering import filter_through, one_step_ahead
from tseetc.model.history import History
from tseetc.model.settings import Model

_DRAWS = 512
_GROWTH = 1.5
_FIRST_FIT = 12
_CHUNK = 1000


class Forecasts(NamedTuple):
    """How each arm was forecast before each of its observations.

    Attributes:
        figures: For each arm ``[2, 2, rows]``: the log probability of what happened and then the expected
            reward, each with memory and then without.
    """

    figures: list[NDArray[np.float64]]
    fits: int
    unconverged: int


def one_step_forecasts(
    rng: np.random.Generator,
    backend: Backend[Any],
    model: Model,
    histories: Sequence[History],
    joint: Hierarchy | None = None,
) -> Forecasts:
    """The posterior predictive of every observation, for arms that share their parameters (or for one).

    With the prior of a population as ``joint``, the arms are partly pooled instead.

    The posterior is fitted again whenever the data has grown by half. In between, its draws are weighed by
    how well they have forecast the arm since. The forecast without memory counts each reward of a list; for
    a distribution, it mixes the same draws' states in their long-run shares.
    """
    posterior, fits, unconverged = backend.init(model), 0, 0
    parts: list[list[NDArray]] = [[] for _ in histories]
    for start, end in pairwise(_fitting_times(histories)):
        pasts = [history.head(int(np.searchsorted(history.times, start))) for history in histories]
        if joint and any(past.size for past in pasts):
            joint = backend.share(rng, joint, pasts, strict=False)
            fits, unconverged = fits + 1, unconverged + bool(joint.diagnostics.problems)
        elif any(past.size for past in pasts):
            posterior = backend.update(rng, posterior, History.pool(pasts))
            fits, unconverged = fits + 1, unconverged + (not backend.converged(posterior))
        draws = joint.sample(rng, _DRAWS) if joint else backend.sample(rng, posterior, _DRAWS).pick(None)
        for arm, (history, past, made) in enumerate(zip(histories, pasts, parts, strict=True)):
            so_far = history.head(int(np.searchsorted(history.times, end)))
            made.extend(_forecast_on(model, draws.pick(arm if joint else 0), so_far, past.size))
    figures = [np.concatenate(made, -1) for made in parts]
    if model.is_finite:
        counted = [_counted(model, [each])[0] for each in histories] if joint else _counted(model, histories)
        for each, history, chances in zip(figures, histories, counted, strict=True):
            each[:, 1] = (
                np.log(chances[np.arange(history.size), _indices(history.outcomes)]),
                chances @ model.reward_values,
            )
    return Forecasts(figures, fits, unconverged)


@lru_cache(maxsize=4)
def matching_counts(model: Model) -> NDArray[np.float64]:
    """The Dirichlet with the mean and variance that the model's prior gives each reward's long-run share.

    Against a flat one, the model would win on short logs by its prior, and that would pass for memory.
    """
    arms = model.prior.sample(np.random.default_rng(0), 4096)
    shares = np.vecmat(long_run(arms.initial, arms.transition), arms.emission)
    mean = shares.mean(0)
    if len(mean) == 1:
        return mean
    return mean * max((mean * (1 - mean)).sum() / (shares.var(0).sum() + 1e-12) - 1, 1e-6)


def _counted(model: Model, histories: Sequence[History]) -> list[NDArray[np.float64]]:
    """Each reward's count at earlier times, added to its prior count and normalised: ``[rows, rewards]``."""
    pooled, prior_counts = History.pool(histories), matching_counts(model)
    order = np.argsort(pooled.times, kind="stable")
    seen = pooled.outcomes[order, None] == np.arange(len(prior_counts))
    counts = np.cumsum(np.vstack([prior_counts, seen]), axis=0)
    counts /= counts.sum(1, keepdims=True)
    return [counts[np.searchsorted(pooled.times[order], history.times)] for history in histories]


def _fitting_times(histories: Sequence[History]) -> list[int]:
    """Time 0, each time by which the data has grown enough, and the time after the last pull."""
    times = np.sort(History.pool(histories).times)
    chosen, size = {0, int(times.max(initial=-1)) + 1}, _FIRST_FIT
    while size < len(times):
        chosen.add(int(times[size]))
        size = int(size * _GROWTH)
    return sorted(chosen)


def _forecast_on(model: Model, draws: Arm, history: History, known: int) -> Iterator[NDArray[np.float64]]:
    """Forecast the observations after the first ``known``, a chunk at a time to bound the memory."""
    means, before = draws.mean_rewards(model.rewards), history.head(known)
    forgetful = None if model.is_finite else long_run(draws.initial, draws.after_pull)[:, None]
    log_weights = np.zeros((len(means), 1))
    while known < history.size:
        # A draw that cannot show the past has no belief, and no weight either.
        draws = draws._replace(initial=np.nan_to_num(filter_through(draws, before)[1], nan=1 / model.states))
        before = history.after(known, history.whole_steps(known + _CHUNK))
        beliefs, scores = one_step_ahead(draws, before)
        running = np.cumsum(np.hstack([log_weights, scores.clip(min=RULED_OUT)]), axis=1)
        log_weights, known = running[:, -1:], known + before.size
        weights = np.exp(log_normalised(running, 0))[:, before.step_numbers, None]
        figures = np.zeros((2, 2, before.size))
        likelihoods, log_factors = _likelihoods(draws, before.outcomes)
        for column, states in enumerate([np.nan_to_num(beliefs)] + [forgetful] * (forgetful is not None)):
            shares = weights * states
            figures[0, column] = np.log(np.einsum("drs,drs->r", shares, likelihoods) + 1e-300) + log_factors
            figures[1, column] = np.einsum("drs,ds->r", shares, means)
        yield figures


def _indices(outcomes: NDArray) -> NDArray[np.intp]:
    """A pull that showed nothing is not scored, so any index will do for it."""
    return np.nan_to_num(outcomes).astype(np.intp)


def _likelihoods(draws: Arm, outcomes: NDArray) -> tuple[NDArray, NDArray | float]:
    """``[draws, rows, states]``, and the log of the factor that keeps each row in range."""
    if draws.is_finite:
        return draws.emission.mT[:, _indices(outcomes)], 0.0
    longer = padded(outcomes.astype(float), padded_size(len(outcomes), least=_CHUNK // 4), np.nan)
    logs = draws.emission.for_each(log_likelihoods, longer)[:, : len(outcomes)]
    peaks = logs.max((0, 2))
    return np.exp(logs - peaks[:, None]), peaks
