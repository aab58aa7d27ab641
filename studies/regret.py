"""Regenerate the regret figures of the README and the tables of docs/experiments.md.

    python studies/regret.py [PART ...]

Results are kept under results/regret/, so an interrupted study resumes and a finished part is only redrawn.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tseetc
from tseetc.agents.names import usual_agents
from tseetc.plots.regret import regret_figure
from tseetc.plots.style import save_figure
from tseetc.simulation.estimates import mean_over_runs

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "docs" / "figures"
HORIZON = 50_000
SWEPT_HORIZONS = (2_000, 6_000, 20_000, 60_000, 200_000)


class Part(NamedTuple):
    """One experiment: agents at the slides' horizon, or a sweep."""

    problem: str
    agents: list[str]
    runs: int
    figure: str | None = None
    swept: bool = False


def exploring(*lengths: int) -> list[str]:
    return [f"tseetc:explore={length}" for length in lengths]


def everyone(explore: int) -> list[str]:
    """Every built-in agent, with TSEETC at this setting."""
    return [exploring(explore)[0] if name == "tseetc" else name for name in usual_agents("pulled")]


def tabulated(explore: int) -> list[str]:
    """The agents that the table of the larger problems shows."""
    return [agent for agent in everyone(explore) if agent not in ("thompson", "stay", "discounted-ts")]


# TSEETC's setting is chosen on runs that are also reported, which favours it. Its default is 14 for two arms.
PARTS = {
    "explore-paper": Part("paper", ["tseetc", *exploring(10, 20, 28)], 20),
    "explore-bayes": Part("bayes", ["tseetc", *exploring(4, 5, 6, 8, 10)], 20),
    "paper": Part("paper", usual_agents("pulled"), 100, "regret.png"),
    "bayes": Part("bayes", everyone(6), 100, "regret-bayes.png"),
    "states": Part("bayes:states=3", tabulated(6), 100),
    "arms": Part("bayes:arms=8", tabulated(24), 100),
    "sweep": Part("bayes", ["tseetc"], 40, "exponent.png", swept=True),
}


def compare(part: Part, **saving) -> None:
    results = tseetc.run(part.problem, part.agents, HORIZON, part.runs, **saving)
    print(f"\n## {results.measure}: {results.title}\n\nBenchmark: {results.benchmark}.")
    print(f"It may lie {results.gain_slack.mean():.2g} a step above the optimum.\n")
    print_table(results)
    if "bayes-ucb" in results.agents:
        oracle = results.score("oracle")
        print(f"\noracle earns {oracle.mean_reward:.4f} ± {oracle.mean_reward_se:.4f} a step.")
        for other in sorted(set(results.agents) - {"bayes-ucb", "oracle"}):
            print(f"bayes-ucb has {ratio(results, 'bayes-ucb', other)} of the regret of {other}.")
    if part.figure:
        save_figure(regret_figure(results), FIGURES / part.figure, dpi=100)


def print_table(results: tseetc.Results) -> None:
    print("| Agent | Regret | Realised | Difference / its error | Median run | Worst run | Unconverged |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for agent in sorted(results.agents, key=lambda agent: results.score(agent).regret):
        score, index = results.score(agent), results.index(agent)
        final = results.regret[index, :, -1]
        difference = mean_over_runs(results.realized_regret[index, :, -1] - final)
        print(
            f"| `{agent}` | {score.regret:,.0f} ± {score.regret_se:,.0f} "
            f"| {score.realized_regret:,.0f} ± {score.realized_regret_se:,.0f} "
            f"| {difference.value / difference.error:.1f} | {np.median(final):,.0f} "
            f"| {score.worst_regret:,.0f} | {score.unconverged:,} of {score.fits:,} |"
        )


def ratio(results: tseetc.Results, agent: str, other: str) -> str:
    """One mean regret over another, with the delta method's standard error for paired runs."""
    top, bottom = (results.regret[results.index(each), :, -1] for each in (agent, other))
    value = top.mean() / bottom.mean()
    return f"{value:.3f} ± {mean_over_runs((top - value * bottom) / bottom.mean()).error:.3f}"


def sweep(part: Part, **saving) -> None:
    results = tseetc.sweep(part.problem, part.agents, SWEPT_HORIZONS, part.runs, **saving)
    print(f"\n## {results.measure} across horizons: {results.title}\n")
    print(f"| Agent | {' | '.join(f'{horizon:,}' for horizon in results.time)} | Exponent | 95% interval |")
    print("|---|" + "--:|" * (len(results.time) + 2))
    for agent in results.agents:
        means = " | ".join(f"{mean:,.0f}" for mean in results.curve(agent).value)
        value, _, lower, upper = results.exponent(agent)
        print(f"| `{agent}` | {means} | {value:.2f} | {lower:.2f} to {upper:.2f} |")
    if part.figure:
        save_figure(tseetc.plot_regret(results, log=True).figure, FIGURES / part.figure, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    parser.add_argument("--overwrite", action="store_true", help="replace results kept from other code")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or PARTS:
        saving = {"output": ROOT / "results" / "regret" / f"{name}.nc", "overwrite": options.overwrite}
        report = sweep if PARTS[name].swept else compare
        report(PARTS[name], **saving)


if __name__ == "__main__":
    main()
