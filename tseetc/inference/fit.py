"""From a log to the posterior of each of its arms."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError, LimitError, require_count
from tseetc.inference.arm_fit import ArmFit
from tseetc.inference.auto import FEW_PARTICLES, Auto
from tseetc.inference.base import Backend
from tseetc.inference.names import as_backend
from tseetc.inference.parameters import Parameters
from tseetc.io.kinds import FIT
from tseetc.io.log import Log
from tseetc.io.outputs import write_output
from tseetc.model.history import History
from tseetc.model.observations import histories, model_for
from tseetc.model.settings import Model
from tseetc.parallel import map_threads
from tseetc.progress import progress
from tseetc.workers import process_count, run_locally

if TYPE_CHECKING:
    import pandas
    import xarray

MANY_ARMS = 32
_MOST_PROCESSES = 8  # Each holds its own JAX.
_AUTO_FOR_MANY_ARMS = Auto(exact_seconds=0.05, particles=FEW_PARTICLES)


@dataclass(frozen=True)
class Fit:
    """The posterior of every arm of a log."""

    model: Model
    arms: Mapping[str, ArmFit]
    pooled: bool = False

    @property
    def converged(self) -> bool:
        return all(arm.converged for arm in self.arms.values())

    @property
    def distinct(self) -> Mapping[str, ArmFit]:
        """One arm for each posterior: all of them or, if they are pooled, one named ``pooled``."""
        return {"pooled": next(iter(self.arms.values()))} if self.pooled else self.arms

    def forecast(self) -> dict[str, NDArray[np.float64]]:
        """For each arm, the probability of each reward one step after the log's last time."""
        return {name: arm.forecast for name, arm in self.arms.items()}

    def expected_rewards(self) -> dict[str, float]:
        """For each arm, the mean reward one step after the log's last time."""
        return {name: arm.expected_reward for name, arm in self.arms.items()}

    def summary(self) -> "pandas.DataFrame":
        """A row for each arm and matrix entry: mean, spread, 90% interval and diagnostics."""
        from tseetc.inference.summary import summary

        return summary(self.distinct)

    def to_arviz(self, ordered: bool = True, include: Iterable[str] = (), seed: int = 0) -> "xarray.DataTree":
        """The draws, sampler statistics and data, as ArviZ reads them.

        Args:
            ordered: False keeps the sampler's own numbering of the states.
            include: Any of ``prior``, ``posterior_predictive``, ``log_prior``, ``hidden_states``,
                ``log_likelihood`` (a term for each arm of a pooled fit) and ``sensitivity`` (the log prior
                and the total log likelihood, for power-scaling).
            seed: Of the prior and predictive draws.
        """
        from tseetc.inference.data_tree import TreeBuilder

        return TreeBuilder(self.distinct, self.arms, ordered, seed).build(include)

    def save(self, path: str | Path) -> None:
        """Write ``to_arviz()`` as netCDF, whole or not at all. It replaces only another fit."""
        content = io.BytesIO()  # HDF5 crashes the process if a write to disk fails
        self.to_arviz().to_netcdf(content, engine="h5netcdf")
        write_output(path, FIT, content.getvalue())


def fit(
    log: Log,
    model: Model | None = None,
    backend: str | Backend[Any] = "auto",
    seed: int = 0,
    pool: bool = False,
) -> Fit:
    """Compute the posterior of each arm of a log.

    Args:
        model: By default two states, and the reward values that the log has.
        backend: ``auto``, ``exact``, ``smc``, ``nuts``, ``gibbs``, ``slides``, or a ``Backend``.
        pool: Whether the arms share one transition and emission. Each keeps its own hidden state.
    """
    if not isinstance(log, Log):
        raise InputError(f"fit takes a log, not a {type(log).__name__}. Read it with tseetc.read_log.")
    model = model_for(log, model)
    return fit_histories(histories(log, model), model, backend, seed, pool, log.end)


def fit_histories(
    histories: Mapping[str, History],
    model: Model,
    backend: str | Backend[Any] = "auto",
    seed: int = 0,
    pool: bool = False,
    end: int | None = None,
) -> Fit:
    """``fit`` on each arm's outcomes. ``end`` is the last time, by default that of the last pull."""
    require_count("seed", seed, least=0)
    if not histories:
        raise InputError("The log has no arms. Name them with --arms.")
    now = 1 + (max(int(each.times.max(initial=-1)) for each in histories.values()) if end is None else end)
    evidence = {"": History.pool(list(histories.values()))} if pool else histories
    engine = as_backend(_AUTO_FOR_MANY_ARMS if backend == "auto" and len(evidence) > MANY_ARMS else backend)

    # Longest first: the cores finish together, and a refusal comes before any long wait.
    names = sorted(evidence, key=lambda name: -(evidence[name].rests + 1.0).sum())
    tasks = [_FitArm(name, evidence[name], model, engine, seed, now, pool) for name in names]
    with progress(f"Fitting with {engine.name}", len(tasks) if len(tasks) > 1 else None) as advance:
        fits = _fit_arms(tasks, engine, advance)
    if pool:
        fits = {
            name: ArmFit(name, own, now, fits[""].backend, fits[""].parameters)
            for name, own in histories.items()
        }
    return Fit(model, {name: fits[name] for name in histories}, pool)


@dataclass(frozen=True)
class _FitArm:
    name: str
    history: History
    model: Model
    engine: Backend[Any]
    seed: int
    now: int
    pooled: bool

    def __call__(self) -> ArmFit:
        name, engine = self.name, self.engine
        # Keyed by name, so that its random numbers depend neither on the other arms nor on the process.
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=tuple(name.encode())))
        try:
            posterior = engine.update(rng, engine.init(self.model), self.history)
        except LimitError as error:
            raise LimitError(f"Arm {name}: {error}" if name else str(error)) from None
        parameters = Parameters(self.model, self.history, engine.draws(rng, posterior))
        forecast = None if self.pooled else engine.exact_forecast(posterior, self.now)
        return ArmFit(
            name, self.history, self.now, parameters.raw.source or engine.name, parameters, forecast
        )

    def __str__(self) -> str:
        return f"arm {self.name}"


def _fit_arms(
    tasks: Sequence[_FitArm], engine: Backend[Any], advance: Callable[[float], None]
) -> dict[str, ArmFit]:
    """Few arms go to threads. Many go to processes, since short fits hold the interpreter's lock."""
    fits = {}

    def finish(task: _FitArm, answer: ArmFit) -> None:
        fits[task.name] = answer
        advance(1)

    def run_here(task: _FitArm) -> None:
        finish(task, task())

    # A user's code may not be sendable to a process, which would also compile it again for each arm.
    built_in = type(engine).__module__.startswith("tseetc.") and tasks[0].model.program is None
    if engine.concurrent and built_in and len(tasks) > MANY_ARMS:
        run_locally(tasks, finish, min(process_count(), _MOST_PROCESSES), run_here)
    else:
        list((map_threads if engine.concurrent else map)(run_here, tasks))
    return fits
