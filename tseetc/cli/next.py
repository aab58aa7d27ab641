"""``tseetc next``"""

from dataclasses import asdict
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tseetc.cli.log_options import LogOptions, LogPath
from tseetc.cli.options import (
    Json,
    Minimize,
    ModelOptions,
    Pool,
    Seed,
    command,
    describe_reading,
    reading_json,
    split_names,
)
from tseetc.cli.output import console, print_json, print_table

if TYPE_CHECKING:
    from tseetc.online.recommend import Recommendation

_MOST_ROWS = 30


@command
def next_arm(
    path: LogPath,
    reading: LogOptions,
    modelling: ModelOptions,
    pulls: Annotated[int, Option(min=1, help="How many arms to pull.")] = 1,
    available: Annotated[str | None, Option(help="The arms to choose from, such as a,b.")] = None,
    at: Annotated[str | None, Option(help="When to pull.", show_default="the step after the log")] = None,
    agent: Annotated[str, Option(help="What chooses.")] = "bayes-ucb",
    backend: Annotated[str, Option(help="The posterior behind the expected rewards.")] = "auto",
    pool: Pool = False,
    minimize: Minimize = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Say which arm to pull next, and what each is expected to pay."""
    from tseetc.agents.names import AGENTS
    from tseetc.inference.names import BACKENDS
    from tseetc.model.observations import histories, model_for
    from tseetc.naming import check_name

    check_name(agent, AGENTS, "agent")
    check_name(backend, BACKENDS, "backend")
    log = reading.read(path)
    model = model_for(log, modelling.build())
    histories(log, model)  # refuses an undeclared reward before JAX is loaded

    from tseetc.online.recommend import recommend

    settings: dict[str, Any] = {"agent": agent, "backend": backend, "pool": pool, "seed": seed}
    advice = recommend(
        log, model, pulls=pulls, available=split_names(available), at=at, minimize=minimize, **settings
    )
    if json:
        print_json({**reading_json(log, model), **asdict(advice, dict_factory=_with_iso_dates)})
    else:
        _print(advice, describe_reading(log, model), minimize)


def _print(advice: "Recommendation", reading: str, minimize: bool) -> None:
    for doubt in advice.doubts:
        console.print(f"Doubt: {doubt}", style="bold yellow")
    console.print(f"Pull {', '.join(advice.pull)}", style="bold")
    console.print(f"Time: {advice.time}. {reading}")
    pulled = set(advice.pull)
    ranked = sorted(
        advice.arms.items(),
        key=lambda item: (item[0] not in pulled, item[1].expected_reward * (1 if minimize else -1)),
    )
    rows = [
        (
            name + ("" if arm.available else " (unavailable)"),
            f"{arm.expected_reward:#.3g}",
            "{:#.3g} to {:#.3g}".format(*arm.interval),
            "never" if arm.last_seen is None else arm.last_seen,
            f"{arm.observations:,}",
        )
        for name, arm in ranked[:_MOST_ROWS]
    ]
    print_table(["Arm", "Expected reward", "90% interval", "Last seen", "Pulls"], rows)
    if scores := [(name, arm.score.values()) for name, arm in ranked[:_MOST_ROWS] if arm.score]:
        console.print(f"The agent pulls the {'lowest' if minimize else 'highest'} score:")
        print_table(
            ["Arm", "Score", "= expected now", "+ what a pull shows", "+ bonus for the unknown"],
            [(name, *(f"{part:#.3g}" for part in (sum(parts), *parts))) for name, parts in scores],
        )
    if len(ranked) > len(rows):
        console.print(f"{len(ranked) - len(rows):,} more arms are in --json.")
    for note in advice.notes[len(advice.doubts) :]:
        console.print(f"Note: {note}")


def _with_iso_dates(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value.isoformat() if isinstance(value, date) else value for key, value in items}
