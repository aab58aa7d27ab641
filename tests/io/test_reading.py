from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tseetc.errors import InputError, LimitError
from tseetc.io import log as log_module
from tseetc.io.reading import read_log

CLEAN = "time,arm,reward\n0,a,1.5\n0,é,0\n1,a,\n3,a,-10\n4,é,\n"
CONTENT = {"a": ([0, 3], [1.5, -10]), "é": ([0], [0])}


def content(log):
    return {arm: tuple(part.tolist() for part in log.observed(arm)) for arm in log.arms}


def one_arm(times, rewards=None):
    rows = zip(times, rewards or [1] * len(times), strict=True)
    return "time,arm,reward\n" + "".join(f'"{time}",a,"{reward}"\n' for time, reward in rows)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("1.5", '"1,5"'),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",\n", ",NA\n"),
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace("é", "e\u0301", 1),
        CLEAN.replace("time,arm,reward", '"Time",ARM, Reward'),
        CLEAN.replace("3,a", "time,arm,reward\n3.0,a"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        'Probes of the 5" link, by time\n\n' + CLEAN,
        CLEAN.rstrip(),
    ],
)
def test_ordinary_variants_give_the_clean_result(read, text):
    log = read(text)
    assert (content(log), log.end, log.step) == (CONTENT, 4, "1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("when,arm,reward\n0,a,1\n", "no column 'time'.*'when'.*--time"),
        ("time,a,b\n0,1,1\n", "no column 'arm'.*--wide"),
        ("time,arm,reward,reward\n0,a,1,0\n", "2 columns named 'reward'"),
        ("title\n\n" + CLEAN + "5,a,high\n", "line 9: 'high' in column 'reward'"),
        ('time,arm,reward,note\n0,a,1,"two\nlines"\n\n1,a,inf,\n', "line 5: 'inf'"),
        (CLEAN + "5,a,1,5\n", "line 7 has more cells"),
        (CLEAN + ",a,1\n", "line 7: an empty cell in column 'time'"),
        (CLEAN + "5,,1\n", "line 7: an empty cell in column 'arm'"),
        (CLEAN + '5,"a\nb",1\n', "line 7.*line break"),
        (CLEAN + "5,A,1\n", "line 7: 'A'.*letter case"),
        (CLEAN + "5,a.,1\n", "line 7: 'a.'.*or form"),
        (CLEAN + '5,"a,1\n6,a,1\n', "line 7: a quotation mark"),
        (CLEAN + '5,2" a,1\n6,a,1\n7,2" a,1\n', "line 7: a quotation mark"),
        (CLEAN + "5.5,a,1\n", "line 7: '5.5'.*--step"),
        (CLEAN + "\0\0", "line 7 has a NUL"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (one_arm([0, 1], ["1,234", "2"]), "line 2: '1,234'.*1234 or 1.234.*--decimal"),
        (one_arm([0, 1], ["1,5", "2.5"]), "is not a number"),
        ("time;arm;reward\n0;a;1.234\n", "line 2: '1.234'.*--decimal"),
        (one_arm(["01/02/2024", "02/02/2024"]), "line 2.*--time-format '%d/%m/%Y' or '%m/%d/%Y'"),
        (one_arm(["13/02/2024", "02/14/2024"]), "line 3"),
        (one_arm(["2024-02-28", "2024-02-30"]), "line 3: '2024-02-30'"),
        (one_arm(["2024-02-01 10:00", "2024-02-01 11:00Z"]), "line 3.*time zone"),
        (one_arm(["12:00:01", "12:00:02"]), "line 2.*is not a time"),
        (one_arm([f"2024-02-01 10:00:00.{part}" for part in (100, 203, 299)]), "no evident step.*--step"),
        (one_arm([0, 1, 2, 10**17]), "span more than"),
    ],
)
def test_errors_name_the_place_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    assert read(one_arm([0], ["1,234"]), decimal=",").rewards.tolist() == [1.234]
    assert read(one_arm([0], ["1,234"]), decimal=".").rewards.tolist() == [1234]
    assert read(one_arm(["01/02/2024", "02/02/2024"]), time_format="%d/%m/%Y").step == "1 day"
    assert read(one_arm(["01/02/2024", "02/02/2024"]), time_format="%m/%d/%Y").step == "1 month"
    assert read(one_arm(["1/2/24 0:0:0.5", "1/2/24 0:0:1.0"]), time_format="%d/%m/%y %H:%M:%S.%f").step == (
        "500 milliseconds"
    )
    assert read(one_arm([1_700_000_000, 1_700_000_060]), time_format="%s").step == "1 minute"
    assert content(read(CLEAN.encode("cp1252"), encoding="cp1252")) == CONTENT
    assert read(CLEAN + "5,A,1\n", arms=["a", "A"]).arms == ("a", "A")


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_date_spellings(read, spelling):
    log = read(one_arm([(date(2024, 2, 28) + timedelta(days)).strftime(spelling) for days in (0, 2, 3)]))
    assert (log.times.tolist(), log.step, log.clock.moment(0)) == ([0, 2, 3], "1 day", date(2024, 2, 28))


