import numpy as np
import pytest

from tseetc.errors import InputError
from tseetc.io.log import Log


def test_arrays_keep_their_times_and_find_their_arms():
    log = Log.from_arrays([9, 5, 3, 4, 12], [20, -10, 10, 20, np.nan], ["c2", "c10", "c2", "b", "b"])
    assert (log.arms, log.end, log.reward_values.tolist()) == (("b", "c2", "c10"), 12, [-10, 10, 20])
    assert [log.observed(arm)[0].tolist() for arm in log.arms] == [[4], [3, 9], [5]]
    assert log.outcomes("c2", [-10, 10, 20]).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("times", "rewards"),
    [([0.5], [1]), ([-1], [1]), ([0, 1], [1]), ([0], ["x"]), ([0], [np.inf]), ([1, 1], [0, 0])],
)
def test_unsound_arrays_are_refused(times, rewards):
    with pytest.raises(InputError):
        Log.from_arrays(times, rewards)


def test_masked_entries_are_unobserved():
    log = Log.from_arrays([0, 1, 2], np.ma.array([1, 9, 0], mask=[0, 1, 0]))
    assert (log.times.tolist(), log.rewards.tolist()) == ([0, 2], [1, 0])
    assert Log.from_arrays(np.ma.array([4, -1], mask=[0, 1]), [1, 1]).times.tolist() == [4]


@pytest.mark.parametrize("logged", [np.float32, np.float64])
@pytest.mark.parametrize("declared", [np.float32, np.float64])
def test_a_float32_is_the_decimal_that_it_stands_for(logged, declared):
    log = Log.from_arrays([0, 1], logged([0.7, 0.1]))
    assert log.reward_values.tolist() == [0.1, 0.7]
    assert log.outcomes("arm", declared([0.1, 0.7])).tolist() == [1, 0]
    with pytest.raises(InputError, match="is not one of"):
        log.outcomes("arm", declared([0.1, 0.700001]))


def test_repeats_are_kept_in_the_order_of_their_rows(read):
    text = "time,arm,reward\n1,a,5\n0,a,9\n1,a,2\n1,a,7\n"
    for log in read(text, repeats=True), Log.from_arrays([1, 0, 1, 1], [5, 9, 2, 7], repeats=True):
        assert (log.repeats, log.times.tolist(), log.rewards.tolist()) == (True, [0, 1, 1, 1], [9, 5, 2, 7])
    assert not Log.from_arrays([0, 0, 0], [1, 1, np.nan], ["a", "b", "b"], repeats=True).repeats
    with pytest.raises(InputError, match=r"lines 2 and 4.*--repeats"):
        read(text)
