import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from enumeration import enumerate_posterior
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import BY_NAME, CASES
from scipy import stats

from tseetc import History, InputError, LimitError, Model
from tseetc.agents.base import Task
from tseetc.agents.tseetc import TSEETC
from tseetc.inference.exact import backend as module
from tseetc.inference.exact.backend import Exact
from tseetc.inference.names import as_backend
from tseetc.problems.catalogue import load_problem

BINARY = Model(rewards=[0, 1])
UNEVEN = Model(
    rewards=[0, 1, 2],
    transition_epsilon=[0.2, 0.05],
    emission_epsilon=[0.0, 0.25],
    transition_concentration=[[3.0, 0.5], [1.0, 2.0]],
    emission_concentration=[[2.0, 1.0, 0.3], [0.5, 1.0, 4.0]],
    initial=[0.8, 0.2],
)
GAPPY = History.of([1, 2, 3, 5, 6, 8], [0, 0, 2, 1, 2, 2])


def posterior_of(model, history):
    return Exact().update(None, Exact().init(model), history)


def consecutive(size, rewards):
    return History.of(range(size), np.random.default_rng(0).permutation(size) % rewards)


def worst_error(draws, means):
    """The largest distance of a mean of draws from its true value, in standard errors."""
    return max(
        np.max(np.abs(getattr(draws, name).mean(0) - mean) / stats.sem(getattr(draws, name)))
        for name, mean in means.items()
    )


@st.composite
def small_problems(draw):
    states, rewards = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    model = Model(
        states, range(rewards), draw(st.sampled_from([0, 0.1])), action_dependent=draw(st.booleans())
    )
    if draw(st.booleans()):
        rng = np.random.default_rng(draw(st.integers(0, 99)))
        initial = rng.random(states) * np.append(rng.random(states - 1) < 0.7, 1)
        model = replace(
            model,
            transition_epsilon=rng.random(states) / states,
            emission_epsilon=rng.random(states) / rewards,
            transition_concentration=np.exp(rng.normal(0, 2, (states, states))),
            emission_concentration=np.exp(rng.normal(0, 2, (states, rewards))),
            initial=initial / initial.sum(),
        )
    arms = draw(st.integers(1, 1 if states == 4 else 2))
    span = {1: 8, 2: 6, 3: 4, 4: 3}[states] // arms
    pulls = st.dictionaries(st.integers(0, span - 1), st.integers(0, rewards - 1))
    seen = [dict(sorted(draw(pulls).items())) for _ in range(arms)]
    return model, History.pool([History.of(list(arm), list(arm.values())) for arm in seen])


@pytest.mark.parametrize("case", CASES[:7], ids=lambda case: case.name)
def test_matches_the_reference_posteriors(case):
    posterior = posterior_of(case.model, case.history)
    assert posterior.log_evidence == pytest.approx(case.log_evidence, abs=1e-9)
    assert Exact().exact_forecast(posterior, case.next_time) == pytest.approx(case.forecast, abs=1e-9)


@pytest.mark.parametrize("case", CASES[:5], ids=lambda case: case.name)
def test_enumeration_matches_the_reference_posteriors(case):
    found = enumerate_posterior(case.model, case.history)
    assert found.log_evidence == pytest.approx(case.log_evidence, abs=1e-12)
    assert found.forecast == pytest.approx(case.forecast, abs=1e-12)


@settings(max_examples=120)
@given(small_problems(), st.integers(1, 2))
def test_matches_enumeration(problem, ahead):
    model, history = problem
    time = (history.times[-1] if history.size else -1) + ahead
    posterior, expected = posterior_of(model, history), enumerate_posterior(model, history, time)
    assert posterior.log_evidence == pytest.approx(expected.log_evidence, abs=1e-9)
    assert Exact().exact_forecast(posterior, time) == pytest.approx(expected.forecast, abs=1e-9)


def test_action_dependent_transitions_match_enumeration_and_differ_from_plain_ones():
    model = replace(UNEVEN, action_dependent=True)
    posterior, expected = posterior_of(model, GAPPY), enumerate_posterior(model, GAPPY, 10)
    assert posterior.log_evidence == pytest.approx(expected.log_evidence, abs=1e-9)
    assert posterior.forecast(10) == pytest.approx(expected.forecast, abs=1e-9)
    assert abs(posterior_of(UNEVEN, GAPPY).log_evidence - expected.log_evidence) > 1e-4


@pytest.mark.parametrize(
    ("model", "history"),
    [
        (UNEVEN, GAPPY),
        (replace(UNEVEN, action_dependent=True), GAPPY),
        (UNEVEN, History.pool([GAPPY.head(3), History.of([0, 2], [2, 2])])),
        (UNEVEN, History.of()),
        (Model(rewards=[0, 1, 2], epsilon=0.1), GAPPY),
        (Model(3, [0, 1, 2], 0.05), GAPPY.head(4)),
        (Model(3, [0, 1, 2], 0.05, initial=[0.0, 0.9, 0.1]), GAPPY.head(4)),
    ],
)
def test_draws_have_the_enumerated_means(model, history):
    draws = Exact().sample(np.random.default_rng(0), posterior_of(model, history), 40_000)
    assert worst_error(draws, enumerate_posterior(model, history).means) < 4.5


