"""Posterior predictive checks of memory: does the fitted model repeat itself as much as the data do?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from tseetc.errors import require_count
from tseetc.inference.arm_fit import ArmFit
from tseetc.inference.fit import Fit
from tseetc.io.log import listing
from tseetc.model.history import History
from tseetc.model.predictive import draw_outcomes
from tseetc.progress import progress
from tseetc.validation.tables import as_text

MOST_PULLS = 20_000
"""Only the first so many pulls of a history are replicated."""

_LAGS = (1, 2, 3, 5, 10, 20)
_FEWEST_PAIRS = 10
_SURPRISING = 0.01
_COLUMNS = ["arm", "statistic", "observed", "predicted", "2.5%", "97.5%", "score", "p"]


@dataclass(frozen=True, eq=False, repr=False)
class MemoryCheck:
    """The outcome of ``check_memory``.

    Attributes:
        statistics: A row for each arm and statistic: the observed value, the replicates' mean and central
            95%, its distance ``score`` from that mean in their standard deviations, the two-sided share
            ``p`` of replicates at least as extreme, and whether that is below 0.01.
        doubts: Why the fit that was checked should not be trusted.
    """

    statistics: pd.DataFrame
    doubts: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether there was something to check, and chance explains the surprises' number and their size."""
        count = len(self.statistics)
        if self.doubts or not count:
            return False
        # Replicates cannot resolve a far tail. Gumbel's, that of a longest run, is the heaviest among them.
        furthest = (stats.gumbel_r.isf(_SURPRISING / count) - stats.gumbel_r.mean()) / stats.gumbel_r.std()
        surprises = self.statistics[self.statistics.surprising]
        few = len(surprises) <= stats.binom.isf(_SURPRISING, count, _SURPRISING)
        return bool(few and (surprises.score.abs() <= furthest).all())

    @property
    def verdict(self) -> str:
        """The outcome in a few sentences."""
        if self.doubts:
            return "Not checked: " + " ".join(self.doubts)
        if not len(self.statistics):
            return f"Not checked: no arm has {_FEWEST_PAIRS} pairs of pulls at one spacing."
        surprises, worst = self.statistics.surprising.sum(), self._worst_first().iloc[0]
        if not surprises:
            return f"Passed: none of {len(self.statistics):,} statistics of memory is surprising."
        found = (
            f"the data surprise the model in {surprises:,} of {len(self.statistics):,} statistics of memory. "
            f"On {worst.arm}, the {worst.statistic} is {worst.observed:.3g} where it expects "
            f"{worst['2.5%']:.3g} to {worst['97.5%']:.3g}."
        )
        if self.passed:
            return f"Passed, since chance could explain it, but {found}"
        return f"Failed: {found} More hidden states may fit better."

    def table(self, most: int = 40) -> pd.DataFrame:
        """The statistics in order; if there are more than ``most``, the most surprising."""
        return self._worst_first().head(most).sort_index().drop(columns="score")

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as plain values."""
        return {
            "passed": self.passed,
            "verdict": self.verdict,
            "statistics": self.statistics.to_dict("records"),
        }

    def __repr__(self) -> str:
        return as_text(self)

    def _worst_first(self) -> pd.DataFrame:
        return self.statistics.iloc[np.lexsort((-self.statistics.score.abs(), self.statistics.p))]


def check_memory(fit: Fit, replicates: int = 500, seed: int = 0) -> MemoryCheck:
    """Replay each arm's times under posterior draws, and hold the replays' memory against the data's.

    Args:
        fit: A fit that converged.
        replicates: How many logs to simulate, from 200 to 10,000.
        seed: The source of those.

    Returns:
        Each arm's autocorrelations and run lengths beside those of the replays, with a ``verdict``.

    Examples:
        >>> import tseetc
        >>> check = tseetc.check_memory(tseetc.fit(tseetc.example_log(40)))
        >>> "mean run length" in set(check.statistics.statistic)
        True
    """
    require_count("replicates", replicates, least=200, most=10_000)
    require_count("seed", seed, least=0)
    failed = [name for name, arm in fit.distinct.items() if not arm.converged]
    doubts = (f"the fit of {listing(failed, most=3)} did not converge.",) if failed else ()
    rng, rows = np.random.default_rng(seed), []
    with progress("Replaying the log", len(fit.distinct)) as advance:
        for name, arm in fit.distinct.items():
            if arm.converged:
                rows += [(name, *row) for row in _replicate(rng, arm, replicates)]
            advance(1)
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return MemoryCheck(table.assign(surprising=table.p < _SURPRISING), doubts)


def _replicate(rng: np.random.Generator, fit: ArmFit, replicates: int) -> Iterator[tuple]:
    history, model = fit.parameters.history.head(MOST_PULLS), fit.model
    rewards = model.rewards_of(history.outcomes)
    # Rewards that seldom recur make runs by lying on one side of the middle.
    middle = (
        None
        if (model.is_finite and history.rests.min(initial=0) >= 0) or np.isnan(rewards).all()
        else float(np.nanmedian(rewards))
    )
    shown = ~np.isnan(rewards)
    looks = history.rows_where(shown)
    observed = memory_statistics(looks, rewards[shown], middle)
    if observed:
        outcomes = draw_outcomes(rng, fit.parameters.some_draws(replicates), history)
        replayed = memory_statistics(looks, model.rewards_of(outcomes[:, shown]), middle)
        for statistic, value in observed.items():
            values = replayed[statistic]
            # The data count as one more replicate, so that neither a share nor a spread is 0.
            tail = (1 + min(np.sum(values <= value), np.sum(values >= value))) / (1 + len(values))
            score = (value - values.mean()) / (np.std([value, *values]) or 1)
            interval = np.quantile(values, [0.025, 0.975])
            yield statistic, float(value), values.mean(), *interval, score, min(1.0, 2 * tail)


def memory_statistics(
    history: History, rewards: NDArray[np.float64], middle: float | None = None
) -> dict[str, NDArray[np.float64]]:
    """Autocorrelations and run lengths of each row of ``rewards``, which were paid at the history's times.

    Lags are in steps, and are multiples of the commonest spacing of the pulls. A run is a stretch of equal
    rewards at that spacing, so a gap or another arm ends it. A statistic with too few pairs is left out.
    Given a ``middle``, a run is of rewards on one side of it. A step with repeats counts by their mean.
    """
    if not (is_first := history.rests >= 0).all():
        starts = np.flatnonzero(is_first)
        rewards = np.add.reduceat(rewards, starts, -1) / np.diff(starts, append=history.size)
        history = History(
            history.times[starts], history.outcomes[starts], history.step_numbers[history.restarts]
        )
    gaps = np.diff(history.times)
    within_arm = np.ones(len(gaps), bool)
    within_arm[history.restarts - 1] = False
    if not within_arm.any():
        return {}
    spacings, counts = np.unique(gaps[within_arm], return_counts=True)
    spacing = int(spacings[counts.argmax()])
    # One clock for all pooled arms, on which they are too far apart to pair. So are the ends of a long gap.
    too_far = _LAGS[-1] * spacing + 1
    clock = np.cumsum(np.r_[0, np.where(within_arm, np.minimum(gaps, too_far), too_far)])

    centred = rewards - rewards.mean(-1, keepdims=True)
    statistics = {}
    for lag in np.multiply(_LAGS, spacing):
        _, earlier, later = np.intersect1d(clock + lag, clock, assume_unique=True, return_indices=True)
        if len(earlier) >= _FEWEST_PAIRS:
            first, second = centred.take(earlier, -1), centred.take(later, -1)
            size = np.sqrt(np.vecdot(first, first)) * np.sqrt(np.vecdot(second, second))
            statistics[f"autocorrelation at lag {lag}"] = np.vecdot(first, second) / (
                size + np.finfo(float).tiny
            )
    adjacent = np.diff(clock) == spacing
    if adjacent.sum() >= _FEWEST_PAIRS:
        continues = adjacent & (np.diff(rewards if middle is None else rewards > middle) == 0)
        statistics["mean run length"] = history.size / (history.size - continues.sum(-1))
        position = np.arange(1, history.size)
        run_start = np.maximum.accumulate(np.where(continues, 0, position), axis=-1)
        statistics["longest run"] = 1.0 + (position - run_start).max(-1)
    return statistics
