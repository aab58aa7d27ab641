"""``tseetc solve``: the best reward that known parameters allow."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tseetc import naming
from tseetc.cli.checks import check_figure_name
from tseetc.cli.options import Json, Minimize, Objective, Seed, describe_objective
from tseetc.cli.output import console, print_json, print_table
from tseetc.errors import require_number
from tseetc.io.kinds import FIGURE
from tseetc.io.outputs import check_outputs
from tseetc.planning.names import PLANNERS

if TYPE_CHECKING:
    from tseetc.simulation.earnings import Earnings
    from tseetc.simulation.solve import SolvedProblem


def solve(
    problem: Annotated[
        str,
        Argument(metavar="PROBLEM", help="A TOML file, or paper, fatigue, outreach or channels:arms=100."),
    ],
    planner: Annotated[str, Option(help=f"{', '.join(PLANNERS)}, or FILE.py:Class.")] = "auto",
    pulls: Annotated[int | None, Option(min=1, help="Arms to pull at each step.", show_default="1")] = None,
    tolerance: Annotated[float, Option(help="The gap to aim at, as a share of the reward range.")] = 1e-4,
    steps: Annotated[int | None, Option(min=10, help="The length of each of ten simulated runs.")] = None,
    plot: Annotated[Path | None, Option(help="Save the policy's regions or the index curves here.")] = None,
    objective: Objective = None,
    minimize: Minimize = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Bound the optimal reward of a problem whose parameters are known."""
    from tseetc.problems.catalogue import load_fixed_problem

    naming.check_name(planner, PLANNERS, "planner")
    require_number("--tolerance", tolerance, least=1e-9, most=1)
    fixed = load_fixed_problem(problem, pulls, objective)
    check_figure_name(plot)
    check_outputs((plot, FIGURE), inputs=[problem])
    from tseetc.simulation.solve import solve as solve_problem

    solved = solve_problem(fixed, planner, tolerance=tolerance, steps=steps, seed=seed, minimize=minimize)
    if json:
        print_json(_figures(solved))
    else:
        if heading := describe_objective(fixed.objective, objective is not None, fixed.action_dependent):
            console.print(heading, soft_wrap=True)
        _print(solved)
    if plot:
        from tseetc.plots.planning import policy_figure
        from tseetc.plots.style import save_figure

        save_figure(policy_figure(solved), plot)
        if not json:
            console.print(f"Saved {plot}")


def _figures(solved: "SolvedProblem") -> dict[str, Any]:
    return {
        "problem": solved.problem.name,
        "arms": solved.problem.arm_count,
        "pulls": solved.problem.pulls,
        "objective": solved.problem.objective,
        "planner": solved.planner,
        "gain_lower": solved.gain_lower,
        "gain_upper": solved.gain_upper,
        "gap": solved.gap,
        "converged": solved.converged,
        "lower_is_simulated": solved.lower_is_simulated,
        "simulated": solved.simulated.mean,
        "simulated_se": solved.simulated.error,
        "myopic": solved.myopic.mean,
        "myopic_se": solved.myopic.error,
        "best_fixed": solved.best_fixed,
        "indexable": None if solved.indexable is None else bool(solved.indexable.all()),
        "notes": solved.notes,
    }


def _print(solved: "SolvedProblem") -> None:
    problem = solved.problem
    digits = _decimals(
        (solved.table.reward_values[-1] - solved.table.reward_values[0]) * problem.pulls * solved.tolerance
    )

    def simulated(earnings: "Earnings") -> tuple[str, str]:
        return f"{earnings.mean:,.{digits}f}", f"simulated, ± {earnings.error:.2g}"

    unit = 10**digits  # Bounds are rounded outwards, so that they stay bounds.
    upper_basis, lower_basis = ["proven", "simulated, 99.5% sure" if solved.lower_is_simulated else "proven"][
        :: solved.sign
    ]
    rows = [
        ("Optimum, at most", f"{math.ceil(solved.gain_upper * unit) / unit:,.{digits}f}", upper_basis),
        ("Optimum, at least", f"{math.floor(solved.gain_lower * unit) / unit:,.{digits}f}", lower_basis),
        ("This policy", *simulated(solved.simulated)),
        ("Myopic rule", *simulated(solved.myopic)),
        ("Best fixed arm" + "s" * (problem.pulls > 1), f"{solved.best_fixed:,.{digits}f}", "exact"),
    ]
    size = f"{problem.pulls:,} of {problem.arm_count:,} arms a step"
    console.print(f"{problem.name}: {size}, by the {solved.planner} planner")
    print_table(("", "Reward a step", "Basis"), rows)
    verdict = "converged" if solved.converged else "not converged"
    each = " for each pull" * (problem.pulls > 1)
    console.print(f"The bounds are {solved.gap:.2g} of the reward range apart{each}: {verdict}.")
    if solved.indexable is not None and solved.indexable.all():
        console.print("Every arm passed the check of indexability.")
    for note in solved.notes:
        console.print(note)


def _decimals(precision: float) -> int:
    """Enough decimals to show a hundredth of this."""
    return max(0, 2 - int(f"{precision or 1:e}".partition("e")[2]))