def test_the_check_of_means_catches_a_posterior_that_ignores_gaps():
    packed = History.of(range(GAPPY.size), GAPPY.outcomes)
    draws = Exact().sample(np.random.default_rng(0), posterior_of(UNEVEN, packed), 40_000)
    assert worst_error(draws, enumerate_posterior(UNEVEN, GAPPY).means) > 4.5


@pytest.mark.parametrize("name", ["sticky, 200 steps", "flipping, 120 steps"])
def test_draws_have_the_reference_trace(name):
    case = BY_NAME[name]
    draws = Exact().draws(np.random.default_rng(0), posterior_of(case.model, case.history))
    traces = np.trace(draws.arms.transition, axis1=-2, axis2=-1).ravel()
    assert abs(traces.mean() - case.mean_trace) < 4 * stats.sem(traces)
    assert (draws.kind, draws.log_evidence) == ("independent", pytest.approx(case.log_evidence))


def test_adding_a_count_is_not_conjugate_under_the_shift():
    posterior = posterior_of(Model(1, [0, 1], 0.1), History.of([0], [0]))
    assert posterior.forecast(1)[0] == pytest.approx(0.606667, abs=1e-6)
    entry = posterior.sample(np.random.default_rng(0), 20_000).emission[:, 0, 0]
    assert abs(entry.mean() - 0.606667) < 4 * stats.sem(entry) < abs(entry.mean() - 0.633333)


def test_one_state_takes_long_logs_and_any_gap():
    history = History.of(np.arange(2000) * 10**9, np.arange(2000) % 4 == 0)
    posterior = posterior_of(Model(1, [0, 1], 0.01), history)
    # The floor is so far into the tails that it only rescales the prior's density.
    expected = math.lgamma(501) + math.lgamma(1501) - math.lgamma(2002) - math.log(0.98)
    assert posterior.log_evidence == pytest.approx(expected, abs=1e-9)
    assert Exact().exact_forecast(posterior, 10**15)[1] == pytest.approx(501 / 2002, abs=1e-9)


def test_tiny_concentrations_give_finite_rows_near_the_corners():
    model = Model(rewards=[0, 1], epsilon=0, transition_concentration=0.01)
    rows = posterior_of(model, History.of()).sample(np.random.default_rng(0), 10_000).transition
    assert rows.sum(-1) == pytest.approx(1)
    cornered = (rows.max(-1) > 0.99).ravel()
    assert abs(cornered.mean() - 0.955) < 4 * stats.sem(cornered)


def test_a_prior_that_all_but_rules_out_the_data_does_not_underflow():
    strong = [[1e12, 1.0], [1.0, 1e12]]
    model = Model(
        2, [0, 1], 0, emission_concentration=strong, transition_concentration=[[1e20, 1], [1, 1e20]]
    )
    posterior = posterior_of(model, History.of(range(120), np.arange(120) % 2))
    # Only the two paths that never move count. Each explains 60 rewards by an entry with mean 1e-12.
    assert posterior.log_evidence == pytest.approx(math.lgamma(61) - 60 * math.log(1e12), abs=1e-3)


def test_more_rewards_than_an_array_has_axes():
    model, history = (
        Model(rewards=range(100), epsilon=0, emission_concentration=1),
        History.of([0, 1, 3], [99, 5, 70]),
    )
    rng = np.random.default_rng(0)
    assert posterior_of(model, history).sample(rng, 3).emission.shape == (3, 2, 100)
    # Three distinct rewards: one state shows them all with probability 1 / (100 * 101 * 102).
    assert -math.log(100 * 101 * 102) < posterior_of(model, history).log_evidence < -math.log(100**3)


@pytest.mark.parametrize("model", [UNEVEN, Model(3, [0, 1, 2]), Model(2, [0, 1, 2], action_dependent=True)])
def test_updating_piece_by_piece_gives_the_same_posterior(model):
    history = History.pool([GAPPY.head(4), History.of([0, 2], [2, 1])])
    posterior = Exact().init(model)
    for size in (0, 1, 3, 3, 5, 6, 2):
        posterior = Exact().update(None, posterior, history.head(size))
        assert posterior.log_evidence == pytest.approx(posterior_of(model, history.head(size)).log_evidence)


def test_an_update_takes_only_the_new_steps_and_leaves_the_earlier_posterior_alone(monkeypatch):
    history, taken, advance = consecutive(40, 2), [], module.advance
    earlier = posterior_of(BINARY, history.head(37))
    before = [block.copy() for block in earlier.table.paths]
    monkeypatch.setattr(module, "advance", lambda table, step: taken.append(step) or advance(table, step))
    Exact().update(None, earlier, history)
    assert len(taken) == 3
    assert all(map(np.array_equal, before, earlier.table.paths, strict=True))


