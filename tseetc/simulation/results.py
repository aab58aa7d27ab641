"""What an experiment found. Reading, summarising and plotting it needs no JAX."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.io.kinds import TABLE
from tseetc.io.outputs import as_text_cell, write_output
from tseetc.io.results_file import VARIABLES, Contents, read_results, write_results
from tseetc.simulation.estimates import Estimate, growth_exponent, mean_over_runs

if TYPE_CHECKING:
    import pandas as pd


class Score(NamedTuple):
    """One agent at the horizon. Each ``_se`` is a standard error over runs, and NaN after a single run.

    Attributes:
        regret: The mean of the low-variance sum, which has the mean of realised regret up to a bounded term.
        realized_regret: The mean of ``gain * horizon`` less the rewards received.
        mean_reward: The reward a step.
        worst_regret: The largest ``regret`` of any run; ``worst_run`` is that run's number, from 0.
        fits: Posterior fits in all runs, of which ``unconverged`` did not converge.
        seconds: Time spent on the agent, compiling included, summed over workers.
    """

    regret: float
    regret_se: float
    realized_regret: float
    realized_regret_se: float
    mean_reward: float
    mean_reward_se: float
    worst_regret: float
    worst_run: int
    fits: int
    unconverged: int
    seconds: float


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Every run of every agent, at up to a few hundred times.

    In a sweep, ``time`` lists the horizons, and each entry is the end of a separate run of that length.

    Attributes:
        regret: Cumulative regret by the low-variance sum, ``[agent, run, time]``.
        reward: Cumulative reward, ``[agent, run, time]``.
        gain: J on the slides, or a bound above it: what each run's regret is measured against.
        gain_slack: How far each run's ``gain`` may lie above J; infinite where that is not known.
        fits: The number of posterior fits, ``[agent, run]``; ``unconverged`` counts the failed ones.
        settings: The problem, model, agents, seed and versions, as plain values.
        path: The file that these results were read from, or that the experiment saved.

    Examples:
        >>> import tseetc
        >>> tseetc.run("paper", "random", horizon=100, runs=3, workers=1).save("small.nc")
        >>> tseetc.Results.load("small.nc").regret.shape[:2]
        (1, 3)
    """

    agents: tuple[str, ...]
    time: NDArray[np.int64]
    regret: NDArray[np.float64]
    reward: NDArray[np.float64]
    gain: NDArray[np.float64]
    gain_slack: NDArray[np.float64]
    fits: NDArray[np.int64]
    unconverged: NDArray[np.int64]
    seconds: NDArray[np.float64]
    settings: Mapping[str, Any]
    path: Path | None = None

    @classmethod
    def load(cls, path: str | Path) -> Results:
        """Open a file that ``save`` or ``tseetc run`` wrote."""
        agents, arrays, settings = read_results(path)
        return cls(agents, settings=settings, path=Path(path).expanduser(), **arrays)

    def save(self, path: str | Path) -> None:
        """Write a netCDF file, whole or not at all. It replaces only other results."""
        arrays = {name: getattr(self, name) for name in VARIABLES}
        write_results(path, Contents(self.agents, arrays, self.settings))

    @property
    def runs(self) -> int:
        """The number of runs of each agent."""
        return len(self.gain)

    @property
    def horizon(self) -> int:
        """The length of a run; in a sweep, of the longest."""
        return int(self.time[-1])

    @property
    def swept(self) -> bool:
        """Whether ``time`` holds the horizons of a sweep."""
        return bool(self.settings["sweep"])

    @property
    def realized_regret(self) -> NDArray[np.float64]:
        """Cumulative regret by the rewards received, ``[agent, run, time]``."""
        return (self.gain[:, None] * self.time - self.reward) * (-1 if self.settings.get("minimize") else 1)

    @property
    def measure(self) -> str:
        """The kind of regret: averaged over problems drawn from a prior, or on a fixed one."""
        kind = "Bayesian regret" if self.settings["bayesian"] else "Regret"
        return f"{kind} against an upper bound" if self.settings["against_bound"] else kind

    @property
    def benchmark(self) -> str:
        """What regret is measured against, in words."""
        bound, best = (
            ("a lower", "the least cost")
            if self.settings.get("minimize")
            else ("an upper", "the optimal gain")
        )
        what = f"{bound} bound on {best}" if self.settings["against_bound"] else best
        average = " on average" if self.settings["bayesian"] else ""
        problem = self.settings["problem"]
        states = "every arm seen" if problem.get("seen") else "hidden states"
        states += ", all arms earn" * (problem.get("objective") == "all")
        return f"{what} (known parameters, {states}), {self.gain.mean():.5g} a step{average}"

    @property
    def title(self) -> str:
        """The problem and the number of runs, in words."""
        kind = "arms drawn from the prior in each run" if self.settings["bayesian"] else "fixed arms"
        return f"{self.settings['problem']['name']} ({kind}), {self.runs:,} run{'s' * (self.runs > 1)}"

    def index(self, agent: str) -> int:
        """An agent's place along the first axis of the arrays."""
        if agent not in self.agents:
            raise InputError(f"These results have no agent {agent!r}. They have {', '.join(self.agents)}.")
        return self.agents.index(agent)

    def curve(self, agent: str) -> Estimate:
        """An agent's mean regret at each time, with a pointwise 95% confidence band."""
        return mean_over_runs(self.regret[self.index(agent)])

    def score(self, agent: str) -> Score:
        """How an agent stood at the horizon."""
        index = self.index(agent)
        final = self.regret[index, :, -1]
        finals = final, self.realized_regret[index, :, -1], self.reward[index, :, -1] / self.horizon
        value, error, *_ = mean_over_runs(np.stack(finals, -1))
        return Score._make([
            *np.stack([value, error], -1).ravel().tolist(),
            float(final.max()),
            int(final.argmax()),
            int(self.fits[index].sum()),
            int(self.unconverged[index].sum()),
            float(self.seconds[index]),
        ])  # fmt: skip

    def exponent(self, agent: str) -> Estimate:
        """The power of the horizon at which an agent's final regret grows across a sweep."""
        if not self.swept:
            raise InputError(
                "An exponent needs a sweep over horizons: agents such as TSEETC plan by the horizon, so the "
                "slope of one curve does not show it. Use tseetc.sweep, or --horizons."
            )
        return growth_exponent(self.time, self.regret[self.index(agent)])

    def summary(self) -> "pd.DataFrame":
        """A row for each agent: its ``Score`` and, in a sweep, its exponent with a 95% interval."""
        import pandas as pd

        rows = [self.figures(agent) for agent in self.agents]
        return pd.DataFrame(rows, index=pd.Index(self.agents, name="agent")).rename_axis(columns=self.measure)

    def figures(self, agent: str) -> dict[str, float]:
        """An agent's row of the summary."""
        figures = self.score(agent)._asdict()
        if self.swept:
            names = "exponent", "exponent_se", "exponent_lower", "exponent_upper"
            figures.update(zip(names, map(float, self.exponent(agent)), strict=True))
        return figures

    def table(self) -> "pd.DataFrame":
        """The tidy table: a row for each agent, run and time (in a sweep, horizon)."""
        import pandas as pd

        names = ["agent", "run", "horizon" if self.swept else "time"]
        index = pd.MultiIndex.from_product([self.agents, range(self.runs), self.time], names=names)
        columns = {name: getattr(self, name).ravel() for name in ("regret", "realized_regret", "reward")}
        return pd.DataFrame(columns, index).reset_index().assign(measure=self.measure)

    def to_csv(self, path: str | Path) -> None:
        """Write the tidy table. A name that a spreadsheet would run as a formula gains an apostrophe."""
        table = self.table()
        table["agent"] = table["agent"].map({agent: as_text_cell(agent) for agent in self.agents})
        write_output(path, TABLE, table.to_csv(index=False).encode())

    def __repr__(self) -> str:
        scores = {agent: self.score(agent) for agent in self.agents}
        lines = [
            f"  {agent}: {score.regret:,.1f} ± {score.regret_se:,.1f}" for agent, score in scores.items()
        ]
        return "\n".join([f"{self.measure} after {self.horizon:,} steps on {self.title}", *lines])
