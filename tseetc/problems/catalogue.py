"""The built-in problems, and the one way from a name or a path to a problem."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tseetc import naming
from tseetc.errors import InputError, require_count, require_number
from tseetc.model.arm import Arm
from tseetc.model.conjugate import SLIDES_EPSILON
from tseetc.model.settings import Model
from tseetc.problems.problem import MAX_ARMS, Problem, RandomProblem
from tseetc.problems.problem_file import read_problem

PROBLEMS = {name: f"{__name__}:{name}" for name in ("paper", "bayes", "fatigue", "channels", "outreach")}

_PAPER_REWARDS = (-10, 10, 20)

# The chance of being well next: unwell and not called, well and not called, well and called. Then unwell and
# called, for those who respond and for the others, and the share who respond.
_COHORTS: dict[str, Any] = {
    "a": ((0.2, 0.4), (0.6, 0.89), (0.9, 1.0), (0.8, 1.0), (0.1, 0.3), 0.6),
    "b": ((0.01, 0.2), (0.6, 0.9), (0.9, 0.99), (0.8, 0.99), (0.2, 0.4), 0.4),
}


def load_problem(
    problem: str | os.PathLike[str] | Problem | RandomProblem,
    pulls: int | None = None,
    objective: str | None = None,
) -> Problem | RandomProblem:
    """The problem that a name such as ``channels:arms=100``, the path of a TOML file or an object stands for.

    Args:
        problem: ``paper``, ``bayes``, ``fatigue``, ``channels`` or ``outreach``, with any settings after a
            colon; a path; or a problem, which is returned as it is.
        pulls: In place of the problem's own number of pulls a step.
        objective: In place of its own objective: ``pulled`` or ``all``.

    Raises:
        InputError: For an unknown name or setting, or a mistake in the file.

    Examples:
        >>> import tseetc
        >>> tseetc.load_problem("channels:arms=5", pulls=2).arm_count
        5
    """
    if isinstance(problem, Problem | RandomProblem):
        loaded = problem
    elif isinstance(problem, str) and problem.partition(":")[0].strip().lower() in PROBLEMS:
        loaded = replace(naming.build(problem, PROBLEMS, "problem"), name=problem.strip())
    elif isinstance(problem, str | os.PathLike) and os.path.exists(problem):  # noqa: PTH110 (never raises)
        loaded = read_problem(Path(problem))
    else:
        raise InputError(
            f"{problem}: no such problem or file. Give a TOML file or one of {', '.join(PROBLEMS)}."
        )
    given = {
        name: value for name, value in {"pulls": pulls, "objective": objective}.items() if value is not None
    }
    return replace(loaded, **given) if given else loaded  # type: ignore[arg-type]


def load_fixed_problem(
    problem: str | os.PathLike[str] | Problem, pulls: int | None = None, objective: str | None = None
) -> Problem:
    """Like ``load_problem``, for work that needs the parameters."""
    loaded = load_problem(problem, pulls, objective)
    if isinstance(loaded, RandomProblem):
        raise InputError(
            f"{loaded.name} draws new arms for each run, so it has no one solution. "
            "Give a TOML file, or paper, fatigue, channels or outreach."
        )
    return loaded


def paper(arms: int = 2) -> Problem:
    """Identical sticky arms with the reward sets of the slides' experiment. The matrices are our own."""
    arm = Arm([[0.8, 0.2], [0.2, 0.8]], [[0.69, 0.3, 0.01], [0.01, 0.3, 0.69]], None)
    return Problem(_PAPER_REWARDS, _copies(arm, arms), epsilon=SLIDES_EPSILON)


def bayes(arms: int = 2, states: int = 2, action_dependent: bool = False) -> RandomProblem:
    """Arms drawn for each run from the flat prior, as in equation (1), with the rewards of ``paper``."""
    return RandomProblem(
        Model(states, _PAPER_REWARDS, SLIDES_EPSILON, action_dependent=action_dependent), arms
    )


def fatigue() -> Problem:
    """An audience that tires when it is pulled and recovers at rest, beside one that is steady but pays less.

    The best policy rests the first arm before it shows any sign of tiring.
    """
    tiring = Arm(
        transition=[[0.3, 0.7], [0.02, 0.98]],
        emission=[[0.9, 0.1], [0.05, 0.95]],
        initial=None,
        transition_when_pulled=[[0.98, 0.02], [0.6, 0.4]],
    )
    steady = Arm([[0.5, 0.5], [0.5, 0.5]], [[0.55, 0.45], [0.45, 0.55]], None)
    return Problem((0, 1), (tiring, steady), epsilon=SLIDES_EPSILON)


def channels(
    arms: int = 2, up: float | None = None, stay: float | None = None, noise: float = 0.0, seed: int = 0
) -> Problem:
    """Gilbert-Elliott channels, which pay 1 when they are on.

    Args:
        arms: The number of channels.
        up: The chance that a channel that is off comes on. By default each has its own, from 0.05 to 0.4.
        stay: The chance that a channel that is on stays on. By default each has its own, from 0.6 to 0.95.
        noise: The chance that a pull pays as if the channel were in the other state.
        seed: Decides the chances that are not given.
    """
    require_count("arms", arms, most=MAX_ARMS)
    require_count("seed", seed, least=0)
    require_number("noise", noise, most=1)
    on_next = np.random.default_rng(seed).uniform((0.05, 0.6), (0.4, 0.95), (arms, 2))
    for state, (name, chance) in enumerate({"up": up, "stay": stay}.items()):
        if chance is not None:
            require_number(name, chance, most=1)
            on_next[:, state] = chance
    emission = [[1 - noise, noise], [noise, 1 - noise]]
    each = [Arm(transition, emission, None) for transition in np.stack([1 - on_next, on_next], -1)]
    return Problem((0, 1), each, epsilon=SLIDES_EPSILON)


def outreach(
    cohort: str = "a", seen: bool = False, arms: int = 200, pulls: int | None = None, seed: int = 0
) -> Problem:
    """People who are unwell or well, and pay 1 for each step that they are well. A call helps some far more.

    Cohort a has the ranges of the simulation in Mate et al., "Collapsing Bandits" (NeurIPS 2020). In cohort
    b, few people get well without a call.

    Args:
        cohort: ``a`` or ``b``.
        seen: Whether everyone's state is seen at each step, before the choice. If not, only a call shows it.
        arms: The number of people.
        pulls: The calls a step. By default, a tenth of the people.
        seed: Decides each person's chances.
    """
    require_count("arms", arms, most=MAX_ARMS)
    require_count("seed", seed, least=0)
    if str(cohort).lower() not in _COHORTS:
        raise InputError(f"The cohort must be a or b, not {cohort!r}.")
    rng, (*ranges, responsive, unresponsive, share) = (
        np.random.default_rng(seed),
        _COHORTS[str(cohort).lower()],
    )
    recovers, stays, stays_called = (rng.uniform(low, high, arms) for low, high in ranges)
    recovers_called = np.where(
        rng.random(arms) < share, *(rng.uniform(low, high, arms) for low, high in (responsive, unresponsive))
    )
    well_next = np.array([[recovers, stays], [recovers_called, stays_called]]).transpose(2, 0, 1)
    people = [Arm(rest, np.eye(2), None, called) for rest, called in np.stack([1 - well_next, well_next], -1)]
    pulls = max(arms // 10, 1) if pulls is None else pulls
    return Problem((0, 1), people, pulls, objective="all", seen=seen, horizon=50 if seen else 180)


def _copies(arm: Arm, count: int) -> list[Arm]:
    require_count("arms", count, most=MAX_ARMS)
    return [arm] * count
