"""Act on the posterior predictive, which follows every step, with a bonus for what is still unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real
from numpy.typing import NDArray

from tseetc.agents.base import Mind, Task
from tseetc.agents.particles import Particles, advance, after_rests, are_worn, look, normalised
from tseetc.agents.predictive_score import Outlook, Plan, Score, State, explained, scores, weighed
from tseetc.agents.sampling import SamplingAgent
from tseetc.compiling import in_float64
from tseetc.errors import InputError, require_count, require_number
from tseetc.model.arm import AnyArray, Arm
from tseetc.model.batches import filter_histories
from tseetc.model.beliefs import was_pulled, was_shown
from tseetc.model.emission import RULED_OUT
from tseetc.model.filtering import draws_first
from tseetc.model.forgetting import Fading
from tseetc.model.history import EMPTY, History
from tseetc.model.objective import long_run_mean, pull_gains
from tseetc.model.population import PARTIAL, has_population
from tseetc.planning.base import RewardScale
from tseetc.planning.signals import as_table

_SHORTEST_EPISODE = 4
_OUT_OF_STEP = -1
_ARMS_AT_ONCE = 256
_ARMS_FOR_A_POPULATION = 30
_WORN_IN_A_POPULATION = 0.2


@dataclass(frozen=True)
class BayesUCB(SamplingAgent):
    """Score each arm by its expected reward, the value of what a pull would show, and a bonus.

    The regret theorem covers only TSEETC.

    Attributes:
        particles: The draws from each posterior that follow every step.
        confidence: The weight of the bonus.
        growth: The share by which the data grows before the planner plans again.
        half_life: The steps after which an observation counts half. By default nothing is forgotten.

    Examples:
        >>> import tseetc
        >>> results = tseetc.run("paper", [tseetc.BayesUCB(), "random"], horizon=2000, runs=2, workers=1)
        >>> ours, chance = map(results.score, results.agents)
        >>> ours.regret < chance.regret
        True
    """

    particles: int = 128
    confidence: float = 1.0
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
        return scores(plan, state, bonus)[0]

    @staticmethod
    def observe(plan: Plan, state: State, time: Int[Array, ""], outcomes: Real[Array, " arms"]) -> State:
        beliefs, chances = advance(plan.particles.arms, state.beliefs, outcomes)
        state = weighed(
            plan,
            state._replace(beliefs=beliefs),
            chances,
            was_shown(outcomes),
            was_pulled(outcomes),
            plan.decay,
        )
        step = jnp.where(time == state.clock[0], time + 1, _OUT_OF_STEP)
        return state._replace(clock=jnp.stack([step, state.clock[1]]))

    @staticmethod
    def see(plan: Plan, state: State, outcomes: Real[Array, " arms"]) -> State:
        (beliefs, chances), shown = look(plan.particles.arms, state.beliefs, outcomes), was_shown(outcomes)
        return weighed(plan, state._replace(beliefs=beliefs), chances, shown, jnp.zeros_like(shown), 1.0)

    @staticmethod
    def is_due(plan: Plan, state: State) -> AnyArray:
        return are_worn(state.weights).sum() > plan.tolerated

    def pooling(self, task: Task) -> bool | str:
        """In outreach each person shows little, so by default the arms learn from each other."""
        model, has_defaults = task.model, self.pool is self.backend is self.half_life is None
        if (
            has_defaults
            and task.rules.all_earn
            and task.arms >= _ARMS_FOR_A_POPULATION
            and has_population(model)
        ):
            return PARTIAL
        return super().pooling(task)

    def check(self, task: Task) -> None:
        if self.half_life and self.pooling(task) == PARTIAL:
            raise InputError(
                "Partial pooling cannot discount old observations, as half_life needs. Leave one out."
            )
        super().check(task)

    def init(self, task: Task) -> Mind:
        """All arms start from the same draws of the prior, so that none is favoured by chance."""
        mind, pooling = Mind(memory=self.priors(task), replan_at=_SHORTEST_EPISODE), self.pooling(task)
        draws = self.sample({0: task.rng(0)}, task, mind, self.particles)
        drawn = self._particles(task, draws, [EMPTY] * len(draws.initial), 0)
        particles, beliefs = jax.tree.map(
            lambda part: np.broadcast_to(part, (task.arms, *part.shape[1:])), drawn
        )
        weights = np.full((1 if pooling is True else task.arms, self.particles), 1 / self.particles)
        decay = self.half_life and np.float64(0.5 ** (1 / self.half_life))
        tolerated = np.int64(_WORN_IN_A_POPULATION * task.arms if pooling == PARTIAL else 0)
        outlook = self._outlook(
            task, jax.tree.map(lambda part: part[: len(draws.initial)], particles), weights
        )
        return mind._replace(
            plan=Plan(particles, outlook, np.float64(self.confidence), decay, tolerated),
            state=State(
                beliefs,
                weights,
                np.zeros(task.arms),
                np.zeros(2, np.int64),
                None if decay is None else 0 * weights,
            ),
        )

    def replan(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        """Renew the particles that are worn, and plan again if the data has grown enough."""
        mind, growth = mind._replace(state=jax.tree.map(np.asarray, mind.state)), self.growth
        worn = np.flatnonzero(are_worn(mind.state.weights)).tolist()
        if self.pooling(task) == PARTIAL:
            # The population learns from every arm, worn or not. Its fit is slow, so the episodes are longer.
            worn, growth = [0] * (time >= mind.replan_at or len(worn) > mind.plan.tolerated), 3 * growth
            mind = mind._replace(replan_at=0) if worn else mind
        if worn:
            mind = self._renewed(task, mind, histories, time, worn)
        if time < mind.replan_at:
            return mind
        outlook = self._outlook(task, mind.plan.particles, mind.state.weights)
        length = _SHORTEST_EPISODE + int(growth * min(mind.state.counts.sum() / task.pulls, time))
        return mind._replace(plan=mind.plan._replace(outlook=outlook), replan_at=time + length)

    def recall(self, task: Task, mind: Mind, histories: Sequence[History], time: int) -> Mind:
        """Let the particles rest if steps were only skipped, and otherwise filter every history again."""
        plan, state = mind.plan, jax.tree.map(np.asarray, mind.state)
        shown, pulled = np.array([history.tally for history in histories]).T
        (step, tally), clock = state.clock, np.array([time, shown.sum() + pulled.sum()])
        if step != _OUT_OF_STEP and tally == clock[1]:
            beliefs = np.asarray(after_rests(plan.particles.arms.transition, state.beliefs, time - step))
            left = 1.0 if plan.decay is None else plan.decay ** (time - step)
            counts, log_likelihood = jax.tree.map(
                lambda each: left * each, (state.counts, state.log_likelihood)
            )
        else:
            arms = plan.particles.arms.pick(slice(len(state.weights)))
            beliefs, log_likelihood = self._filtered(arms, histories, time)
            counts = 1.0 * (pulled if task.model.action_dependent else shown)
            if self.half_life:
                counts = np.array([Fading.of(each, time, self.half_life).powers.sum() for each in histories])
        weights = state.weights
        if log_likelihood is not None:
            weights = normalised(log_likelihood - plan.particles.drawn_at[: len(weights)])
        kept = None if plan.decay is None else log_likelihood
        return mind._replace(state=State(beliefs, weights, counts, clock, kept))

    @in_float64
    def explain(self, mind: Mind) -> Score:
        """Why it chooses as it does."""
        total, expected, bonus = map(np.asarray, explained(mind.plan, mind.state))
        look_ahead = total * mind.plan.outlook.unit - expected - bonus
        look_ahead -= look_ahead.min()
        return Score(expected, look_ahead * (look_ahead > 1e-12 * np.abs(expected).max()), bonus)

    def _weighs_a_bank(self, task: Task) -> bool:
        return not self.half_life and super()._weighs_a_bank(task)

    def _renewed(
        self, task: Task, mind: Mind, histories: Sequence[History], time: int, worn: list[int]
    ) -> Mind:
        """Update these posteriors and draw from them."""
        particles, state = jax.tree.map(np.array, (mind.plan.particles, mind.state))
        for start in range(0, len(worn), _ARMS_AT_ONCE):
            groups = worn[start : start + _ARMS_AT_ONCE]
            rngs = {group: task.rng(time, group) for group in groups}
            if self.half_life:
                seen = self.evidence(histories)
                mind = self.refit(
                    rngs, task, mind, {each: Fading.of(seen[each], time, self.half_life) for each in groups}
                )
            else:
                mind = self.learn(rngs, task, mind, histories)
            arms: Any = slice(None) if self.pooling(task) else groups
            own = histories if self.pooling(task) else [histories[arm] for arm in groups]
            draws = self.sample(rngs, task, mind, self.particles)
            fresh, state.beliefs[arms] = self._particles(task, draws, own, time)
            for old, new in zip(jax.tree.leaves(particles), jax.tree.leaves(fresh), strict=True):
                old[arms] = new
            state.weights[arms] = 1 / self.particles
            if state.log_likelihood is not None:
                state.log_likelihood[arms] = fresh.drawn_at
        return mind._replace(plan=mind.plan._replace(particles=particles), state=state)

    def _particles(
        self, task: Task, draws: Arm, histories: Sequence[History], time: int
    ) -> tuple[Particles, NDArray[np.float64]]:
        """Particles and their beliefs, from draws ``[arms, particles]`` or one row that the arms share."""
        draws = draws.relabel(draws.mean_rewards(task.model.rewards).argsort(-1))
        pays = pull_gains(draws, task.model.rewards, task.objective)
        moves = draws.transition if task.rules.all_earn else (draws.transition + draws.after_pull) / 2
        arms = draws.map(lambda part: np.moveaxis(part, 1, -1))
        beliefs, log_likelihood = self._filtered(arms, histories, time)
        long_run = (beliefs * long_run_mean(moves, pays).mT).sum(1)
        # An arm that will be seen anyway shows nothing more for being pulled.
        shows = draws.mean_rewards(task.model.rewards).mT * (not task.seen) if task.rules.all_earn else None
        return Particles(arms, pays.mT, long_run, log_likelihood, shows), beliefs

    def _filtered(self, arms: Arm, histories: Sequence[History], time: int) -> tuple[NDArray, NDArray]:
        """Each arm's beliefs, and each row of particles' log likelihood of the histories that share it."""
        if not time:
            return arms.initial[np.arange(len(histories)) % len(arms.initial)], 0 * arms.initial[:, 0]
        found, beliefs = filter_histories(arms, histories, time)
        # An agent goes on acting, even where a draw could not have shown the history.
        beliefs = np.where(np.isfinite(found[:, None]), beliefs, arms.initial)
        if self.half_life:
            fadings = [Fading.of(history, time, self.half_life) for history in self.evidence(histories)]
            draws = (draws_first(arms.pick(row), self.particles) for row in range(len(fadings)))
            found = np.stack(list(map(Fading.log_likelihood_of, fadings, draws, strict=True)))
        return beliefs, np.fmax(found.sum(0, keepdims=True) if self.pool is True else found, RULED_OUT)

    def _outlook(self, task: Task, particles: Particles, weights: NDArray[np.float64]) -> Outlook:
        """One row of particles may stand for all arms."""
        means = particles.mean_arms(weights[: len(particles.pays)])
        table, rewards = as_table(means.pick(np.arange(task.arms) % len(particles.pays)), task.model.rewards)
        policy = self.oracle.plan_under(task.rules, table, rewards, task.pulls)
        pays, unit = pull_gains(table, rewards, task.objective), RewardScale.of(rewards).range or 1.0
        return Outlook(policy, pays, np.float64(unit))
