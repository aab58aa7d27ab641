import json
import re
from dataclasses import asdict
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tseetc.errors import InputError
from tseetc.io.clock import DAY, Clock, Step
from tseetc.io.reading import read_log

START = datetime(2024, 1, 1, 9)
UNIX = 1_700_000_000
LONDON = ZoneInfo("Europe/London")


def log_of(times, arms=None, **options):
    return read_log({"time": times, "arm": arms or ["a"] * len(times), "reward": [1] * len(times)}, **options)


def stamps(seconds):
    return [START + timedelta(seconds=float(second)) for second in seconds]


def days(counts):
    return [START.date() + timedelta(int(count)) for count in counts]


CLOCKS = {
    "10 seconds": stamps,
    "10": lambda seconds: [UNIX + int(second) for second in seconds],
    "10000": lambda seconds: [1000 * (UNIX + int(second)) for second in seconds],
}


@pytest.mark.parametrize("step", CLOCKS)
@pytest.mark.parametrize("late", [None, 0, 7, 29])
def test_a_pace_survives_one_late_row(step, late):
    log = log_of(CLOCKS[step]([10 * count + (count == late) for count in range(30)]))
    assert (log.step, log.times.tolist()) == (step, list(range(30)))


@pytest.mark.parametrize("step", CLOCKS)
def test_arms_polled_in_quick_succession_share_a_step(step):
    times = CLOCKS[step]([10 * count + arm for count in range(20) for arm in range(3)])
    long = log_of(times, list("abc") * 20)
    columns = {name: [1 if row % 3 == arm else None for row in range(60)] for arm, name in enumerate("abc")}
    for log in long, read_log({"time": times, **columns}, wide=True):
        assert (log.step, log.times.tolist()) == (step, list(range(20)) * 3)


