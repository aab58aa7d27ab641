"""The work of a fit: which backend takes which arms, and where it runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tseetc.errors import InputError, LimitError, require_count
from tseetc.inference.arm_fit import ArmFit, with_beliefs
from tseetc.inference.auto import FEW_PARTICLES, Auto
from tseetc.inference.base import Backend, Draws
from tseetc.inference.hierarchy import Hierarchy
from tseetc.inference.importance import Importance
from tseetc.inference.names import as_backend
from tseetc.inference.parameters import Parameters
from tseetc.inference.population_fit import PopulationFit
from tseetc.io.features import Features
from tseetc.model.history import History
from tseetc.model.labels import as_drawn
from tseetc.model.settings import Model
from tseetc.parallel import map_threads
from tseetc.progress import progress
from tseetc.workers import process_count, run_locally

MANY_ARMS = 32
_BATCH = 32
_WORTH_PROCESSES = 500
_MOST_PROCESSES = 8  # Each holds its own JAX.
_AFTER_IMPORTANCE = Auto(exact_seconds=0.05, particles=FEW_PARTICLES)


@dataclass(frozen=True)
class Fitting[Kept]:
    """One fit of some histories.

    Attributes:
        now: The time that forecasts are for.
        keep: What to keep of each arm's fit. The draws of many arms need never be in memory together.
    """

    histories: Mapping[str, History]
    model: Model
    backend: str | Backend[Any]
    seed: int
    now: int
    keep: Callable[[ArmFit], Kept]

    def __post_init__(self) -> None:
        require_count("seed", self.seed, least=0)
        if not self.histories:
            raise InputError("The log has no arms. Name them with --arms.")

    def apart(self) -> dict[str, Kept]:
        """Each arm on its own. With many, ``auto`` tries importance sampling first."""
        # Longest first: the cores finish together, and a refusal comes before any long wait.
        names = sorted(
            self.histories, key=lambda name: (-self.histories[name].end, -self.histories[name].size)
        )
        engine, kept = as_backend(self.backend), dict[str, Kept]()
        with progress(f"Fitting with {engine.name}", len(names) if len(names) > 1 else None) as advance:

            def finish(answers: dict[str, Kept]) -> None:
                kept.update(answers)
                advance(len(answers))

            if self.backend == "auto" and len(names) > MANY_ARMS:
                short = [name for name in names if Importance.suits(self.model, self.histories[name])]
                self._run(Importance(), short, finish, is_last=False)
                engine, names = _AFTER_IMPORTANCE, [name for name in names if name not in kept]
            self._run(engine, names, finish)
        return {name: kept[name] for name in self.histories}

    def pooled(self) -> dict[str, Kept]:
        """All arms with the same parameters."""
        engine, history = as_backend(self.backend), History.pool(list(self.histories.values()))
        with progress(f"Fitting with {engine.name}"):
            (shared,) = replace(self, histories={"": history})._fits(forecasts=False)
        return self._in_batches(
            lambda names, _: [
                ArmFit(name, self.histories[name], self.now, shared.backend, shared.parameters)
                for name in names
            ]
        )

    def population(self, features: Features | None, strict: bool = True) -> PopulationFit:
        """The population of the arms, which ``partly_pooled`` then takes."""
        engine, matrix = as_backend(self.backend), features and features.of(self.histories)
        prior = Hierarchy.of(self.model, len(self.histories), matrix)  # type: ignore[arg-type]
        posterior = engine.share(
            np.random.default_rng(self.seed), prior, list(self.histories.values()), strict
        )
        return PopulationFit(posterior, features.terms if features else (), self.seed)

    def partly_pooled(self, population: PopulationFit) -> dict[str, Kept]:
        statistics = {
            name: population.beside_arms(each) for name, each in population.posterior.statistics.items()
        }

        def fits(names: Sequence[str], positions: slice) -> list[ArmFit]:
            arms, found = population.arms(positions), []
            for place, name in enumerate(names):
                draws, history = (
                    Draws(arms.pick(place), "chains", statistics=statistics),
                    self.histories[name],
                )
                parameters = Parameters(self.model, history, draws, as_drawn, population.diagnostics)
                found.append(ArmFit(name, history, self.now, "nuts", parameters))
            return found

        return self._in_batches(fits)

    def _in_batches(self, fits_of: Callable[[Sequence[str], slice], list[ArmFit]]) -> dict[str, Kept]:
        names = list(self.histories)

        def batch(start: int) -> dict[str, Kept]:
            fits = fits_of(names[start : start + _BATCH], slice(start, start + _BATCH))
            return {
                fit.name: self.keep(fit) for fit in (with_beliefs(fits) if len(names) > MANY_ARMS else fits)
            }

        return {
            name: each
            for kept in map_threads(batch, range(0, len(names), _BATCH))
            for name, each in kept.items()
        }

    def _run(
        self, engine: Backend[Any], names: Sequence[str], finish: Callable[[dict], None], is_last: bool = True
    ) -> None:
        """Few arms go to threads. Many go to processes, since short fits hold the interpreter's lock."""
        groups = (names[start : start + engine.batch] for start in range(0, len(names), engine.batch))
        tasks = [
            _Batch(
                replace(self, histories={name: self.histories[name] for name in group}, backend=engine),
                is_last,
            )
            for group in groups
        ]

        def run_here(task: _Batch) -> None:
            finish(task())

        # A user's code may not be sendable to a process, which would also compile it again for each arm.
        built_in = type(engine).__module__.startswith("tseetc.") and self.model.program is None
        if engine.concurrent and built_in and len(names) > MANY_ARMS:
            workers = min(process_count(), _MOST_PROCESSES)
            run_locally(tasks, lambda _, kept: finish(kept), workers, run_here, len(names) > _WORTH_PROCESSES)
        else:
            list((map_threads if engine.concurrent else map)(run_here, tasks))

    def _fits(self, forecasts: bool = True) -> list[ArmFit]:
        """All its arms, in one call to the backend."""
        engine, names, histories = (
            as_backend(self.backend),
            list(self.histories),
            list(self.histories.values()),
        )
        # Keyed by name, so that an arm's random numbers depend neither on the others nor on the process.
        rngs = [
            np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=tuple(name.encode())))
            for name in names
        ]
        try:
            posteriors = engine.update_many(
                rngs, [engine.init(self.model)] * len(names), histories, self.seed
            )
        except LimitError as error:
            raise LimitError(f"Arm {names[0]}: {error}" if names[0] else str(error)) from None
        fits = []
        for name, history, rng, posterior in zip(names, histories, rngs, posteriors, strict=True):
            parameters = Parameters(self.model, history, engine.draws(rng, posterior))
            forecast = engine.exact_forecast(posterior, self.now) if forecasts else None
            fits.append(
                ArmFit(name, history, self.now, parameters.raw.source or engine.name, parameters, forecast)
            )
        return (
            with_beliefs(fits) if len({fit.raw.arms.initial.shape for fit in fits}) == 1 < len(fits) else fits
        )


@dataclass(frozen=True)
class _Batch:
    """A task for a thread or a process. Unless it is the last try, it keeps only the fits that converged."""

    fitting: Fitting
    is_last: bool

    def __call__(self) -> dict[str, Any]:
        return {
            fit.name: self.fitting.keep(fit) for fit in self.fitting._fits() if self.is_last or fit.converged
        }

    def __str__(self) -> str:
        return f"arm {', '.join(self.fitting.histories)}"
