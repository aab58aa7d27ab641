from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tseetc import SMC, BayesUCB, History, InputError, Log, Model, Session, backtest, fit, recommend
from tseetc.agents.base import Task
from tseetc.agents.names import as_agent
from tseetc.model.filtering import belief_at, draws_first, log_likelihood
from tseetc.model.forgetting import Fading
from tseetc.model.objective import long_run_mean
from tseetc.online.agent_settings import from_format_1, rebuild_agent
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import Recording

COIN, TWO_STATES = Model(1, [0, 1]), Model(2, [0, 1])


def repaired(steps):
    """Arm a pays 0.7. Arm b pays 0.2, and from halfway 0.95."""
    chances = np.column_stack([np.full(steps, 0.7), np.repeat([0.2, 0.95], steps // 2)])
    return (np.random.default_rng(0).random((steps, 2)) < chances).astype(np.int64)


@pytest.mark.parametrize("backend", ["smc", "exact"])
def test_the_score_of_a_coin_is_its_beta_mean_and_a_multiple_of_its_beta_sd(backend):
    parts = []
    for seed in range(12):
        session = Session(COIN, ["a", "b"], agent=BayesUCB(backend, "myopic", confidence=1), seed=seed)
        for arm, reward in [("a", 1), ("a", 1), ("a", 0)] + [("b", 0), ("b", 1)] * 20:
            session.tell(arm, reward)
        parts.append(session.explain()["a"])
    level = 2 * np.log(43 / (2 * 4))
    expected = [3 / 5, 0, stats.beta(3, 2).std() * np.sqrt(level - np.log1p(level))]
    assert np.all(np.abs(np.mean(parts, 0) - expected) <= 4 * stats.sem(parts) + 1e-12)


def test_the_bonus_for_memory_matches_the_exact_posterior_and_fades_at_rest():
    log, bonuses = Log.from_arrays(range(60), ([0] * 6 + [1] * 6) * 5, ["a"] * 60), []
    for seed in range(12):
        session = Session(TWO_STATES, log=log, seed=seed)
        bonuses.append(session.explain()["a"].bonus)
    arms = fit(log, TWO_STATES, "exact").arms["a"].draws
    pays, history = arms.mean_rewards([0, 1]), History.of(range(60), ([0] * 6 + [1] * 6) * 5)
    offsets = np.vecdot(belief_at(arms, history, 60), pays - long_run_mean(arms.transition, pays))
    assert abs(np.mean(bonuses) - 0.6 * 60 / 360 * offsets.std()) < 4 * stats.sem(bonuses)
    session.skip(10_000)
    assert session.explain()["a"].bonus < 0.05 * bonuses[-1]


@settings(max_examples=10)
@given(
    st.sampled_from(["bayes-ucb", "bayes-ucb:pool=true", "bayes-ucb:half_life=7"]),
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(0, 3)), min_size=1, max_size=12),
)
def test_stepping_and_skipping_agree_with_filtering_each_history_again(name, steps):
    session = Session(TWO_STATES, [0, 1], agent=name)
    for arm, reward, skipped in steps:
        session.ask()
        session.tell(arm, reward)
        session.skip(skipped)
    session.ask()
    live = session._live
    mind, histories = live.mind, live.record.histories
    lost = mind._replace(state=mind.state._replace(clock=np.array([-1, -1])))
    again = live.agent.recall(live.task, lost, histories, live.time).state
    for part in "beliefs", "weights", "counts":
        np.testing.assert_allclose(getattr(mind.state, part), getattr(again, part), rtol=1e-7, atol=1e-12)
    direct = belief_at(
        draws_first(mind.plan.particles.arms.pick(0), BayesUCB.particles), histories[0], live.time
    )
    np.testing.assert_allclose(np.asarray(mind.state.beliefs)[0].T, direct, atol=1e-9)


def test_no_choice_rests_on_worn_particles():
    session = Session(TWO_STATES, ["a"])
    for reward in [1] * 20 + [0] * 40:
        session.tell(session.ask(), reward)
        session.ask()
        assert 1 / np.square(session._live.mind.state.weights).sum() >= BayesUCB.particles / 4 - 1e-9
    assert 2 < session._live.mind.fits < 30


@pytest.mark.parametrize("minimize", [False, True])
def test_the_pull_has_the_best_sum_of_the_parts_in_the_users_sign(minimize):
    log = Log.from_arrays(np.arange(60), [10, 30, 30, 10, 30, 30] * 10, list("aab") * 20)
    advice = recommend(log, minimize=minimize)
    totals = {name: sum(arm.score.values()) for name, arm in advice.arms.items()}
    assert advice.pull == [(min if minimize else max)(totals, key=totals.get)]
    for arm in advice.arms.values():
        assert arm.interval[0] < arm.score["expected"] < arm.interval[1]
        assert arm.score["bonus"] * (-1 if minimize else 1) >= 0


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("model", [TWO_STATES, Model(emission="normal", location=0, scale=1)])
def test_the_fading_likelihood_weighs_each_one_step_prediction(model, zeros):
    arms = model.prior.sample(np.random.default_rng(0), 8)
    if zeros:
        arms = arms._replace(transition=np.tile([[0.8, 0.2], [0, 1]], (8, 1, 1)))
    history = History.of([0, 1, 4, 5, 9], [1, 0, 0, 1, 1])
    predictions = np.diff([log_likelihood(arms, history.head(size)) for size in range(6)], axis=0)
    expected = 0.5 ** ((12 - history.times) / 3) @ predictions
    np.testing.assert_allclose(Fading.of(history, 12, 3).log_likelihood_of(arms), expected)


def test_a_coin_that_fades_has_the_beta_posterior_of_its_discounted_counts():
    history, rng, means = History.of(range(200), [0] * 150 + [1] * 50), np.random.default_rng(0), []
    backend = SMC(particles=256, populations=1)
    for _ in range(10):
        posterior = backend.init(COIN)
        for time in 100, 170, 200:
            posterior = backend.forget(rng, posterior, Fading.of(history.head(time), time, 30))
        means.append(backend.sample(rng, posterior, 256).emission[:, 0, 1].mean())
    powers = 0.5 ** ((200 - history.times) / 30)
    assert abs(np.mean(means) - (1 + powers[150:].sum()) / (2 + powers.sum())) < 4 * stats.sem(means)


def test_with_a_half_life_a_repaired_arm_is_found():
    outcomes, task = repaired(2000), Task(TWO_STATES, 2, horizon=2000)
    shares = [
        play(BayesUCB(half_life=150), replace(task, run=run), Recording(outcomes)).arms[-500:].mean()
        for run in range(3)
    ]
    assert min(shares) > 0.9


def test_after_many_half_lives_nothing_is_remembered():
    session = Session(COIN, ["a", "b"], agent="bayes-ucb:half_life=20")
    for _ in range(60):
        session.tell("a", 1)
    assert session.explain()["a"].expected > 0.9
    session.skip(10**6)
    # The mean of about 30 effective draws from the flat prior, whose sd is 0.29.
    assert abs(session.explain()["a"].expected - 0.5) < 4 * 0.29 / np.sqrt(30)


def test_a_backtest_compares_half_lives():
    steps, arms = np.indices((300, 2))
    log = Log.from_arrays(steps.ravel(), repaired(600)[:300].ravel(), arms.ravel())
    # These arms do not change, so forgetting at once only costs.
    names = ["bayes-ucb:half_life=1", "bayes-ucb:half_life=1000"]
    short, long = (backtest(log, agents=names, runs=3).agents[name].mean_reward for name in names)
    assert short < long


@pytest.mark.parametrize("backend", ["exact", "nuts", "gibbs", "slides"])
def test_a_backend_that_cannot_forget_refuses_a_half_life(backend):
    with pytest.raises(InputError, match="cannot discount"):
        as_agent(f"bayes-ucb:half_life=100,backend={backend}")


@pytest.mark.parametrize("settings", ["", ":half_life=40", ":pool=true"])
def test_it_takes_a_distribution(settings):
    outcomes = np.random.default_rng(0).normal([0, 2], 1, (80, 2))
    task = Task(Model(1, emission="normal", location=0, scale=2), 2, horizon=80)
    trace = play(as_agent("bayes-ucb" + settings), task, Recording(outcomes))
    # Arms of one state that share their parameters cannot be told apart.
    assert (trace.arms[20:].mean() > 0.85) != ("pool" in settings)


@pytest.mark.parametrize(
    ("settings", "name"), [({}, "bayes-ucb"), ({"optimism": 2}, "bayes-ucb"), ({"optimism": 0}, "thompson")]
)
def test_thompson_in_the_first_format_keeps_its_meaning_and_settings(settings, name):
    saved = {"kind": "agent", "name": "thompson", "settings": {"growth": 0.2, **settings}}
    agent = rebuild_agent(from_format_1(saved), "old.session")
    assert (agent.name, agent.growth) == (name, 0.2)
