"""Compare agents on a problem: once, or across horizons. JAX is loaded only once the input is checked."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle

from tseetc import naming
from tseetc.agents.base import Agent
from tseetc.agents.names import AGENTS, as_agent, usual_agents
from tseetc.errors import InputError, require_count
from tseetc.model.settings import Model
from tseetc.problems.catalogue import load_problem
from tseetc.problems.problem import Problem, RandomProblem, completed_for
from tseetc.progress import progress
from tseetc.simulation.design import MAX_WORKERS, Design
from tseetc.simulation.results import Results
from tseetc.simulation.storage import Storage

AnyProblem = str | Path | Problem | RandomProblem

_STEPS_OF_A_LARGE_JOB = 30_000_000


def run(
    problem: AnyProblem = "paper",
    agents: Any = None,
    horizon: int | list[int] | tuple[int, ...] | None = None,
    runs: int = 100,
    seed: int = 0,
    *,
    model: Model | None = None,
    pulls: int | None = None,
    objective: str | None = None,
    pool: bool | str = False,
    minimize: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    output: str | Path | None = None,
    overwrite: bool = False,
    resume: bool = False,
) -> Results:
    """Play each agent on a problem, and measure its regret. The defaults are the slides' experiment.

    A run's numbers depend on the seed and its own number, and not on the other agents or on where it ran.

    Args:
        problem: A built-in name such as ``paper`` or ``bayes``, the path of a problem file, or an object.
        agents: Names such as ``tseetc:explore=20`` or objects, your own included: one, a list, or a
            dictionary from labels. By default, every built-in agent that can play this problem.
        horizon: The steps in a run, T on the slides. Several make a sweep. By default the problem's
            own, which is 50,000 for all but ``outreach``.
        runs: Independent runs of each agent.
        seed: The source of all random numbers.
        model: What the agents assume. By default, the problem's sizes and the default prior. Another family,
            or a program of your own, is also the prior from which ``bayes`` draws its arms.
        pulls: The arms pulled at each step, in place of the problem's own number.
        objective: ``pulled`` or ``all``, in place of the problem's own.
        pool: What the agents that can should assume: True if all arms share their parameters, and
            ``"partial"`` if they come from one population.
        minimize: Whether lower is better. Regret is then the cost above the least that is possible.
        workers: The number of processes. By default every core, once the job proves long enough.
        scheduler: The address of a Dask scheduler, to use its workers instead.
        output: Where to save: a ``.nc`` file, or a folder. With it, an interrupted experiment resumes.
        overwrite: Whether ``output`` may replace results that are already there. No other file is replaced.
        resume: Whether to reuse saved runs that involve your own agent, backend, planner or model. It is your
            word that the code has not changed. Other runs are reused without it.

    Returns:
        Every run's cumulative regret and reward.

    Raises:
        InputError: If a named agent cannot play the problem. That is found before the first run.
        LimitError: For more than 200,000 runs, or 100,000,000 pulls in one.

    Examples:
        >>> import tseetc
        >>> results = tseetc.run("paper", ["stay", "random"], horizon=1000, runs=5, workers=1)
        >>> results.score("stay").regret < results.score("random").regret
        True
    """
    loaded = load_problem(problem, pulls, objective)
    horizon = loaded.horizon if horizon is None else horizon
    horizons = tuple(horizon) if isinstance(horizon, list | tuple) else (horizon,)
    if (
        isinstance(problem, str)
        and isinstance(loaded, RandomProblem)
        and model
        and not (model.is_conjugate or model.population)
    ):
        loaded = replace(loaded, model=model)
    model = completed_for(model or loaded.model, loaded)
    if minimize:
        loaded, model = loaded.negated(), model.negated()
    design = Design(loaded, model, horizons, runs, seed, bool(minimize))
    if workers is not None:
        require_count("workers", workers, most=MAX_WORKERS)
        if scheduler is not None:
            raise InputError("Give workers or a scheduler, not both: a cluster has workers of its own.")
    storage = None if output is None else Storage(output, overwrite)
    players = labelled_agents(usual_agents(loaded.objective) if agents is None else agents, pool)
    design.check_size(len(players))
    players, left_out = _able_to_play(design, players, all_must=agents is not None)
    from tseetc.simulation.checkpoint import Checkpoint
    from tseetc.workers import process_count, run_locally, run_on_cluster

    if workers != 1:
        _require_portable({**players, "The problem or its model": design})
    checkpoint = Checkpoint(design, players, storage, resume)
    if storage and (finished := storage.finished(checkpoint.fingerprint, checkpoint.may_reuse)):
        return finished
    if checkpoint.passed_over:
        print(
            f"Starting afresh: {checkpoint.passed_over:,} saved runs involve your own code, which may have "
            "changed since. If it has not, --resume takes such runs over.",
            file=sys.stderr,
        )
    description = f"Resuming after {checkpoint.resumed:,} runs" if checkpoint.resumed else "Running"
    with progress(description, checkpoint.steps_left) as checkpoint.advance:
        if scheduler is None:
            here = checkpoint.run_here if workers in (None, 1) else None
            is_large = checkpoint.steps_left >= _STEPS_OF_A_LARGE_JOB
            run_locally(checkpoint.tasks, checkpoint.finish, workers or process_count(), here, is_large)
        else:
            run_on_cluster(checkpoint.tasks, checkpoint.finish, scheduler)
    return checkpoint.close(left_out=left_out)


def sweep(
    problem: AnyProblem = "bayes",
    agents: Any = None,
    horizons: Iterable[int] = (2_000, 6_000, 20_000, 60_000, 200_000),
    runs: int = 100,
    seed: int = 0,
    **options: Any,
) -> Results:
    """Do as ``run``, with its options, at several horizons, for ``Results.exponent`` to fit.

    Args:
        problem: As in ``run``.
        agents: As in ``run``.
        horizons: Two or more lengths of a run, in steps. Each has its own runs.
        runs: Of each agent at each horizon.
        seed: The source of all random numbers.
        **options: Those of ``run``.

    Returns:
        Results whose ``time`` lists the horizons.

    Examples:
        >>> import tseetc
        >>> results = tseetc.sweep("paper", "random", horizons=[500, 5000], runs=5, workers=1)
        >>> round(float(results.exponent("random").value), 1)
        1.0
    """
    listed = list(horizons) if isinstance(horizons, Iterable) else [horizons]
    if len(listed) < 2:
        raise InputError(f"A sweep needs at least two horizons, such as 2000 and 20000, not {listed}.")
    return run(problem, agents, listed, runs, seed, **options)


def _require_portable(values: Mapping[str, object]) -> None:
    """Refuse now, by its label, anything that could not be sent to another process later."""
    for label, value in values.items():
        try:
            cloudpickle.dumps(value)
        except Exception as error:
            raise InputError(
                f"{label} cannot be sent to other processes: {error}. Create that part once a run has "
                "started, or use one worker."
            ) from error


def _able_to_play(
    design: Design, agents: dict[str, Agent], all_must: bool
) -> tuple[dict[str, Agent], dict[str, str]]:
    """The agents that can see every run through, and why the others cannot."""
    from tseetc.simulation.assignment import user_errors
    from tseetc.simulation.regret import check

    refusals: dict[str, str] = {}
    for label, agent in agents.items():
        try:
            for horizon in design.horizons:
                with user_errors(f"The agent {label} failed before its first run", agent, design):
                    check(design.problem, agent, model=design.model, horizon=horizon)
        except InputError as error:
            refusals[label] = str(error)
            if all_must or len(refusals) == len(agents):
                raise
    return {label: agent for label, agent in agents.items() if label not in refusals}, refusals


def labelled_agents(agents: Any, pool: bool | str) -> dict[str, Agent]:
    """Agents by label. A name is its own label, and objects of one kind are numbered."""
    if isinstance(agents, Mapping):
        return {str(label): as_agent(agent, pool) for label, agent in agents.items()}
    given = agents if isinstance(agents, list | tuple) else [agents]
    names = [each for each in given if isinstance(each, str)]
    for name in names:
        naming.check_name(name, AGENTS, "agent")
        if names.count(name) > 1:
            raise InputError(f"The agent {name!r} is listed twice. Give each once.")
    labelled: dict[str, Agent] = {}
    for each in given:
        agent = as_agent(each, pool)
        label = stem = each if isinstance(each, str) else agent.name
        number = 1
        while not isinstance(each, str) and (label in labelled or label in names):
            number += 1
            label = f"{stem} {number}"
        labelled[label] = agent
    return labelled
