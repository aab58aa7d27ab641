"""``tseetc next``"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tseetc.cli.log_options import LogOptions, LogPath
from tseetc.cli.options import (
    FeatureFile,
    Json,
    Minimize,
    ModelOptions,
    Objective,
    PoolOptions,
    Seed,
    command,
    describe_objective,
    describe_reading,
    reading_json,
    split_names,
)
from tseetc.cli.output import console, messages, print_json, print_table, shortened, significant
from tseetc.io.kinds import CALL_LIST
from tseetc.io.outputs import check_outputs
from tseetc.progress import report_without_terminal

if TYPE_CHECKING:
    from tseetc.online.recommend import Prospect, Recommendation

_MOST_NAMES = 50
_MOST_ROWS = 15
_MOST_SCORES = 6


@command
@report_without_terminal()
def next_arm(
    path: LogPath,
    reading: LogOptions,
    modelling: ModelOptions,
    pooling: PoolOptions,
    pulls: Annotated[int, Option(min=1, help="How many arms to pull.")] = 1,
    available: Annotated[str | None, Option(help="The arms to choose from, such as a,b.")] = None,
    at: Annotated[str | None, Option(help="When to pull.", show_default="the step after the log")] = None,
    agent: Annotated[str, Option(help="What chooses.")] = "bayes-ucb",
    backend: Annotated[str, Option(help="The posterior behind the expected rewards.")] = "auto",
    features: FeatureFile = None,
    objective: Objective = None,
    minimize: Minimize = False,
    seed: Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Save the arms to pull, with their gains.")
    ] = None,
    json: Json = False,
) -> None:
    """Say which arm to pull next, and what each is expected to pay."""
    from tseetc.agents.names import AGENTS
    from tseetc.inference.names import BACKENDS
    from tseetc.model.objective import checked_objective
    from tseetc.model.observations import histories, model_for
    from tseetc.naming import check_name

    check_name(agent, AGENTS, "agent")
    check_name(backend, BACKENDS, "backend")
    check_outputs((out, CALL_LIST), inputs=[path, features])
    log = reading.read(path)
    model = model_for(log, modelling.build())
    counted = checked_objective(objective or "pulled", model.action_dependent)
    settings: dict[str, Any] = {
        "pool": pooling.kind,
        "features": reading.features(features),
        "objective": counted,
    }
    histories(log, model)  # refuses an undeclared reward before JAX is loaded

    from tseetc.online.recommend import recommend

    settings |= {"agent": agent, "backend": backend, "seed": seed}
    advice = recommend(
        log, model, pulls=pulls, available=split_names(available), at=at, minimize=minimize, **settings
    )
    if json:
        arms = {name: vars(arm) for name, arm in advice.arms.items()}
        print_json({**reading_json(log, model), **vars(advice), "arms": arms})
    else:
        heading = describe_objective(counted, objective is not None, model.action_dependent)
        _print(advice, "\n".join(filter(None, [describe_reading(log, model), heading])), minimize)
    if out:
        advice.to_csv(out)
        messages.print(f"Saved {out}")


def _print(advice: "Recommendation", reading: str, minimize: bool) -> None:
    for doubt in advice.doubts:
        console.print(f"Doubt: {doubt}", style="bold yellow")
    pull, all_earn = advice.pull, advice.objective == "all"
    more = f" and {len(pull) - _MOST_NAMES:,} more, which --out lists" * (len(pull) > _MOST_NAMES)
    console.print(f"Pull {', '.join(pull[:_MOST_NAMES])}{more}", style="bold", soft_wrap=True)
    pooled = " The arms are partly pooled." * (advice.pool == "partial")
    console.print(f"Time: {advice.time}.{pooled} {reading}")

    def value(arm: "Prospect") -> float:
        return arm.expected_reward if arm.gain is None else arm.gain

    others = sorted(
        advice.arms.keys() - set(pull),
        key=lambda name: (value(advice.arms[name]) * (1 if minimize else -1), name),
    )
    # The first arms that were passed over show how close the choice was.
    shown = pull[: _MOST_ROWS - min(len(others), 3)]
    shown = shown + others[: _MOST_ROWS - len(shown)]
    rows, scores = [], []
    for name in shown:
        arm, label = advice.arms[name], f"{'*' if name in pull else ' '} {shortened(name)}"
        interval = " to ".join(map(significant, arm.gain_interval or arm.interval))
        last_seen = "never" if arm.last_seen is None else arm.last_seen
        rows.append(
            [
                label + " (unavailable)" * (not arm.available),
                significant(value(arm)),
                interval,
                last_seen,
                f"{arm.observations:,}",
            ]
        )
        if arm.score:
            scores.append([label, *map(significant, (sum(arm.score.values()), *arm.score.values()))])
    print_table(
        [
            "Arm (* pull)",
            "Gain from a pull" if all_earn else "Expected reward",
            "90% interval",
            "Last seen",
            "Rows",
        ],
        rows,
    )
    if all_earn:
        console.print(
            "The gain is the reward that one pull adds to the arm's later steps, if no other follows."
        )
    if scores:
        console.print(f"The agent pulls the {'lowest' if minimize else 'highest'} score:")
        parts = ["= gain", "+ what follows"] if all_earn else ["= expected now", "+ what a pull shows"]
        print_table(["Arm", "Score", *parts, "+ bonus for the unknown"], scores[:_MOST_SCORES])
    if len(advice.arms) > len(rows):
        console.print(f"{len(advice.arms) - len(rows):,} more arms are in --json.")
    for note in advice.notes[len(advice.doubts) :]:
        console.print(f"Note: {note}")
