import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.distributions import Normal
from scipy import stats

from tseetc import Arm, History, InputError, Model
from tseetc.model.beliefs import move, weigh
from tseetc.model.blocks import encode
from tseetc.model.filtering import filter_states, forecast, log_likelihood, predict_states, smooth_states
from tseetc.model.likelihood import block_log_likelihood

G = Arm(np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([0.5, 0.5]))


def step_by_step(arm, history):
    total = 0.0
    for part in history.split():
        belief, now = arm.initial, 0
        for time, outcome in zip(part.times, part.outcomes, strict=True):
            belief = belief @ np.linalg.matrix_power(arm.transition, time - now) * arm.emission[:, outcome]
            total += np.log(belief.sum())
            belief, now = belief / belief.sum() @ arm.after_pull, time + 1
    return total


def gradient(arm, history):
    with jax.enable_x64(True):
        blocks = encode(history, *arm.emission.shape)
        return jax.jit(jax.grad(block_log_likelihood))(arm, blocks).map(np.asarray)


def assert_gradient_matches_differences(arm, history):
    slopes = gradient(arm, history)
    for name, part in arm._asdict().items():
        if part is not None:
            shift = np.zeros_like(part)
            shift.flat[:2] = 1e-6, -1e-6
            up, down = (log_likelihood(arm._replace(**{name: part + s}), history) for s in (shift, -shift))
            assert (getattr(slopes, name) * shift).sum() * 1e6 == pytest.approx(
                (up - down) / 2e-6, 1e-5, 1e-4
            )


def test_one_pull():
    history = History.of([0], [1])
    assert np.exp(log_likelihood(G, history)) == pytest.approx(0.45)
    expected = [forecast(G, history, time)[1] for time in (1, 2, 10, 1000)]
    assert expected == pytest.approx([0.522222, 0.475556, 0.372944, 0.366667], abs=1e-6)


@pytest.mark.parametrize(
    ("time", "likelihood", "digits"), [(5, 0.181807, 6), (10**9, 0.165, 13), (10**18, 0.165, 13)]
)
def test_gap(time, likelihood, digits):
    assert np.exp(log_likelihood(G, History.of([0, time], [1, 1]))) == pytest.approx(
        likelihood, abs=10**-digits
    )


def test_filtered_and_smoothed_differ():
    history = History.of([0, 1, 2], [1, 0, 0])
    assert predict_states(G, history)[0, 1] == 0.5
    assert filter_states(G, history)[0, 1] == pytest.approx(0.777778, abs=1e-6)
    assert smooth_states(G, history)[0, 1] == pytest.approx(0.577982, abs=1e-6)


def test_smoothing_across_gaps_matches_every_path():
    arm = Model(3, [0, 1], action_dependent=True).prior.sample(np.random.default_rng(0), 1).pick(0)
    seen = {1: 1, 2: 0, 5: 1}
    expected = np.zeros((len(seen), 3))
    for path in itertools.product(range(3), repeat=6):
        weight = arm.initial[path[0]] * np.prod([arm.emission[path[time], seen[time]] for time in seen])
        for time in range(5):
            weight *= (arm.after_pull if time in seen else arm.transition)[path[time], path[time + 1]]
        expected[range(len(seen)), [path[time] for time in seen]] += weight
    smoothed = smooth_states(arm, History.of(list(seen), list(seen.values())))
    np.testing.assert_allclose(smoothed, expected / expected.sum(1, keepdims=True))


def test_long_history_keeps_its_digits_and_its_gradient():
    times = np.arange(50_000)
    history = History.of(times, times // 5 % 2)
    assert log_likelihood(G, history) == pytest.approx(-33306.4852, abs=1e-4)
    assert_gradient_matches_differences(G, history)


def test_gradient_with_gaps_pooling_and_two_transitions():
    rng = np.random.default_rng(1)
    arm = Model(3, [0, 1], action_dependent=True).prior.sample(rng, 1).pick(0)
    parts = [History.of(np.cumsum(rng.geometric(0.6, 400)), rng.integers(2, size=400)) for _ in range(3)]
    assert_gradient_matches_differences(arm, History.pool(parts))


def test_impossible_observation():
    frozen = Arm(np.eye(2), np.eye(2), np.array([0.5, 0.5]))
    history = History.of(range(200), [1] * 150 + [0] * 50)
    assert log_likelihood(frozen, history) == -np.inf
    for function in (filter_states, smooth_states, lambda *given: forecast(*given, 200)):
        with pytest.raises(InputError, match="time 150 is impossible"):
            function(frozen, history)


def test_equal_transitions_give_the_plain_likelihood():
    history = History.of([0, 1, 4, 9], [1, 0, 1, 1])
    assert log_likelihood(G._replace(transition_when_pulled=G.transition), history) == log_likelihood(
        G, history
    )


def test_many_arms_at_once():
    arms = Model(rewards=[0, 1]).prior.sample(np.random.default_rng(0), 600)
    history = History.of([2, 3, 7], [1, 1, 0])
    together = log_likelihood(arms.map(lambda part: part.reshape(2, 300, *part.shape[1:])), history)
    np.testing.assert_allclose(together.ravel(), [step_by_step(arms.pick(i), history) for i in range(600)])


@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.integers(0, 400), min_size=1, max_size=3),
    density=st.sampled_from([1.0, 0.8, 0.05]),
)
def test_blocks_give_the_plain_forward_pass(seed, sizes, density):
    rng = np.random.default_rng(seed)
    arm = Model(2, [0, 1, 2], initial=[0.9, 0.1], action_dependent=True).prior.sample(rng, 1).pick(0)
    parts = [
        History.of(np.cumsum(rng.geometric(density, size)) - 1, rng.integers(3, size=size)) for size in sizes
    ]
    history = History.pool(parts)
    assert log_likelihood(arm, history) == pytest.approx(step_by_step(arm, history), abs=1e-9)