@pytest.mark.parametrize(
    ("times", "step", "expected_step", "steps"),
    [
        (["2024-01-01", "2024-01-08", "2024-01-29"], None, "1 week", [0, 1, 4]),
        (["2024-01-01", "2024-02-01", "2024-05-01"], None, "1 month", [0, 1, 4]),
        (["2024-01-31", "2024-02-29", "2024-04-30"], None, "1 month", [0, 1, 3]),
        (["2024-01-01", "2024-01-01 00:15", "2024-01-01T01:00:00.0"], None, "15 minutes", [0, 1, 4]),
        (
            ["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00", "2024-03-31 03:00 UTC"],
            None,
            "1 hour",
            [0, 1, 3],
        ),
        ([f"2024-01-01 00:00:00.{part}" for part in (100, 203, 399)], "100ms", "100 milliseconds", [0, 1, 3]),
        ([10, 12, 18], None, "1", [0, 2, 8]),
        ([10, 20, 50], 10, "10", [0, 1, 4]),
        ([-0.1, 0.2, 0.6], 0.1, "0.1", [0, 3, 7]),
        ([20240131, 20240201], 1, "1", [0, 70]),
        ([1_700_000_000_000_000_001, 1_700_000_000_000_000_003], None, "1", [0, 2]),
    ],
)
def test_steps(read, times, step, expected_step, steps):
    log = read(one_arm(times), step=step)
    assert (log.step, log.times.tolist()) == (expected_step, steps)


def test_a_step_must_suit_the_times(read):
    with pytest.raises(InputError, match="plain numbers"):
        read(CLEAN, step="100ms")
    with pytest.raises(InputError, match="needs a unit"):
        read(one_arm(["2024-01-01"]), step=5)


def test_arm_names_stay_text(read):
    assert read("time,arm,reward\n0,007,1\n0,7,0\n0,NA,1\n0,10,1\n").arms == ("007", "7", "10", "NA")


def test_two_rows_for_one_arm_and_time_name_both_lines(read):
    with pytest.raises(InputError, match=r"probes\.csv, lines 2 and 4: arm 'a'"):
        read("time,arm,reward\n5,a,1\n5,b,1\n5,a,0\n")


def test_an_undeclared_reward_names_its_line(read):
    with pytest.raises(InputError, match=r"probes\.csv, line 5: reward -10 is not one of 0, 1.5.*--rewards"):
        read(CLEAN).outcomes("a", [0, 1.5])


@given(
    st.dictionaries(st.tuples(st.integers(0, 9), st.sampled_from("abc")), st.integers(-2, 2), min_size=1),
    st.sampled_from([0, -7, 1_700_000_000]),
)
def test_order_offset_and_form_do_not_matter(rewards, offset):
    start, arms = min(time for time, _ in rewards), sorted({arm for _, arm in rewards})
    expected = {arm: ([], []) for arm in arms}
    for (time, arm), reward in sorted(rewards.items()):
        expected[arm][0].append(time - start)
        expected[arm][1].append(reward)
    long = {
        "time": [time + offset for time, _ in rewards],
        "arm": [arm for _, arm in rewards],
        "reward": list(rewards.values()),
    }
    times = list({time: None for time, _ in rewards})
    wide = {"time": times} | {arm: [rewards.get((time, arm)) for time in times] for arm in arms}
    assert content(read_log(long)) == content(read_log(wide, wide=True)) == expected


