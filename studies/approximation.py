"""Set the error and the cost of graded posteriors against the regret of the agents that use them.

    python studies/approximation.py

Prints the tables of docs/approximation.md and draws docs/figures/approximation.png.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tseetc.agents.names import as_agent
from tseetc.inference.base import Backend
from tseetc.inference.diagnostics import free_parameters
from tseetc.inference.names import as_backend
from tseetc.model.labels import ordered
from tseetc.plots.style import COLORS, new_figure, save_figure
from tseetc.problems.catalogue import load_problem
from tseetc.simulation.regret import simulate, truth

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "approximation.png"
SEED = 2
CHECKED_RUNS = 3
DEFAULT = "smc 128"
BACKENDS = {
    **{f"smc {count}": f"smc:particles={count}" for count in (8, 16, 32, 128, 512)},
    **{f"nuts {count}": f"nuts:chains=1,warmup={count},draws_per_chain={count}" for count in (10, 100)},
    "slides": "slides",
    "exact": "exact",
}


class Trial(NamedTuple):
    problem: str
    horizon: int
    agent: str
    runs: int
    backends: list[str]
    reference: str = "smc:particles=1024,populations=1"

    @property
    def title(self) -> str:
        return f"{self.agent} on {self.problem}, {self.horizon:,} steps"


LONG = [name for name in BACKENDS if name != "exact"]
SHORT = ["smc 8", DEFAULT, "slides", "exact"]
TRIALS = [
    Trial("paper", 10_000, "thompson", 8, LONG),
    Trial("paper", 10_000, "tseetc", 8, LONG),
    Trial("bayes", 10_000, "thompson", 16, ["smc 16", "smc 32", DEFAULT, "slides"]),
    Trial("paper", 40, "thompson", 8, SHORT, "exact"),
    Trial("paper", 60, "tseetc:explore=4", 8, SHORT, "exact"),
]


class Row(NamedTuple):
    trial: str
    backend: str
    error: float
    seconds: float
    regret: float
    regret_se: float
    worst: float
    unconverged: float


@dataclass
class Watched(Backend):
    """Another backend, whose latest history and posterior can be looked at after a run."""

    inner: Backend
    latest: list = field(default_factory=list)

    def init(self, model):
        return self.inner.init(model)

    def update(self, rng, posterior, history):
        self.latest = [history, self.inner.update(rng, posterior, history)]
        return self.latest[1]

    def sample(self, rng, posterior, draws):
        return self.inner.sample(rng, posterior, draws)

    def converged(self, posterior):
        return self.inner.converged(posterior)


def posterior_error(watched: Watched, reference: Backend, model, rng: np.random.Generator) -> float:
    """The parameters' mean Wasserstein distance from the reference, in its standard deviations."""
    history, posterior = watched.latest
    fits = (watched, posterior), (reference, reference.update(rng, reference.init(model), history))
    ours, right = (
        np.sort(list(free_parameters(model, ordered(model, backend.sample(rng, fit, 4000))).values()))
        for backend, fit in fits
    )
    return float(np.mean(np.abs(ours - right).mean(1) / right.std(1)))


def measure(trial: Trial) -> Iterator[Row]:
    problem, reference, agent = (
        load_problem(trial.problem),
        as_backend(trial.reference),
        as_agent(trial.agent),
    )
    for name in trial.backends:
        watched = Watched(replace(agent, backend=BACKENDS[name]).inference)
        rng, runs, seconds, errors = np.random.default_rng(SEED), [], [], []
        for run in range(trial.runs):
            truth(problem, SEED, run)  # Solved ahead, so that it is not timed.
            start = time.process_time()
            runs.append(
                simulate(problem, replace(agent, backend=watched), horizon=trial.horizon, seed=SEED, run=run)
            )
            seconds.append(time.process_time() - start)
            if run < CHECKED_RUNS:
                errors.append(posterior_error(watched, reference, problem.model, rng))
        regrets = np.array([run.regret[0] for run in runs])
        yield Row(
            trial.title,
            name,
            np.mean(errors),
            np.median(seconds),  # The first runs also compile.
            regrets.mean(),
            regrets.std(ddof=1) / np.sqrt(trial.runs),
            regrets.max(),
            sum(run.unconverged for run in runs) / sum(run.fits for run in runs),
        )


def print_table(rows: list[Row]) -> None:
    unit = next(row.seconds for row in rows if row.backend == DEFAULT)
    print(f"\n### {rows[0].trial}\n")
    print("| Backend | Error | Cost | Regret | Worst run | Unconverged |\n|---|---:|---:|---:|---:|---:|")
    for row in rows:
        print(
            f"| {row.backend} | {row.error:.2f} | {row.seconds / unit:.1f} "
            f"| {row.regret:,.0f} ± {row.regret_se:,.0f} | {row.worst:,.0f} | {row.unconverged:.0%} |",
            flush=True,
        )


def draw(tables: list[list[Row]]) -> None:
    figure = new_figure(10.5, 3.8)
    colors = dict(zip(("smc", "nuts", "slides"), COLORS, strict=False))
    for ax, rows in zip(figure.subplots(1, len(tables), sharex=True), tables, strict=True):
        for family, members in groupby(rows, lambda row: row.backend.split()[0]):
            group = list(members)
            errors, regrets, bars = np.array([(row.error, row.regret, 2 * row.regret_se) for row in group]).T
            ax.errorbar(errors, regrets, bars, marker="o", capsize=2, color=colors[family], label=family)
            for row, bar in zip(group, bars, strict=True):
                # The most accurate points nearly coincide, so some labels go below the bars.
                side = 1 if family == "smc" and row is not group[-1] else -1
                ax.annotate(
                    row.backend.partition(" ")[2],
                    (row.error, row.regret + side * bar),
                    (-4 if family == "nuts" else 4, 8 * side),
                    textcoords="offset points",
                    ha="left" if family == "nuts" else "right",
                    va="center",
                    color=colors[family],
                    fontsize=8,
                )
        ax.margins(y=0.1)
        ax.set_xlim(0.03, 50)
        ax.set(
            xscale="log", yscale="log", title=rows[0].trial, xlabel="Posterior error (standard deviations)"
        )
    figure.axes[0].set_ylabel("Regret, ± 2 standard errors")
    figure.axes[0].legend()
    save_figure(figure, FIGURE, dpi=100)


def main() -> None:
    tables = []
    for trial in TRIALS:
        tables.append(list(measure(trial)))
        print_table(tables[-1])
    draw(tables[:3])


if __name__ == "__main__":
    main()
