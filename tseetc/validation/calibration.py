"""Simulation-based calibration: under a right posterior, the truth looks like one more draw."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from tseetc.errors import InputError, require_count
from tseetc.inference.base import Backend
from tseetc.inference.exact.backend import Exact
from tseetc.inference.exact.cost import estimate_cost
from tseetc.inference.names import as_backend
from tseetc.model.arm import Arm, join_arms
from tseetc.model.filtering import filter_through
from tseetc.model.history import History
from tseetc.model.labels import ordered
from tseetc.model.population import PARTIAL, checked_pooling
from tseetc.model.scale import without_data
from tseetc.model.settings import Model
from tseetc.parallel import map_threads
from tseetc.progress import progress
from tseetc.validation.cohorts import COHORT_STEPS, cohort_ranks
from tseetc.validation.datasets import DESIGNS
from tseetc.validation.limits import DEFAULT_DATASETS, FALSE_ALARM_RATE, check_calibration_size
from tseetc.validation.quantities import Quantities, distinct_parameters
from tseetc.validation.ranks import fractional_rank, uniformity
from tseetc.validation.tables import as_text

_DRAWS = 99
_POOLED_ARMS = 3
_STEPS = (75, 60, 48, 36, 30, 24, 18, 15, 12, 9, 6)
_EXACT_SECONDS = 0.4


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The outcome of ``calibrate``.

    Attributes:
        backend: The name of the backend that was tested.
        steps: The steps that each data set spans.
        ranks: The truth's rank in (0, 1): a row for each data set, indexed by design; a column a quantity.
            It is NaN for the gain from gaps where a history has none.
        unconverged: The fits that the backend itself did not trust. They are ranked like the others.
    """

    backend: str
    steps: int
    ranks: pd.DataFrame
    unconverged: int

    @cached_property
    def tests(self) -> pd.DataFrame:
        """``shift``, ``spread`` and ``p_value`` for each quantity, under each design and under all."""
        groups = {"all": self.ranks, **dict(iter(self.ranks.groupby(level=0, sort=False)))}
        found = {
            (design, quantity): uniformity(ranks[quantity].dropna().to_numpy())
            for design, ranks in groups.items()
            for quantity in ranks.dropna(axis=1, how="all")
        }
        return pd.DataFrame(found.values(), pd.MultiIndex.from_tuples(found, names=["design", "quantity"]))

    @property
    def threshold(self) -> float:
        """The p-value below which a test fails, given how many there are."""
        return FALSE_ALARM_RATE / len(self.tests)

    @property
    def passed(self) -> bool:
        return bool((self.tests.p_value >= self.threshold).all())

    @property
    def verdict(self) -> str:
        """The outcome in a few sentences."""
        scope = f"{len(self.ranks):,} data sets of {self.steps:,} steps"
        p_values = self.tests.p_value
        design, quantity = p_values.idxmin()
        worst = (
            f"{quantity} on {design} histories (p = {p_values.min():.2g}; the limit is {self.threshold:.2g})"
        )
        if self.passed:
            visible = -special.ndtri(self.threshold / 6) / np.sqrt(len(self.ranks))
            text = (
                f"Passed: {self.backend} is calibrated on {scope}. The least uniform ranks are those of "
                f"{worst}. A bias above about {visible:.2f} posterior standard deviations would have shown."
            )
        else:
            text = (
                f"Failed: {self.backend} is not calibrated on {scope}. "
                f"{(p_values < self.threshold).sum()} of {len(p_values)} tests reject uniform ranks, "
                f"most strongly for {worst}."
            )
        if self.unconverged:
            text += f" The backend did not trust {self.unconverged:,} of these fits; all were ranked."
        return text

    def table(self) -> pd.DataFrame:
        """A row for each quantity: its shift and spread over all data sets, and its p-value by design."""
        table = self.tests.loc["all", ["shift", "spread"]].copy()
        for design in self.tests.index.unique("design"):
            table[f"p {design}"] = self.tests.p_value[design]
        table["passed"] = table.filter(like="p ").min(axis=1) >= self.threshold
        return table.reset_index()

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as plain values."""
        return {
            "passed": self.passed,
            "verdict": self.verdict,
            "backend": self.backend,
            "datasets": len(self.ranks),
            "steps": self.steps,
            "unconverged": self.unconverged,
            "threshold": self.threshold,
            "tests": self.tests.reset_index().to_dict("records"),
        }

    def __repr__(self) -> str:
        return as_text(self)


def calibrate(
    backend: str | Backend[Any],
    model: Model | None = None,
    *,
    datasets: int = DEFAULT_DATASETS,
    steps: int | None = None,
    updates: int = 1,
    pool: bool | str = False,
    seed: int = 0,
) -> Calibration:
    """Draw arms from the prior, simulate data, and test that each arm ranks uniformly in its posterior.

    Args:
        backend: A name, or any ``Backend``.
        model: By default two states; unless it says otherwise the rewards are 0, 1, ..., and a family
            has location 0 and scale 1.
        datasets: How many to fit. Dense, gappy and adaptively chosen histories take turns.
        steps: The steps that a data set spans: 75, or fewer where ``exact`` would not be quick.
        updates: Give the backend each history in this many growing parts, as an agent would, and rank among
            what it gives an agent. With one part, the ranks are among the draws that ``fit`` reports.
        pool: Spread each data set's steps over three arms that share their parameters. With
            ``"partial"``, a data set is a cohort of 30 arms of 20 steps, with one feature, and the
            population's parameters are ranked too.
        seed: The source of the data and of the backend's random numbers.

    Returns:
        The ranks, with ``passed`` and a ``verdict`` in words.

    Raises:
        InputError: If the backend cannot take the model.

    Examples:
        >>> import tseetc
        >>> tseetc.calibrate("exact", datasets=50, steps=9).passed
        True
    """
    backend, model = as_backend(backend), without_data(model or Model())
    check_calibration_size(datasets, steps, updates)
    require_count("seed", seed, least=0)
    if checked_pooling(pool, model) == PARTIAL:
        span, designs = steps or COHORT_STEPS, np.resize(["dense", "gappy"], datasets)
        rank_cohort = partial(cohort_ranks, backend, model, span, updates)
        return _ranked(
            backend, span, designs, lambda index: rank_cohort(designs[index], _generators(seed, index))
        )
    copies = _POOLED_ARMS if pool else 1
    span = -(-(steps or _default_steps(backend, model, copies)) // copies)
    backend.check_reach(model, _costliest_history(model, span, copies))
    designs = np.resize(list(DESIGNS), datasets)

    def rank_one(index: int) -> tuple[dict[str, float], bool]:
        data_rng, rng = _generators(seed, index)
        truth = model.prior.sample(data_rng, 1)
        history = DESIGNS[designs[index]](data_rng, model, truth.pick(0), span, copies)
        posterior = backend.init(model)
        for part in range(1, updates + 1):
            posterior = backend.update(rng, posterior, history.head(history.size * part // updates))
        draws = _reported(rng, backend, posterior) if updates == 1 else backend.sample(rng, posterior, _DRAWS)
        quantities = _ranked_quantities(model, _truth_first(backend, truth, draws), history)
        ranks = {name: fractional_rank(rng, values[0], values[1:]) for name, values in quantities.items()}
        return ranks, backend.converged(posterior)

    return _ranked(backend, span * copies, designs, rank_one)


def _generators(seed: int, index: int) -> list[np.random.Generator]:
    """The data's is apart from the backend's, so that every backend meets the same data."""
    return np.random.default_rng([seed, index]).spawn(2)


def _ranked(
    backend: Backend[Any], steps: int, designs: NDArray, rank_one: Callable[[int], tuple]
) -> Calibration:
    rows, unconverged = [], 0
    with progress(f"Calibrating {backend.name}", len(designs)) as advance:
        for ranks, converged in (map_threads if backend.concurrent else map)(rank_one, range(len(designs))):
            rows.append(ranks)
            unconverged += not converged
            advance(1)
    return Calibration(backend.name, steps, pd.DataFrame(rows, pd.Index(designs, name="design")), unconverged)


def _reported(rng: np.random.Generator, backend: Backend[Any], posterior: Any) -> Arm:
    """Some of the draws that a fit reports. Where those come from ``sample``, only so many are made."""
    if type(backend).draws in (Backend.draws, Exact.draws):
        return backend.sample(rng, posterior, _DRAWS)
    arms = backend.draws(rng, posterior).arms
    shape = arms.initial.shape[:2]
    return arms.pick(np.unravel_index(rng.choice(np.prod(shape), _DRAWS, np.prod(shape) < _DRAWS), shape))


def _ranked_quantities(model: Model, arms: Arm, history: History) -> Quantities:
    """The parameters, and two functions of the data too, without which the prior itself would pass."""
    fit = filter_through(arms, history)[0]
    quantities = distinct_parameters(model, ordered(model, arms)) | {"log likelihood": fit}
    if history.rests.any():
        # The likelihood ratio against the same pulls without their gaps is the sharpest test of those.
        closed = History.pool([History(np.arange(arm.size), arm.outcomes) for arm in history.split()])
        quantities["gain from gaps"] = fit - filter_through(arms, closed)[0]
    return quantities


def _truth_first(backend: Backend[Any], truth: Arm, draws: Arm) -> Arm:
    wanted = [(_DRAWS, *part.shape[1:]) for part in jax.tree.leaves(truth)]
    given = list(map(np.shape, jax.tree.leaves(draws))) if isinstance(draws, Arm) else type(draws).__name__
    if given != wanted:
        raise InputError(f"{backend.name}: sample must return the shapes {wanted}, but gave {given}.")
    return join_arms(np.concatenate, [truth, draws])


def _default_steps(backend: Backend[Any], model: Model, copies: int) -> int:
    def quick(steps: int) -> bool:
        history = _costliest_history(model, steps // copies, copies)
        return estimate_cost(model, history).seconds <= _EXACT_SECONDS

    return next(filter(quick, _STEPS), _STEPS[-1]) if isinstance(backend, Exact) else _STEPS[0]


def _costliest_history(model: Model, span: int, copies: int) -> History:
    """Every other step, with every reward: hidden moves and varied outcomes are what enlarge a posterior."""
    times = np.arange((span - 1) % 2, span, 2)
    return History.pool([History(times, np.arange(len(times)) % (model.reward_count or 1))] * copies)
