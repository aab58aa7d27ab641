"""An experiment in progress: which runs are done, and what is left to hand out."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tseetc.agents.base import Agent
from tseetc.simulation.assignment import Assignment, Entry, Series
from tseetc.simulation.design import Design
from tseetc.simulation.fingerprint import fingerprint, has_user_code, versions
from tseetc.simulation.results import Results
from tseetc.simulation.storage import Storage

# The agents of one run share its benchmark, so they travel together, unless that would leave workers idle.
_LEAST_RUNS_TO_GROUP = 16


class Checkpoint:
    """An experiment's finished runs, in memory and in a storage's journals.

    Runs that involve a user's code are taken over only with ``resume``, since it may have been edited.
    """

    def __init__(self, design: Design, agents: Mapping[str, Agent], storage: Storage | None, resume: bool):
        self._design, self._agents, self._storage = design, agents, storage
        self._journals: dict[Series, str] = {}
        self._done: dict[Series, dict[int, Entry]] = {}
        self.resumed = self.passed_over = 0
        self.may_reuse = True
        self.advance: Callable[[float], None] = lambda steps: None
        for label, agent in agents.items():
            is_users = design.has_user_code or has_user_code(agent)
            # Two of a user's agents may differ in nothing but their code.
            settings = fingerprint([design.world, versions(), agent, is_users and label])
            for horizon in design.horizons:
                series, journal = Series(label, horizon), fingerprint([settings, horizon, design.swept])
                entries = storage.entries(journal) if storage else ()
                done = {entry["run"]: entry for entry in entries if entry["run"] < design.runs}
                if storage and is_users and not resume:
                    storage.supersede(journal)
                    self.may_reuse, self.passed_over, done = False, self.passed_over + len(done), {}
                self._journals[series], self._done[series] = journal, done
                self.resumed += len(done)
        self.fingerprint = fingerprint([list(self._journals.items()), design.runs])

    @property
    def tasks(self) -> list[Assignment]:
        tasks, size = [], len(self._done) if self._design.runs >= _LEAST_RUNS_TO_GROUP else 1
        for run in range(self._design.runs):
            left = [(each, self._agents[each.label]) for each, done in self._done.items() if run not in done]
            groups = (dict(left[start : start + size]) for start in range(0, len(left), size))
            tasks += [Assignment(self._design, run, group, versions()) for group in groups]
        return tasks

    @property
    def steps_left(self) -> int:
        return sum(series.horizon * (self._design.runs - len(done)) for series, done in self._done.items())

    def run_here(self, task: Assignment) -> None:
        for series in task.agents:
            self._keep(series, task.play(series, self.advance))

    def finish(self, task: Assignment, answer: list[Entry]) -> None:
        for series, entry in zip(task.agents, answer, strict=True):
            self._keep(series, entry)
            self.advance(series.horizon)

    def close(self, **settings: Any) -> Results:
        """The results, saved if there is a storage."""
        design, agents = self._design, tuple(self._agents)
        order = itertools.product(agents, range(design.runs), design.horizons)
        entries = [self._done[Series(label, horizon)][run] for label, run, horizon in order]

        def gather(field: str) -> np.ndarray:
            """``[agent, run, the rest]``, where the rest runs over times or over horizons."""
            return np.reshape([entry[field] for entry in entries], (len(agents), design.runs, -1))

        results = Results(
            agents=agents,
            time=design.times,
            regret=gather("regret"),
            reward=gather("reward"),
            gain=gather("gain")[0, :, 0],
            gain_slack=gather("gain_slack")[0, :, 0],
            fits=gather("fits").sum(-1),
            unconverged=gather("unconverged").sum(-1),
            seconds=gather("seconds").sum((1, 2)),
            settings={
                **design.describe(self._agents),
                **settings,
                "against_bound": bool(gather("is_bound").any()),
                "resumed_runs": self.resumed,
                "versions": dict(versions()),
                "fingerprint": self.fingerprint,
            },
        )
        return self._storage.save(results, self._journals.values()) if self._storage else results

    def _keep(self, series: Series, entry: Entry) -> None:
        if self._storage:
            self._storage.append(self._journals[series], entry)
        self._done[series][entry["run"]] = entry