@pytest.mark.parametrize("step", CLOCKS)
def test_a_retry_is_a_repeat_and_not_a_shorter_step(step):
    times = CLOCKS[step]([0, 10, 20, 21, 30, 40, 41, 50, 60, 70, 80, 90])
    with pytest.raises(InputError, match=r"rows 2 and 3.*--repeats"):
        log_of(times)
    assert log_of(times, repeats=True).times.tolist() == [0, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize("arms", [2, 3, 25])
def test_arms_that_take_even_turns_have_a_step_each(arms):
    names = [str(count % arms) for count in range(200)]
    assert log_of(stamps(range(200)), names).step == "1 second"
    assert log_of(list(range(200)), names).step == "1"


@pytest.mark.parametrize("spell", [CLOCKS["10"], stamps])
def test_a_round_of_polls_that_fills_most_of_its_period_is_refused(spell):
    times = spell([10 * count + arm for count in range(20) for arm in range(8)])
    with pytest.raises(InputError, match=r"--step 10(seconds)?, an arm's usual gap"):
        log_of(times, list("abcdefgh") * 20)


@pytest.mark.parametrize(
    ("times", "step", "steps"),
    [
        (days(7 * week + (week == 4) for week in range(12)), "1 week", range(12)),
        (days(7 * week - 3 * (week == 4) for week in range(12)), "1 week", range(12)),
        (pd.date_range("2023-01-01", periods=14, freq="BME").tolist(), "1 month", range(14)),
        (pd.date_range("2023-01-01", periods=14, freq="BMS").tolist(), "1 month", range(14)),
        (pd.date_range("2023-01-01", periods=9, freq="BQE").tolist(), "3 months", range(9)),
        (days(range(0, 280, 28)), "4 weeks", range(10)),
        (days([0, 1, 2, 3, 4, 7, 8]), "1 day", [0, 1, 2, 3, 4, 7, 8]),
        (stamps(15 * 3600 + 86_400 * day + (-1) ** day * 5 for day in range(9)), "1 day", range(9)),
        ([202311, 202312, 202401], "1 month", range(3)),
        ([2023123122, 2023123123, 2024010100], "1 hour", range(3)),
        ([20231231235950, 20240101000000, 20240101000020], "10 seconds", [0, 1, 3]),
        ([UNIX + 0.25 * count + 0.003 * (count % 3) for count in range(30)], "0.25", range(30)),
        ([0, 2, 4, 6, 8], "1", [0, 2, 4, 6, 8]),
        (list(range(1950, 2020)), "1", range(70)),
        (list(range(202301, 202420)), "1", range(119)),
    ],
)
def test_evident_steps(times, step, steps):
    log = log_of(times)
    assert (log.step, log.times.tolist()) == (step, list(steps))


@pytest.mark.parametrize(
    "times",
    [
        *([231230, 231231, 240101], [30122023, 31122023, 1012024], [202351, 202352, 202401]),
        *([2023364, 2023365, 2024001], [2023.11, 2023.12, 2024.01], [95958, 95959, 100000]),
    ],
)
def test_digits_that_may_spell_dates_are_not_counted(times):
    with pytest.raises(InputError, match=r"row 0: .* may spell dates.*--time-format.*--step 1"):
        log_of(times)


@pytest.mark.parametrize("mark", "/-.")
def test_a_short_year_may_come_first_or_last(mark):
    times = [text.replace("/", mark) for text in ("24/01/05", "24/01/06", "24/01/13", "24/02/01")]
    with pytest.raises(InputError, match=f"ambiguous.*'%y{mark}%m{mark}%d'"):
        log_of(times)
    assert log_of(times, time_format=mark.join(["%y", "%m", "%d"])).times.tolist() == [0, 1, 8, 27]


@pytest.mark.parametrize("step", [None, "1mo"])
def test_months_are_local(step):
    firsts = [datetime(2024, month, 1, tzinfo=LONDON) for month in (1, 2, 5)]
    in_utc = [first.astimezone(UTC) for first in firsts]
    for times in firsts, list(map(str, firsts)), pd.Series(firsts), pl.Series(firsts), in_utc:
        log = log_of(times, step=step)
        assert log.times.tolist() == [0, 1, 4]
        assert log.clock.step_at(datetime(2024, 6, 1, tzinfo=LONDON)) == 5


@pytest.mark.parametrize(
    ("times", "step", "steps"),
    [
        (["2024-01-01 09:00", "2024-01-02 21:00", "2024-01-03 09:00"], "1d", [0, 1, 2]),
        (["2024-01-02 23:00", "2024-01-03 01:00"], "1d", [0, 1]),
        (["2024-01-02 21:00-05:00", "2024-01-03 09:00-05:00"], "1d", [0, 1]),
        (["2024-01-02 23:30Z", "2024-07-01 00:30+01:00", "2024-07-02 23:30+01:00"], "1d", [0, 181, 182]),
        (["2024-01-07", "2024-01-08", "2024-01-21"], "1w", [0, 1, 2]),
        (["2023-06-01", "2024-02-01"], "1y", [0, 1]),
    ],
)
def test_days_and_longer_steps_are_the_calendars(times, step, steps):
    log = log_of(times, step=step)
    assert log.times.tolist() == [log.clock.step_at(time) for time in times] == steps


def test_a_later_time_in_another_zone_falls_on_the_logs_own_day():
    clock = log_of(["2024-01-01 09:00+09:00", "2024-01-02 09:00+09:00"]).clock
    assert [clock.step_at(f"2024-01-02 {hour}:00Z") for hour in (14, 16)] == [1, 2]


def test_a_clock_without_a_boundary_takes_the_nearest_day_and_the_month_in_utc():
    assert Clock(0, Step(DAY, "microsecond"), False).step_at("1970-01-02 13:00") == 2
    assert Clock(0, Step(1, "month"), True).step_at("1970-05-01 00:00+01:00") == 3


@given(
    st.datetimes(datetime(1960, 1, 1), datetime(2040, 1, 1)),
    st.sampled_from(["", "Z", "+05:30", "-08:00"]),
    st.sampled_from(["1d", "3d", "1w", "1mo", "3mo", "5mo", "1y"]),
    st.integers(0, 500),
)
def test_a_calendar_step_survives_saving_and_the_trip_to_a_time_and_back(start, zone, length, step):
    saved = json.loads(json.dumps(asdict(log_of([f"{start}{zone}"], step=length).clock)))
    clock = Clock(**saved | {"step": Step(**saved["step"])})
    assert clock.step_at(clock.moment(step)) == step


@pytest.mark.parametrize(
    ("times", "time_format", "step"),
    [
        ([f"2024-01-01 00:00:0{end}" for end in ("0,5", "1,000", "1,500000")], "%F %H:%M:%S,%f", "500ms"),
        ([f"2024-01-01 00:00:0{end}" for end in ("0:500", "1:000", "1:500")], "%F %H:%M:%S:%f", "500ms"),
        ([UNIX, UNIX + 60, UNIX + 120], "%s", "1min"),
        ([1000 * UNIX + 250 * count for count in range(3)], "%s", "250ms"),
        ([10**9 * (UNIX + count) for count in range(3)], "%s", "1s"),
    ],
)
def test_time_formats(times, time_format, step):
    log = log_of(times, time_format=time_format)
    assert (log.clock.step, log.times.tolist()) == (Step.parse(step), [0, 1, 2])
    assert log.clock.moment(0).date() in (date(2024, 1, 1), date(2023, 11, 14))


def test_a_named_zone_is_never_ignored():
    log = log_of(["2024-01-01 09:00 UTC", "2024-01-01 10:00 GMT"], time_format="%Y-%m-%d %H:%M %Z")
    assert log.clock.moment(1) == datetime(2024, 1, 1, 10, tzinfo=UTC)
    for time_format in "%Y-%m-%d %H:%M %Z", None:
        with pytest.raises(InputError, match=r"row 1: .*BST.*abbreviates its zone"):
            log_of(["2024-03-31 00:00 GMT", "2024-03-31 02:00 BST"], time_format=time_format)


@given(st.integers(0, 2**32), st.sampled_from([1, 10, 45, 300, 3600, 86_400]), st.integers(1, 4))
def test_a_pace_is_found_through_jitter_and_missing_rows(seed, pace, arms):
    rng = np.random.default_rng(seed)
    steps, owners = np.nonzero(rng.random((60, arms)) < 0.8)
    seconds = pace * (steps + 0.03 * owners + rng.uniform(0, 0.02, len(steps)))
    log = log_of(stamps(seconds), owners.tolist())
    assert log.clock.step == Step.parse(f"{pace}s")
    assert log.times.tolist() == (steps - steps[0])[np.argsort(owners, kind="stable")].tolist()


@given(st.integers(0, 2**32), st.integers(1, 30))
def test_whole_numbers_with_short_gaps_stay_steps(seed, arms):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.integers(1, 9, 300))
    assert log_of(times, rng.integers(arms, size=300).tolist()).step == "1"


@given(st.integers(0, 2**32), st.sampled_from([CLOCKS["10"], stamps]))
def test_irregular_times_are_refused_with_a_step_that_reads_them(seed, spell):
    times = spell(np.cumsum(np.random.default_rng(seed).integers(10, 200, 40)))
    with pytest.raises(InputError, match="no evident step") as refusal:
        log_of(times)
    assert log_of(times, step=re.findall(r"--step (\w+)", str(refusal.value))[-1]).size == 40
