"""How ``fit`` shows a posterior. What many arms share comes first, and then a few of the arms."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from tseetc.cli.output import console, print_table, shortened

if TYPE_CHECKING:
    from tseetc.inference.arm_fit import ArmFit, Credible
    from tseetc.inference.fit import Fit
    from tseetc.inference.population_fit import PopulationFit

_ARMS_IN_FULL = 12
_ARMS_AT_EACH_END = 5
_REWARDS_IN_FULL = 6
_MOST_ROWS = 12
_SUMMARIES = "long-run reward", "gain from a pull"


class Glance(NamedTuple):
    """What the table of many arms shows of each."""

    name: str
    observations: int
    expected_reward: float
    backend: str
    converged: bool
    mostly_prior: bool

    @staticmethod
    def of(arm: "ArmFit") -> Glance:
        return Glance(
            arm.name, arm.history.size, arm.expected_reward, arm.backend, arm.converged, arm.mostly_prior
        )


def print_fit(fitted: "Fit", minimize: bool) -> None:
    arms, is_shared = list(fitted.arms.values()), fitted.pooled or fitted.population
    if fitted.population:
        _print_population(fitted.population, len(arms))
    if fitted.pooled:
        _print_parameters(fitted)
    if len(arms) > _ARMS_IN_FULL or fitted.population:
        print_ranking(list(map(Glance.of, arms)), minimize)
        for note in arms[0].notes if fitted.pooled else ():
            console.print(note, style="yellow")
        return
    for arm in arms:
        _print_arm(arm)
    if not is_shared:
        _print_parameters(fitted)


def population_json(population: "PopulationFit") -> dict[str, Any]:
    """What ``--json`` says of a population."""
    return {
        "converged": population.converged,
        "problems": population.diagnostics.problems,
        "min_ess": population.diagnostics.min_ess,
        "parameters": {name: values.mean((0, 1)) for name, values in population.sites.items()},
        "variation": {
            name: {"mean": each.mean._asdict(), "sd": each.sd._asdict()}
            for name, each in population.variation.items()
        },
        "effects": {
            feature: {name: each._asdict() for name, each in effects.items()}
            for feature, effects in population.effects.items()
        },
    }


def _print_population(population: "PopulationFit", arms: int) -> None:
    for problem in population.diagnostics.problems:
        console.print(f"Not converged: {problem}.", style="bold yellow")
    rows = [[name, *(_interval(part, ()) for part in each)] for name, each in population.variation.items()]
    print_table(
        ["", "mean of the arms", "sd between arms"], rows[:_MOST_ROWS], f"The population of {arms:,} arms"
    )
    if population.effects:
        columns, rows = [name for name in _SUMMARIES if name in population.variation], []
        for term in (term for term in population.terms if term.name in population.effects):
            effects = population.effects[term.name]
            clear = [
                name for name, each in effects.items() if each.lower * each.upper > 0 and name not in columns
            ]
            against = f"against {term.usual}" if isinstance(term.usual, str) else "a unit more"
            figures = (_interval(effects[name], ()) for name in columns)
            rows.append([term.name, shortened(against), *figures, ", ".join(clear[:4]) or "none"])
        print_table(
            ["feature", "", *columns, "entries whose interval excludes 0"], rows, "The features' effects"
        )
    if population.posterior.model.program:
        sites = [(name, _interval(each, ())) for name, each in population.parameters.items()]
        print_table(["site", "posterior"], sites[: 2 * _MOST_ROWS], "The shared sites")
    if population.converged:
        console.print(f"Backend nuts, converged, smallest ESS {population.diagnostics.min_ess:,.0f}")


def print_ranking(arms: list[Glance], minimize: bool) -> None:
    """The best and the worst, and a count of the doubtful."""
    arms = sorted(arms, key=lambda arm: arm.expected_reward, reverse=not minimize)
    is_long = len(arms) > _ARMS_IN_FULL
    rows: list[list[Any]] = [
        [shortened(arm.name), arm.observations, f"{arm.expected_reward:.3g}", arm.backend]
        + ["yes" if flag else "no" for flag in (arm.converged, arm.mostly_prior)]
        for arm in (arms[:_ARMS_AT_EACH_END] + arms[-_ARMS_AT_EACH_END:] if is_long else arms)
    ]
    if is_long:
        rows.insert(_ARMS_AT_EACH_END, [f"({len(arms) - len(rows):,} more)"])
    print_table(["arm", "observations", "next reward", "backend", "converged", "mostly prior"], rows)
    converged, vague = (sum(getattr(arm, flag) for arm in arms) for flag in ("converged", "mostly_prior"))
    console.print(f"Of {len(arms):,} arms, {converged:,} converged and {vague:,} are mostly the prior.")
    console.print("For each arm's states, use --json, or name a few with --arms.")


def _print_arm(arm: "ArmFit") -> None:
    print_table(
        ["state", "pays", "lasts (steps)", "chance now", "pseudo-count"],
        (
            [
                state,
                *(_interval(estimate, state) for estimate in arm.states),
                f"{arm.pseudo_counts[state]:,.1f}",
            ]
            for state in range(arm.model.states)
        ),
        title=f"{shortened(arm.name)}: {arm.history.size:,} observations",
    )
    chances = zip(arm.model.reward_values, arm.forecast, strict=True) if _has_few_rewards(arm) else ()
    listed = "".join(f"; {value:g} with chance {chance:.3f}" for value, chance in chances)
    console.print(f"Next reward: {arm.expected_reward:.4g} on average{listed}")
    facts = [f"Backend {arm.backend}", "converged" if arm.converged else "NOT CONVERGED"]
    facts += [] if arm.min_ess is None else [f"smallest ESS {arm.min_ess:,.0f}"]
    facts += [] if arm.log_evidence is None else [f"log evidence {arm.log_evidence:,.2f}"]
    console.print(", ".join(facts))
    for note in arm.notes:
        console.print(note, style="yellow")
    console.print()


def _print_parameters(fitted: "Fit") -> None:
    from tseetc.inference.arm_fit import Credible
    from tseetc.inference.diagnostics import entries_of
    from tseetc.model.arm import Arm

    for name, arm in fitted.distinct.items():
        states = range(arm.model.states)
        matrices = {
            field: (matrix, [f"to {state}" for state in states]) for field, matrix in arm.draws.moves.items()
        }
        if _has_few_rewards(arm) and arm.model.emission != "state":
            matrices["emission"] = (
                arm.draws.emission,
                [f"reward {value:g}" for value in arm.model.reward_values],
            )
        for field, (matrix, columns) in matrices.items():
            estimate = Credible.of(matrix)
            rows = (
                [state, *(_interval(estimate, (state, to)) for to in range(len(columns)))] for state in states
            )
            print_table(["state", *columns], rows, title=f"{shortened(name)}: {field.replace('_', ' ')}")
        sites = {
            site: values
            for site, values in ({} if arm.model.is_conjugate else arm.sites).items()
            if site.removesuffix("_unshifted") not in Arm._fields or (site == "initial" and arm.model.program)
        }
        if figures := [
            (entry, _interval(Credible.of(values), ())) for entry, values in entries_of(sites).items()
        ]:
            print_table(["site", "posterior"], figures, title=f"{shortened(name)}: parameters")


def _has_few_rewards(arm: "ArmFit") -> bool:
    """Whether there is room for each reward's chance. ``--json`` has them all."""
    return 0 < len(arm.model.rewards or ()) <= _REWARDS_IN_FULL


def _interval(estimate: "Credible", index: Any) -> str:
    """An estimate, to two digits of its interval's width."""
    value, lower, upper = (float(part[index]) for part in estimate)
    width = upper - lower
    if 0 < abs(value) < 1e-6 and width < 1e-6:
        return f"{value:.3g} [{lower:.3g}, {upper:.3g}]"
    decimals = (
        min(max(1 - math.floor(math.log10(width)), 0), 9) if 1e-12 * abs(value) < width < math.inf else 2
    )
    return f"{value:.{decimals}f} [{lower:.{decimals}f}, {upper:.{decimals}f}]"