def test_forecast_needs_a_later_time():
    with pytest.raises(InputError, match="runs to 5"):
        forecast(G, History.of([5], [1]), 5)


@pytest.mark.parametrize(
    ("part", "rows", "message"),
    [
        ("emission", [[8, 2], [3, 7]], "emission, row 1: the probabilities sum to 10"),
        ("transition", G.transition.T, "transition, row 1.*transpose it"),
        ("transition", [[0.9, 0.1], [1.2, -0.2]], "transition, row 2: -0.2 is negative"),
        ("emission", [[0.8, 0.2], [np.nan, 0.7]], "emission, row 2: nan"),
        ("emission", np.full((3, 2), 0.5), "a row for each of the 2 states"),
        ("initial", [1, 1], "initial: the probabilities sum to 2"),
    ],
)
def test_an_arm_whose_rows_are_not_distributions_is_refused(part, rows, message):
    for function in (log_likelihood, smooth_states, lambda *given: forecast(*given, 5)):
        with pytest.raises(InputError, match=message):
            function(G._replace(**{part: rows}), History.of([0], [1]))


def test_masked_entries_of_a_history_are_unobserved():
    history = History.of(range(4), np.ma.masked_array([1, 1, 0, 1], [0, 1, 0, 0]))
    assert (history.times.tolist(), history.outcomes.tolist()) == ([0, 2, 3], [1, 0, 1])


def test_a_state_that_falls_far_behind_can_still_come_back():
    arm = Arm([[0.99, 0.01], [0, 1]], [[0.9, 0.1], [0.1, 0.9]], [1, 0])
    history = History.of(range(1200), [1] * 400 + [0] * 800)
    # A path is known by the time at which it leaves state 0, if it ever does.
    stays, leaves = (np.log(arm.emission[state])[history.outcomes].cumsum() for state in (0, 1))
    paths = stays + leaves[-1] - leaves + np.log(0.99) * np.arange(1200) + np.log([0.01] * 1199 + [1])
    assert log_likelihood(arm, history) == pytest.approx(np.logaddexp.reduce(paths))
    assert log_likelihood(arm, history) == pytest.approx(-1017.372, abs=1e-3)
    assert forecast(arm, history, 1200) == pytest.approx([0.891, 0.109], abs=1e-3)
    assert smooth_states(arm, history)[399, 0] == pytest.approx(1)


def by_the_plain_step(arm, history):
    """The filter of ``beliefs``, one step at a time, with SciPy's densities."""
    total, belief, now = 0.0, arm.initial, 0
    for time in np.unique(history.times):
        rows = history.times == time
        seen = history.outcomes[rows][~np.isnan(history.outcomes[rows])]
        likelihood = stats.norm.pdf(seen[:, None], arm.emission.loc, arm.emission.scale).prod(0)
        belief = belief @ np.linalg.matrix_power(arm.transition, time - now)
        total += np.log(belief @ likelihood)
        moves = arm.after_pull if history.was_pulled[rows][0] else arm.transition
        belief, now = move(weigh(belief, likelihood), moves), time + 1
    return total


@given(st.integers(0, 2**32), st.integers(1, 700), st.sampled_from([0.0, 0.2]), st.booleans(), st.booleans())
def test_blocks_of_any_history_give_the_plain_step(seed, size, leak, repeats, rounded):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.geometric(0.6, size) - repeats)
    rewards = np.where(rng.random(size) < 0.1, np.nan, rng.normal(1, 2, size).round(0 if rounded else 9))
    history = History.of(times, rewards, rng.random(times.max() + 1)[times] < 0.7, repeats=repeats)
    moves = np.array([[[0.9, 0.1], [leak, 1 - leak]], [[0.6, 0.4], [2 * leak, 1 - 2 * leak]]])
    arm = Arm(moves[0], Normal(np.array([0.0, 2.0]), np.array([1.0, 1.5])), np.array([0.7, 0.3]), moves[1])
    assert log_likelihood(arm, history) == pytest.approx(by_the_plain_step(arm, history), abs=1e-8)


def test_thousands_of_sorted_repeats_do_not_underflow():
    history = History.of([0] * 6000, [0] * 2000 + [1] * 4000, repeats=True)
    expected = np.logaddexp(*(np.log(0.5) + np.log(G.emission) @ [2000, 4000]))
    assert log_likelihood(G, history) == pytest.approx(expected)
    assert filter_states(G, history)[0, 1] == pytest.approx(1)
