"""What a worker is sent, and what it sends back."""

import sysconfig
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tseetc.agents.base import Agent
from tseetc.errors import InputError
from tseetc.simulation.design import Design
from tseetc.simulation.fingerprint import has_user_code, versions
from tseetc.simulation.regret import simulate, truth

Entry = dict[str, Any]
"""One finished run as plain values: the fields of ``Run``, with ``run`` and ``seconds``."""

_LIBRARIES = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1])


class Series(NamedTuple):
    """One agent at one horizon."""

    label: str
    horizon: int


@dataclass(frozen=True, eq=False)
class Assignment:
    """Some agents' play in one run."""

    design: Design
    run: int
    agents: Mapping[Series, Agent]
    versions: Mapping[str, str]

    def __call__(self) -> list[Entry]:
        if different := [name for name, version in versions().items() if version != self.versions.get(name)]:
            raise InputError(
                f"A worker has {different[0]} {versions()[different[0]]}, and this process has "
                f"{self.versions.get(different[0])}, so their numbers could differ. Install the same on both."
            )
        return [self.play(series) for series in self.agents]

    def __str__(self) -> str:
        return f"run {self.run} of {', '.join(dict.fromkeys(series.label for series in self.agents))}"

    def play(self, series: Series, advance: Callable[[int], None] | None = None) -> Entry:
        design, agent = _first_copy(self.design), self.agents[series]
        with user_errors(f"The agent {series.label} failed in run {self.run}", agent, design):
            truth(design.problem, design.seed, self.run)  # solved once for all agents, on no agent's clock
            start = time.perf_counter()
            played = simulate(
                design.problem,
                agent,
                model=design.model,
                horizon=series.horizon,
                seed=design.seed,
                run=self.run,
                times=design.times_within(series.horizon),
                advance=advance,
            )
        if design.minimize:
            played = played._replace(reward=-played.reward, gain=-played.gain)
        values = {name: np.asarray(value).tolist() for name, value in played._asdict().items()}
        return {"run": self.run, "seconds": time.perf_counter() - start, **values}


@contextmanager
def user_errors(what: str, agent: Agent, design: Design) -> Iterator[None]:
    """Where a user's code takes part, report an error by the last line of theirs that it passed through."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not (design.has_user_code or has_user_code(agent)):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, _LIBRARIES))]
        place = (own or frames)[-1]
        raise InputError(
            f"{what}, at {place.filename}, line {place.lineno}: {type(error).__name__}: {error}"
        ) from error


@lru_cache(maxsize=4)
def _first_copy(design: Design) -> Design:
    """Each task brings a worker a new copy of the problem, but solutions are remembered by identity."""
    return design