def test_a_value_equal_to_an_edge_falls_below_it(read):
    log = read(one_arm(range(6), [-1, 0, 0.1, 5, "", 5.1]), bins=[0, 5], values=[0, 1, 2])
    assert log.rewards.tolist() == [0, 0, 1, 1, 2]
    frame = pd.DataFrame({"time": [0], "arm": ["a"], "reward": np.float32([0.1])})
    assert read_log(frame, bins=[0.1]).rewards.tolist() == [0]
    with pytest.raises(InputError, match="ascending"):
        read(CLEAN, bins=[5, 0])


def test_wide_logs(read):
    text = "Time, by channel\ntime;é;a\n0;0;1,5\n3;;-10\n4;;\n"
    assert content(read(text, wide=True)) == CONTENT
    with pytest.raises(InputError, match=r"line 4: 'x' in column 'a'.*--arms"):
        read(text.replace("-10", "x"), wide=True)
    with pytest.raises(InputError, match="column 1 has no name"):
        read(",time,a\n1,0,1\n1,1,1\n", wide=True)
    assert read("time,a,note\n0,1,fine\n", wide=True, arms=["a"]).arms == ("a",)


def test_declared_arms(read):
    log = read(CLEAN, arms=["new", "a"])
    assert (content(log), log.end) == ({"new": ([], []), "a": CONTENT["a"]}, 4)
    empty = read("time,arm,reward\n", arms=["a", "b"])
    assert (empty.arms, empty.size, empty.end) == (("a", "b"), 0, -1)
    with pytest.raises(InputError, match="none of the arms x"):
        read(CLEAN, arms=["x"])


def test_frames_and_parquet(tmp_path):
    start = datetime(2024, 1, 1)
    columns = {
        "time": [start + timedelta(hours=hours) for hours in (0, 0, 1, 3)],
        "arm": ["a", "é", "a", "a"],
        "reward": [1.5, 0, None, -10],
    }
    pl.DataFrame(columns, strict=False).write_parquet(tmp_path / "log.parquet")
    frame = pd.DataFrame(columns)
    sources = [
        tmp_path / "log.parquet",
        pl.scan_parquet(tmp_path / "log.parquet"),
        frame,
        frame.convert_dtypes().astype({"arm": "category"}),
        frame.set_index(["time", "arm"]),
        frame.assign(time=frame.time.dt.tz_localize("Asia/Kolkata")),
    ]
    logs = [read_log(source) for source in sources]
    logs.append(
        read_log(frame.pivot(index="time", columns="arm", values="reward").rename_axis(None), wide=True)
    )
    assert all((content(log), log.step) == (CONTENT, "1 hour") for log in logs)
    assert read_log({"time": [0, 1], "arm": [7, 7], "reward": [True, False]}).observed("7")[1].tolist() == [
        1,
        0,
    ]


def test_unreadable_sources(tmp_path):
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more")
    for source, message in [
        (tmp_path / "absent.csv", "No such file"),
        (tmp_path, "Is a directory"),
        (tmp_path / "cut.parquet", "not a sound Parquet"),
        ([1, 2], "not list"),
        ({"time": [0], "arm": ["a"], "reward": [[1, 2]]}, "column 'reward' holds"),
    ]:
        with pytest.raises(InputError, match=message):
            read_log(source)


@pytest.mark.parametrize(("limit", "message"), [("MAX_ROWS", "5 rows"), ("MAX_ARMS", "2 arms")])
def test_limits(read, monkeypatch, limit, message):
    monkeypatch.setattr(log_module, limit, 1)
    with pytest.raises(LimitError, match=message):
        read(CLEAN)