@pytest.mark.parametrize("initial", [None, [0.2, 0.5, 0.3]])
def test_components_without_a_floor_are_the_dirichlets_of_their_counts(initial):
    model, history = Model(3, [0, 1, 2], 0, initial=initial), GAPPY.head(4)
    posterior = posterior_of(model, history)
    components = posterior.components()
    assert len(components.weight) == posterior.size
    assert components.weight.sum() == pytest.approx(1)
    for name, expected in enumerate_posterior(model, history).means.items():
        raised = getattr(components, name) + 1
        mean = np.tensordot(components.weight, raised / raised.sum(-1, keepdims=True), 1)
        assert mean == pytest.approx(expected, abs=1e-12)
    assert np.all(components.emission[np.arange(posterior.size), components.last_state, 1] > 0)
    assert posterior.components(heaviest=7).weight == pytest.approx(np.sort(components.weight)[::-1][:7])


def test_a_refusal_says_how_far_the_backend_reaches_and_what_can_go_on():
    exact, history = as_backend("exact:memory_gb=0.03"), consecutive(1_000_000, 2)
    with pytest.raises(LimitError, match=r"reaches the first \d+ of them. The smc backend") as refusal:
        exact.update(None, exact.init(BINARY), history)
    reach = int(str(refusal.value).split("first ")[1].split()[0])
    assert exact.update(None, exact.init(BINARY), history.head(reach)).history.size == reach
    with pytest.raises(LimitError, match=r"past memory_gb=0\.03.*exact:memory_gb=1"):
        exact.update(None, exact.init(BINARY), history.head(reach + 1))


def test_the_time_budget_and_vast_gaps_are_refused():
    with pytest.raises(LimitError, match=r"past max_seconds=0\.1"):
        Exact(max_seconds=0.1).check_reach(BINARY, consecutive(300, 2))
    with pytest.raises(LimitError, match="reaches the first 1 of them"):
        posterior_of(BINARY, History.of([0, 10**18], [1, 1]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("states", "rewards", "size"), [(8, 2, 400), (32, 100, 290), (2, 100, 1400), (1, 2, 10**6)]
)
def test_sizes_that_overflow_the_bounds_are_refused_like_any_other(states, rewards, size):
    model = Model(states, range(rewards), 0, action_dependent=True)
    with pytest.raises(LimitError, match=r"reaches the first [1-9]"):
        posterior_of(model, consecutive(size, rewards))


def test_tseetc_may_use_it_for_a_short_horizon_only():
    agent, problem = TSEETC(backend="exact", explore=4), load_problem("paper")
    agent.check(Task(problem.model, 2, horizon=100))
    with pytest.raises(LimitError, match="smc"):
        agent.check(Task(problem.model, 2, horizon=50_000))


def test_reach_is_checked_for_the_worst_outcomes():
    exact, alike = Exact(memory_gb=0.03), History.of(range(150), [0] * 150)
    assert math.isfinite(exact.update(None, exact.init(BINARY), alike).log_evidence)
    with pytest.raises(LimitError):
        exact.check_reach(BINARY, alike)


def test_the_default_budget_covers_the_stated_reach():
    three = Model(rewards=[-10, 10, 20])
    Exact().check_reach(BINARY, consecutive(300, 2))
    Exact().check_reach(three, consecutive(150, 3))
    Exact().check_reach(three, History.of(range(1, 100, 2), [0] * 50))
    with pytest.raises(LimitError):
        Exact().check_reach(three, consecutive(1000, 3))


def test_a_distant_forecast_is_left_to_the_draws_and_a_past_one_is_refused():
    posterior = posterior_of(UNEVEN, GAPPY)
    assert Exact().exact_forecast(posterior, 10**9) is None
    with pytest.raises(InputError, match="from 9 on"):
        Exact().exact_forecast(posterior, 8)


@pytest.mark.parametrize("value", [0, -1, "8", None, True, math.nan])
def test_bad_budgets_are_refused(value):
    with pytest.raises(InputError, match="memory_gb must be a number"):
        Exact(memory_gb=value)


def test_an_outcome_outside_the_model_is_refused():
    with pytest.raises(InputError, match="outcome 2"):
        posterior_of(BINARY, GAPPY)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "rewards"), [(300, 2), (150, 3)])
def test_reaches_its_stated_size_in_under_4_gb_without_jax(size, rewards):
    script = f"""
import sys, tracemalloc, numpy as np, tseetc
from tseetc.inference.exact.backend import Exact
tracemalloc.start()
exact, rng, model = Exact(), np.random.default_rng(0), tseetc.Model(rewards=range({rewards}))
history = tseetc.History.of(range({size}), rng.permutation({size}) % {rewards})
posterior = exact.update(rng, exact.init(model), history)
assert np.isfinite(exact.draws(rng, posterior).log_evidence)
assert np.isfinite(exact.exact_forecast(posterior, {size})).all()
assert tracemalloc.get_traced_memory()[1] < 4e9 and "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
