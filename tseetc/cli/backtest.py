"""``tseetc backtest``"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tseetc.cli.log_options import LogOptions, LogPath
from tseetc.cli.options import (
    FeatureFile,
    Json,
    Minimize,
    ModelOptions,
    PoolOptions,
    Seed,
    command,
    describe_reading,
    reading_json,
)
from tseetc.cli.output import console, figure_or_dash, print_json, print_table

if TYPE_CHECKING:
    from tseetc.online.backtest import Advantage, ForecastScores, Replay

_MOST_ARMS = 15


@command
def backtest(
    path: LogPath,
    reading: LogOptions,
    modelling: ModelOptions,
    pooling: PoolOptions,
    agent: Annotated[
        list[str] | None,
        Option(help="An agent to replay; repeat it.", show_default="bayes-ucb, sw-ucb, random"),
    ] = None,
    pulls: Annotated[int, Option(min=1, help="How many arms are pulled at each step.")] = 1,
    runs: Annotated[int, Option(min=1, help="Replays of each agent, with other random numbers.")] = 10,
    forecasts: Annotated[bool, Option("--forecasts", help="Score forecasts even on a complete log.")] = False,
    backend: Annotated[str | None, Option(help="The posterior behind forecasts.", show_default="smc")] = None,
    features: FeatureFile = None,
    minimize: Minimize = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Replay agents on a log with every arm at every step. On a partial log, score one-step forecasts."""
    from tseetc.agents.names import AGENTS
    from tseetc.inference.names import BACKENDS
    from tseetc.model.observations import histories, model_for
    from tseetc.naming import check_name

    for spec in agent or ():
        check_name(spec, AGENTS, "agent")
    check_name(backend or "smc", BACKENDS, "backend")
    log = reading.read(path)
    model = modelling.build()
    histories(log, model_for(log, model))  # refuses an undeclared reward before JAX is loaded

    from tseetc.online.backtest import Replay
    from tseetc.online.backtest import backtest as run_backtest

    settings: dict[str, Any] = {
        "pulls": pulls,
        "runs": runs,
        "forecasts": forecasts,
        "pool": pooling.kind,
        "features": reading.features(features),
        "minimize": minimize,
    }
    result = run_backtest(log, model, agent or None, backend=backend, seed=seed, **settings)
    if json:
        mode = "replay" if isinstance(result, Replay) else "forecasts"
        print_json({"mode": mode, **reading_json(log, model), "agents": {}, **_named(vars(result))})
        return
    console.print(f"{log.size:,} observations of {len(log.arms):,} arms. {describe_reading(log, model)}\n")
    if isinstance(result, Replay):
        _print_replay(result)
    else:
        _print_forecasts(result)
    for note in result.notes:
        console.print(f"Note: {note}")


def _print_replay(replay: "Replay") -> None:
    rows = [
        (
            label,
            f"{score.mean_reward:.4g}",
            figure_or_dash(score.mean_reward_se, ".2g"),
            *_compared(score.advantage),
        )
        for label, score in replay.agents.items()
    ]
    rows.append(
        (f"always {', '.join(replay.best_fixed_arms)}", f"{replay.best_fixed_reward:.4g}", "", "", "")
    )
    print_table(
        ["Agent", "Reward", "Error", "Better than the last row by", "Verdict"],
        rows,
        f"Reward a step, over {replay.steps:,} steps and {replay.runs:,} runs",
    )
    console.print(
        "The last row is the best fixed choice, known only with hindsight. The error is over runs; the 95% "
        "interval also allows for the luck of this log."
    )


def _print_forecasts(scores: "ForecastScores") -> None:
    rows = [
        (
            name,
            f"{score.observations:,}",
            f"{score.log_score:.3f} / {score.memoryless_log_score:.3f}",
            *_compared(score.advantage),
        )
        for name, score in [*list(scores.arms.items())[:_MOST_ARMS], ("all arms", scores.overall)]
    ]
    print_table(
        ["Arm", "Pulls", "Model / no memory", "Difference", "Verdict"],
        rows,
        "One-step forecasts from the past alone: mean log probability of what happened",
    )
    if len(scores.arms) > _MOST_ARMS:
        console.print(f"{len(scores.arms) - _MOST_ARMS:,} more arms are in --json.")
    console.print(
        f"Intervals are 95%. The expected reward is off by {scores.overall.rmse:.4g} (root mean square), "
        f"against {scores.overall.memoryless_rmse:.4g} without memory."
    )


def _compared(advantage: "Advantage") -> tuple[str, str]:
    mean, lower, upper = advantage
    verdict = "better" if lower > 0 else "worse" if upper < 0 else "unclear"
    return f"{mean:+.3f} ({lower:+.3f} to {upper:+.3f})", verdict


def _named(value: Any) -> Any:
    """Named tuples as dictionaries, which JSON would otherwise make lists of."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    return {key: _named(item) for key, item in value.items()} if isinstance(value, dict) else value
