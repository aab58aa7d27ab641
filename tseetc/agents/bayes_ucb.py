"""Act on the posterior predictive, which follows every step, with a bonus for what is still unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real
from numpy.typing import NDArray

from tseetc.agents.base import Mind, Task
from tseetc.agents.particles import Particles, advance, after_rests, are_worn, normalised
from tseetc.agents.sampling import SamplingAgent
from tseetc.compiling import in_float64
from tseetc.errors import InputError, require_count, require_number
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.beliefs import was_pulled
from tseetc.model.emission import RULED_OUT
from tseetc.model.filtering import filter_through
from tseetc.model.forgetting import Fading
from tseetc.model.history import EMPTY, History
from tseetc.planning.base import Policy, RewardScale
from tseetc.planning.signals import as_table

_SHORTEST_EPISODE = 4
_OUT_OF_STEP = -1


class Outlook(NamedTuple):
    """The planner's policy for the posterior-mean arms, what their states pay, and its unit of reward."""

    policy: Policy
    pays: AnyArray
    unit: AnyArray


class Plan(NamedTuple):
    """``decay`` is what a step leaves of an observation's weight, or None if nothing fades."""

    particles: Particles
    outlook: Outlook
    confidence: AnyArray
    decay: AnyArray | None

    @property
    def policy(self) -> Policy:
        return self.outlook.policy


class State(NamedTuple):
    """What each step changes.

    Attributes:
        counts: Each arm's pulls, discounted like the observations.
        clock: The next step and the number of pulls, so that ``recall`` can tell what was missed.
        log_likelihood: Each particle's, discounted. None if nothing fades.
    """

    beliefs: AnyArray
    weights: AnyArray
    counts: AnyArray
    clock: AnyArray
    log_likelihood: AnyArray | None


class Score(NamedTuple):
    """The parts of each arm's score, in the unit of the rewards.

    Attributes:
        expected: The reward of a pull now, under the posterior predictive.
        look_ahead: The planner's value of what the pull would show or do, above that of the least such arm.
        bonus: For what is unknown of the arm's long-run mean.
    """

    expected: AnyArray
    look_ahead: AnyArray
    bonus: AnyArray


