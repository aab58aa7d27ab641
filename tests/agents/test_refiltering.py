import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tseetc import Arm, History, Model
from tseetc.agents.refiltering import refiltered_beliefs
from tseetc.model.arm import stack_arms

G = Arm(np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.8, 0.2], [0.3, 0.7]]), np.full(2, 0.5))


def refilter(arm, history, time):
    """Beside a twin that has never been pulled, and so is finished first."""
    beliefs = refiltered_beliefs(stack_arms([arm, arm]), [History.of(), history], time)
    if time < 10_000:
        assert beliefs[0] == pytest.approx(from_time_0(arm, History.of(), time), abs=1e-12)
    return beliefs[1]


def from_time_0(arm, history, time):
    belief, shown = arm.initial, dict(zip(history.times, history.outcomes, strict=True))
    for step in range(time):
        if step in shown:
            belief = belief * arm.emission[:, shown[step]] @ arm.after_pull
        else:
            belief = belief @ arm.transition
        belief = belief / belief.sum()
    return belief


def random_history(rng, steps, share):
    times = np.flatnonzero(rng.random(steps) < share)
    return History.of(times, rng.integers(2, size=len(times)))


@given(st.integers(0, 2**32), st.sampled_from([2, 3]), st.booleans(), st.integers(0, 700), st.floats(0, 1))
def test_it_equals_filtering_from_time_0(seed, states, dependent, steps, share):
    rng = np.random.default_rng(seed)
    model = Model(states, [0, 1], transition_concentration=0.1, action_dependent=dependent)
    arm, history = model.prior.sample(rng, 1).pick(0), random_history(rng, steps, share)
    assert refilter(arm, history, steps) == pytest.approx(from_time_0(arm, history, steps), abs=1e-12)


@pytest.mark.parametrize("transition", [np.eye(2), np.eye(2)[::-1], np.eye(2) * 0.998 + 0.001])
@pytest.mark.parametrize("steps", [255, 256, 257, 512, 3000])
def test_an_arm_that_forgets_slowly_or_never_is_followed_across_windows(transition, steps):
    arm = Arm(transition, np.array([[0.51, 0.49], [0.49, 0.51]]), np.array([0.3, 0.7]))
    history = random_history(np.random.default_rng(steps), steps, 1 if steps < 3000 else 0.7)
    assert refilter(arm, history, steps + 3) == pytest.approx(from_time_0(arm, history, steps + 3), abs=1e-12)


def test_it_reads_only_the_recent_past():
    class Recent(np.ndarray):
        def __getitem__(self, index):
            assert index.start > 999_000
            return np.asarray(self)[index]

    times = np.arange(1_000_000)
    belief = refilter(G, History(times, (times % 2).view(Recent)), 1_000_000)
    assert belief == pytest.approx(from_time_0(G, History(times[:500], times[:500] % 2), 500), abs=1e-14)


def test_a_rest_of_any_length_gives_the_stationary_distribution():
    assert refilter(G, History.of([0], [1]), 2**60) == pytest.approx([2 / 3, 1 / 3])


def test_an_impossible_history_still_gives_a_belief():
    frozen = Arm(np.eye(2), np.eye(2), np.array([1.0, 0.0]))
    assert refilter(frozen, History.of([0, 1], [0, 1]), 2).sum() == pytest.approx(1)
