"""Simulated data whose true arm is known: dense, gappy, or chosen by an agent as the rewards came in."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from tseetc.agents.base import Agent, Mind, Task
from tseetc.io.log import Log
from tseetc.model.arm import AnyArray, Arm, stack_arms
from tseetc.model.beliefs import was_pulled
from tseetc.model.history import History
from tseetc.model.predictive import draw_outcomes
from tseetc.model.settings import Model
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import HiddenChains

STICKY_ARM = Arm(
    transition=np.array([[0.9, 0.1], [0.1, 0.9]]),
    emission=np.array([[0.8, 0.2], [0.2, 0.8]]),
    initial=np.array([0.5, 0.5]),
)


def example_log(observations: int = 100, seed: int = 0) -> Log:
    """Consecutive pulls of an arm that stays with chance 0.9, and pays its state with chance 0.8.

    Args:
        observations: The number of pulls.
        seed: The source of the simulation.

    Returns:
        A log of one arm, named ``example``.

    Examples:
        >>> import tseetc
        >>> tseetc.example_log(40).size
        40
    """
    history = observe(np.random.default_rng(seed), STICKY_ARM, [np.arange(observations)])
    return Log.from_arrays(history.times, history.outcomes, arms="example")


def log_from_prior(model: Model, seed: int, observations: int = 100) -> Log:
    """Consecutive pulls of one arm from a model's prior."""
    rng = np.random.default_rng(seed)
    history = observe(rng, model.prior.sample(rng, 1).pick(0), [np.arange(observations)])
    return Log.from_arrays(history.times, model.rewards_of(history.outcomes), arms="example")


def observe(rng: np.random.Generator, arm: Arm, schedules: list[AnyArray]) -> History:
    """Pull copies of an arm, each at the times of one schedule, and pool what they show."""
    blank = History.pool([History.of(times, np.zeros(len(times))) for times in schedules])
    return blank._replace(outcomes=draw_outcomes(rng, stack_arms([arm]), blank)[0])


def dense(rng: np.random.Generator, model: Model, arm: Arm, steps: int, copies: int) -> History:
    """A pull at every step."""
    return observe(rng, arm, [np.arange(steps)] * copies)


def gappy(rng: np.random.Generator, model: Model, arm: Arm, steps: int, copies: int) -> History:
    """Pulls at random, mostly two steps apart. Of all gaps, that misleads most: flipping looks sticky."""
    schedules = np.cumsum(rng.choice([1, 2, 3, 6], (copies, steps), p=[0.2, 0.7, 0.06, 0.04]), axis=1) - 1
    return observe(rng, arm, [times[times < steps] for times in schedules])


def adaptive(rng: np.random.Generator, model: Model, arm: Arm, steps: int, copies: int) -> History:
    """The pulls of an agent that leaves an arm after a poor reward, so that gaps depend on the outcomes."""
    rivals = [model.prior.sample(rng, 1).pick(0)] * copies
    task = Task(model, 2 * copies, pulls=copies, horizon=steps, seed=int(rng.integers(2**31)))
    trace = play(
        WinStayLoseShift(), task, HiddenChains.of(stack_arms([arm] * copies + rivals), task.seed, run=0)
    )
    return History.pool(trace.histories(task.arms)[:copies])


DESIGNS: dict[str, Callable[[np.random.Generator, Model, Arm, int, int], History]] = {
    design.__name__: design for design in (dense, gappy, adaptive)
}


@dataclass(frozen=True)
class WinStayLoseShift(Agent):
    """Prefer an arm that just paid in the upper half of the rewards, then one that rested."""

    def init(self, task: Task) -> Mind:
        model = task.model
        middle = (
            len(model.reward_values) // 2
            if model.is_finite
            else np.median(model.prior.typical[1].emission.mean)
        )
        return Mind(plan=np.asarray(middle), state=np.zeros(task.arms))

    @staticmethod
    def act(plan: AnyArray, state: AnyArray, time: AnyArray, noise: AnyArray, bonus: AnyArray) -> AnyArray:
        return state

    @staticmethod
    def observe(plan: AnyArray, state: AnyArray, time: AnyArray, outcomes: AnyArray) -> AnyArray:
        return jnp.where(was_pulled(outcomes), jnp.where(outcomes >= plan, 1.0, -1.0), 0.0)