@dataclass(frozen=True)
class BayesUCB(SamplingAgent):
    """Score each arm by its expected reward, the value of what a pull would show, and a bonus.

    The regret theorem covers only TSEETC.

    Attributes:
        particles: The draws from each posterior that follow every step.
        confidence: The weight of the bonus.
        growth: The share by which the data grows before the planner plans again.
        half_life: The steps after which an observation counts half. By default nothing is forgotten.
    """

    particles: int = 128
    confidence: float = 1.1
    growth: float = 0.1
    half_life: float | None = None

    def __post_init__(self) -> None:
        require_count("particles", self.particles, least=8, most=4096)
        require_number("confidence", self.confidence, most=100)
        require_number("growth", self.growth, most=10)
        super().__post_init__()
        if self.half_life is not None:
            require_number("half_life", self.half_life, most=1e15, strict=True)
            if not self.inference.can_forget:
                raise InputError(
                    f"The backend {self.inference.name} cannot discount old observations, as half_life "
                    "needs. Use smc."
                )

    @property
    def name(self) -> str:
        return "bayes-ucb"

    @staticmethod
    def act(
        plan: Plan, state: State, time: Int[Array, ""], noise: Float[Array, ""], bonus: Float[Array, " arms"]
    ) -> Float[Array, " arms"]:
        return _scores(plan, state, bonus)[0]

    @staticmethod
    def observe(plan: Plan, state: State, time: Int[Array, ""], outcomes: Real[Array, " arms"]) -> State:
        beliefs, chances = advance(plan.particles.arms, state.beliefs, outcomes)
        pulled, is_pooled = was_pulled(outcomes), len(state.weights) < len(outcomes)
        counts, log_likelihood = state.counts + pulled, None
        if plan.decay is None and not is_pooled:
            weights = state.weights * chances
            weights /= weights.sum(-1, keepdims=True)
        else:
            news = jnp.log(chances).sum(0, keepdims=True) if is_pooled else jnp.log(chances)
            if plan.decay is None or state.log_likelihood is None:
                weights = normalised(jnp.log(state.weights) + news)
            else:
                counts, log_likelihood = plan.decay * counts, plan.decay * (state.log_likelihood + news)
                weights = normalised(log_likelihood - plan.particles.drawn_at[: len(news)])
        step = jnp.where(time == state.clock[0], time + 1, _OUT_OF_STEP)
        return State(
            beliefs, weights, counts, jnp.stack([step, state.clock[1] + pulled.sum()]), log_likelihood
        )

    @staticmethod
    def is_due(plan: Plan, state: State) -> AnyArray:
        return are_worn(state.weights).any()

    def init(self, task: Task) -> Mind:
        """All arms start from the same draws of the prior, so that none is favoured by chance."""
        backend, groups = self.backend_for(task), 1 if self.pool else task.arms
        prior = backend.init(task.model)
        particles, beliefs = jax.tree.map(
            lambda part: np.repeat(part, task.arms, 0), self._drawn(task.rng(0), task, prior, [EMPTY], 0)
        )
        weights = np.full((groups, self.particles), 1 / self.particles)
        decay = self.half_life and np.float64(0.5 ** (1 / self.half_life))
        log_likelihood = None if decay is None else np.zeros_like(weights)
        return Mind(
            Plan(particles, self._outlook(task, particles, weights), np.float64(self.confidence), decay),
            State(beliefs, weights, np.zeros(task.arms), np.zeros(2, np.int64), log_likelihood),
            _SHORTEST_EPISODE,
            (prior,) * groups,
        )

    def replan(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        """Renew the particles that are worn, and plan again if the data has grown enough."""
        mind = mind._replace(state=jax.tree.map(np.array, mind.state))
        if worn := np.flatnonzero(are_worn(mind.state.weights)).tolist():
            mind = self._renewed(task, mind, histories, time, worn)
        if time < mind.replan_at:
            return mind
        outlook = self._outlook(task, mind.plan.particles, mind.state.weights)
        length = _SHORTEST_EPISODE + int(self.growth * mind.state.counts.sum() / task.pulls)
        return mind._replace(plan=mind.plan._replace(outlook=outlook), replan_at=time + length)

    def recall(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        """Let the particles rest if steps were only skipped, and otherwise filter every history again."""
        plan, state = mind.plan, jax.tree.map(np.asarray, mind.state)
        (step, pulls), clock = state.clock, np.array([time, sum(history.size for history in histories)])
        if step != _OUT_OF_STEP and pulls == clock[1]:
            beliefs = np.asarray(after_rests(plan.particles.arms.transition, state.beliefs, time - step))
            left = 1.0 if plan.decay is None else plan.decay ** (time - step)
            counts, log_likelihood = (
                left * state.counts,
                jax.tree.map(lambda each: left * each, state.log_likelihood),
            )
        else:
            groups = [histories] if self.pool else [[history] for history in histories]
            filtered = [
                self._filtered(plan.particles.draws(arm), each, time) for arm, each in enumerate(groups)
            ]
            beliefs = np.concatenate([each for each, _ in filtered]).mT
            log_likelihood = np.stack([each for _, each in filtered])
            counts = np.array([self._count(history, time) for history in histories])
        weights = state.weights
        if log_likelihood is not None:
            weights = normalised(log_likelihood - plan.particles.drawn_at[: len(weights)])
        kept = None if plan.decay is None else log_likelihood
        return mind._replace(state=State(beliefs, weights, counts, clock, kept))

    @in_float64
    def explain(self, mind: Mind) -> Score:
        """Why it chooses as it does."""
        scores, expected, bonus = map(np.asarray, _explained(mind.plan, mind.state))
        look_ahead = scores * mind.plan.outlook.unit - expected - bonus
        return Score(expected, look_ahead - look_ahead.min(), bonus)

    def _renewed(
        self, task: Task, mind: Mind, histories: Sequence[History], time: int, worn: list[int]
    ) -> Mind:
        """Update these posteriors and draw from them. The mind's state is changed in place."""
        particles, state = jax.tree.map(np.array, mind.plan.particles), mind.state
        rngs, seen = {group: task.rng(time, group) for group in worn}, self.evidence(histories)
        evidence: dict[int, History | Fading] = {
            group: Fading.of(seen[group], time, self.half_life) if self.half_life else seen[group]
            for group in worn
        }
        mind = self.refit(rngs, task, mind, evidence)
        for group, rng in rngs.items():
            arms = slice(None) if self.pool else slice(group, group + 1)
            fresh, state.beliefs[arms] = self._drawn(rng, task, mind.memory[group], histories[arms], time)
            for old, new in zip(jax.tree.leaves(particles), jax.tree.leaves(fresh), strict=True):
                old[arms] = new
            state.weights[group] = 1 / self.particles
            if state.log_likelihood is not None:
                state.log_likelihood[group] = fresh.drawn_at[0]
        return mind._replace(plan=mind.plan._replace(particles=particles))

    def _drawn(
        self, rng: np.random.Generator, task: Task, posterior: Any, histories: Sequence[History], time: int
    ) -> tuple[Particles, NDArray[np.float64]]:
        """Particles and beliefs for the arms that share a posterior."""
        draws = self.backend_for(task).sample(rng, posterior, self.particles)
        pays = draws.mean_rewards(task.model.rewards)
        draws, pays = draws.relabel(pays.argsort(-1)), np.sort(pays, -1)
        beliefs, log_likelihood = self._filtered(draws, histories, time)
        particles = Particles.of(draws, pays, beliefs.mean(0), log_likelihood)
        return jax.tree.map(lambda part: part[None], particles), beliefs.mT

    def _filtered(self, draws: Arm, histories: Sequence[History], time: int) -> tuple[NDArray, NDArray]:
        """The draws' beliefs about each of these arms, and their log likelihood of all together."""
        total, beliefs = np.zeros(self.particles), []
        for history in histories:
            rests = time - (history.times[-1] + 1 if history.size else 0)
            found, belief = (0, draws.initial) if not time else filter_through(draws, history, int(rests))
            # An agent goes on acting, even where a draw could not have shown the history.
            beliefs.append(np.where(np.isfinite(np.reshape(found, (-1, 1))), belief, draws.initial))
            total += found
        if self.half_life:
            total = Fading.of(History.pool(histories), time, self.half_life).log_likelihood_of(draws)
        return np.stack(beliefs), np.fmax(total, RULED_OUT)

    def _count(self, history: History, time: int) -> float:
        return Fading.of(history, time, self.half_life).powers.sum() if self.half_life else history.size * 1.0

    def _outlook(self, task: Task, particles: Particles, weights: NDArray[np.float64]) -> Outlook:
        table, rewards = as_table(particles.mean_arms(weights), task.model.rewards)
        policy, unit = self.oracle.plan(table, rewards, task.pulls), RewardScale.of(rewards).range or 1.0
        return Outlook(policy, table.emission @ rewards, np.float64(unit))


def _scores(plan: Plan, state: State, tie_break: Array) -> tuple[Array, Array, Array]:
    """The policy's scores with the posterior's expected reward and bonus in place of the mean arms' reward.

    Those two come with them.
    """
    weights, (policy, pays, unit), long_run = state.weights, plan.outlook, plan.particles.long_run
    weighted = weights[:, None] * state.beliefs
    beliefs, expected = weighted.sum(-1), (weighted * plan.particles.pays).sum((1, 2))
    mean = (weights * long_run).sum(-1, keepdims=True)
    variance = (weights * jnp.square(long_run - mean)).sum(-1)
    # Lai's boundary: an arm's bonus grows as it falls behind an even share of the pulls.
    counts = state.counts if len(weights) == len(beliefs) else state.counts.mean(keepdims=True)
    level = 2 * jnp.log(jnp.maximum(counts.mean() / (counts + 1), 1))
    bonus = plan.confidence * jnp.sqrt(variance * jnp.maximum(level - jnp.log1p(level), 0))
    if plan.particles.arms.transition_when_pulled is not None:
        # What a pull pays then depends on the pulls before it, so a well-known arm can be in a new situation.
        now = (state.beliefs * plan.particles.pays).sum(1)
        doubt = (weights * jnp.square(now - expected[:, None])).sum(-1)
        bonus += plan.confidence * jnp.sqrt(doubt * jnp.log1p(counts.mean()))
    extra = expected + bonus - (beliefs * pays).sum(-1)
    return policy.scores(beliefs, tie_break + extra / unit), expected, bonus


@jax.jit
def _explained(plan: Plan, state: State) -> tuple[Array, Array, Array]:
    return _scores(plan, state, jnp.zeros(len(state.counts)))
