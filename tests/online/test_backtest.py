import numpy as np
import pytest
from enumeration import enumerate_posterior

from tseetc.errors import InputError
from tseetc.inference.exact.backend import Exact
from tseetc.inference.names import as_backend
from tseetc.io.log import Log
from tseetc.model.history import History
from tseetc.model.settings import Model
from tseetc.online import scoring
from tseetc.online.backtest import DEFAULT_BACKEND, backtest
from tseetc.online.scoring import one_step_forecasts

MODEL = Model(rewards=[0, 1])


def complete_log(rewards):
    steps, arms = np.indices(np.shape(rewards))
    return Log.from_arrays(steps.ravel(), np.ravel(rewards), np.array(list("abc"))[arms.ravel()])


def channels(steps, switching, arms=2):
    return np.cumsum(np.random.default_rng(0).random((steps, arms)) < switching, axis=0) % 2


class Alternating:
    """Pulls a, b, a, b, and records what it is shown."""

    shown = []  # noqa: RUF012

    def reset(self, task, rng):
        self.shown.clear()

    def choose(self, time):
        return time % 2

    def observe(self, time, arm, reward):
        self.shown.append((time, arm, reward))


def test_an_agent_is_shown_only_what_it_pulled():
    replay = backtest(complete_log([[20, -10], [20, 10], [-10, 10], [20, 10]]), agents=Alternating(), runs=1)
    assert Alternating.shown[:3] == [(0, 0, 20), (1, 1, 10), (2, 0, -10)]
    assert (replay.best_fixed_arms, replay.best_fixed_reward) == (["a"], 12.5)
    score = replay.agents["Alternating"]
    assert (score.mean_reward, score.advantage.mean) == (7.5, -5)


def test_memory_beats_the_best_fixed_arm_on_sticky_channels_and_chance_does_not():
    replay = backtest(complete_log(channels(800, 0.05)), agents=["bayes-ucb", "random"], runs=3)
    assert replay.agents["bayes-ucb"].advantage.lower > 0 > replay.agents["random"].advantage.lower


def test_pulling_every_arm_earns_the_logs_total():
    rewards = channels(30, 0.3, arms=3)
    replay = backtest(complete_log(rewards), agents={"any": "random"}, pulls=3, runs=2)
    assert (
        replay.agents["any"].mean_reward == replay.best_fixed_reward == pytest.approx(rewards.sum(1).mean())
    )


def test_what_cannot_be_replayed_is_refused():
    log = complete_log(channels(10, 0.3))
    with pytest.raises(InputError, match=r"action-dependent.*pulls change the arms"):
        backtest(log, Model(action_dependent=True))
    with pytest.raises(InputError, match="only in simulations"):
        backtest(log, agents="oracle")
    with pytest.raises(InputError, match="no rewards"):
        backtest(Log.from_arrays([], []), MODEL)
    assert backtest(log, Model(action_dependent=True), forecasts=True).overall.observations == 20


@pytest.mark.parametrize("pool", [False, True])
def test_a_partial_log_shows_memory_only_where_there_is_some(pool):
    def scores(switching):
        rewards = channels(400, switching).astype(float)
        rewards[::3, 0] = np.nan
        return backtest(complete_log(rewards), pool=pool)

    sticky = scores(0.05)
    assert sticky.overall.advantage.lower > 0 > scores(0.5).overall.advantage.lower
    assert sticky.overall.rmse < sticky.overall.memoryless_rmse
    assert [score.observations for score in sticky.arms.values()] == [266, 400]
    assert "No agent was replayed" in sticky.notes[-1]


def test_the_prior_does_not_pass_for_memory(monkeypatch):
    steps = np.arange(600)
    noise = Log.from_arrays(steps, np.random.default_rng(0).integers(0, 2, len(steps)), steps % 100)
    assert backtest(noise).overall.advantage.lower < 0
    monkeypatch.setattr("tseetc.online.scoring.matching_counts", lambda model: np.ones(2))
    assert backtest(noise).overall.advantage.lower > 0


def test_forecasts_use_the_past_alone():
    times, outcomes = np.arange(0, 120, 2), channels(60, 0.1)

    def forecasts(outcomes):
        both = [History.of(times, column) for column in outcomes.T]
        made = one_step_forecasts(np.random.default_rng(0), as_backend(DEFAULT_BACKEND), MODEL, both)
        return np.stack([expected for _, expected in made.figures], 1)

    changed = outcomes.copy()
    changed[40:, 0] ^= 1
    first, second = forecasts(outcomes), forecasts(changed)
    np.testing.assert_allclose(first[:, :, :41], second[:, :, :41], atol=1e-12)
    assert (first[:, 0, 41] != second[:, 0, 41]).all()


def test_forecasts_multiply_to_the_evidence(monkeypatch):
    monkeypatch.setattr(scoring, "_FIRST_FIT", 4)
    monkeypatch.setattr(scoring, "_CHUNK", 2)
    monkeypatch.setattr(scoring, "matching_counts", lambda model: np.ones(2))
    history = History.of([1, 2, 3, 5, 6, 7, 8, 10], [1, 1, 1, 1, 0, 0, 0, 0])
    evidence = np.exp(enumerate_posterior(MODEL, history).log_evidence)

    rng = np.random.default_rng(0)
    logs = [one_step_forecasts(rng, Exact(), MODEL, [history]).figures[0][0] for _ in range(20)]
    products, memoryless = np.exp(np.sum(logs, -1)).T
    error = np.std(products, ddof=1) / np.sqrt(len(products))
    assert abs(np.mean(products) - evidence) < 4 * error
    # Laplace's rule has the closed form 4! 4! / 9!, which this test tells from the evidence.
    assert memoryless == pytest.approx(1 / 630)
    assert abs(np.mean(products) - 1 / 630) > 4 * error
