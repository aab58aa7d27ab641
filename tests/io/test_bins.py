import numpy as np
import pytest

from tseetc.cli.log_options import LogOptions
from tseetc.errors import InputError
from tseetc.io.log import Log

SPEEDS = "time,arm,reward\n2,b,200\n0,a,29\n1,a,31\n2,a,\n0,b,3\n1,b,33\n"


def test_a_bin_earns_its_mean_over_all_arms(read):
    log = read(SPEEDS, bins=[10, 50])
    assert (log.bins, log.bin_values) == ((10, 50), (3, 31, 200))
    assert (log.rewards.tolist(), log.measurements.tolist()) == ([31, 31, 3, 31, 200], [29, 31, 3, 33, 200])
    assert log.describe_bins() == "A measurement earns 3 up to 10; 31 above 10 up to 50; 200 above 50."


def test_one_edge_is_a_yes_or_no_unless_it_has_values(read):
    assert read(SPEEDS, bins=[500]).reward_values.tolist() == [0, 1]
    assert read(SPEEDS, bins=[30], values=[5, -5]).rewards.tolist() == [5, -5, 5, -5, -5]


def test_values_may_descend_repeat_and_stand_for_empty_bins(tmp_path):
    (tmp_path / "speeds.csv").write_text(SPEEDS)
    log = LogOptions(bins="10,50,900", values="7,1,7,4").read(tmp_path / "speeds.csv")
    assert (log.bin_values, log.reward_values.tolist()) == ((7, 1, 7, 4), [1, 4, 7])
    assert log.outcomes("b", log.reward_values).tolist() == [2, 0, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": [10, 50, 900]}, "no measurement above 900.*--values"),
        ({"values": [0, 1]}, "--bins"),
        ({"bins": [10, 50], "values": [0, 1]}, "needs 3 finite numbers"),
        ({"bins": [10], "values": [0, np.nan]}, "needs 2 finite numbers"),
    ],
)
def test_bins_without_a_reward_each_are_refused(read, options, message):
    with pytest.raises(InputError, match=message):
        read(SPEEDS, **options)


def test_measurements_are_kept_only_where_bins_replaced_them(read):
    log = read(SPEEDS)
    assert (log.bin_values, log.measurements, log.describe_bins()) == (None, None, "")
    zero = np.zeros(1, int)
    log = Log.from_rows(["a"], zero, zero, np.array([5.0]), zero, 0, bins=[1], bin_values=[5, 2])
    assert (log.measurements, log.reward_values.tolist()) == (None, [2, 5])
