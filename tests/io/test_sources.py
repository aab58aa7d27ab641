import csv
import gzip
import io
import json
import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from tseetc.errors import InputError, LimitError
from tseetc.io import files
from tseetc.io.reading import read_log

HEADER = "time,arm,reward\n"
ROWS = [(0, "7", 1.5), (1, "b", 0), (3, "7", -2)]
CSV = HEADER + "".join(f"{time},{arm},{reward}\n" for time, arm, reward in ROWS)
RECORDS = [dict(zip(("time", "arm", "reward"), row, strict=True)) for row in ROWS]
CONTENT = {"7": ([0, 3], [1.5, -2]), "b": ([1], [0])}


def content(log):
    return {arm: tuple(part.tolist() for part in log.observed(arm)) for arm in log.arms}


def workbook(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return data.getvalue()


SHEET = [["Probes"], [], ["time", "arm", "reward"]] + [
    [date(2024, 1, 1 + time), 7 if arm == "7" else arm, reward] for time, arm, reward in ROWS
]
KINDS = {
    "gzip": gzip.compress(CSV.encode()),
    "json lines": "\n".join(map(json.dumps, [*RECORDS, {"time": 3, "arm": "b", "reward": np.nan}])),
    "json array": json.dumps(RECORDS, indent=1),
    "xlsx": workbook(notes=[["Read me"]], log=SHEET),
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_file(read, kind):
    assert content(read(KINDS[kind])) == CONTENT


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_is_cut_off_is_refused(read, kind):
    with pytest.raises(InputError, match=r"is not (a )?sound"):
        read(KINDS[kind][:-25])


def test_a_workbook_has_one_log_and_its_errors_name_the_row(read):
    with pytest.raises(InputError, match="one sheet with a log, and has May, June"):
        read(workbook(May=SHEET, June=SHEET))
    with pytest.raises(InputError, match="sheet 'log', row 7: 'high'"):
        read(workbook(log=[*SHEET, [date(2024, 1, 9), "b", "high"]]))


def test_the_size_limit_counts_unpacked_bytes(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(LimitError, match="1,000 bytes"):
        read(gzip.compress(CSV.encode() + b"\n" * 1000))


def test_standard_input_is_read_without_jax_or_pandas():
    code = "import sys, tseetc; print(tseetc.read_log('-').size, {'jax', 'pandas'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], input=CSV, capture_output=True, text=True)
    assert done.stdout == "3 set()\n"


def test_encodings_have_their_python_names(read):
    assert content(read(CSV.encode("utf-8-sig"), encoding="utf-8-sig")) == CONTENT
    with pytest.raises(InputError, match="not text in runes"):
        read(CSV, encoding="runes")


@pytest.mark.parametrize(
    ("text", "arm"),
    [("on\n1\n\n0\n", "on"), ("1\nNA\n0\n\n", "reward"), ("reward,time\n1,5\n0,7\n", "reward")],
)
def test_one_arm_needs_no_column_and_nor_do_its_times(read, text, arm):
    assert content(read(text)) == {arm: ([0, 2], [1, 0])}


@pytest.mark.parametrize(
    "text",
    [
        '"date","on"\n"1","2020-01-01",1\n"2","2020-01-02",0\n',
        '"","date","on"\n"1","2020-01-01",1\n"2","2020-01-02",0\n',
        ",date,on\n0,2020-01-01,1\n1,2020-01-02,0\n",
    ],
)
@pytest.mark.parametrize("options", [{"wide": True}, {"reward": "on"}])
def test_row_names_are_skipped(read, text, options):
    assert content(read(text, time="date", **options)) == {"on": ([0, 1], [1, 0])}


def test_an_unnamed_index_can_be_the_time(read):
    assert read(",a,b\n0,1,1\n3,0,1\n", time="", wide=True).end == 3


@pytest.mark.parametrize(
    ("text", "wide", "message"),
    [
        ("time,a,b\n0,1,0\ntime,b,a\n1,0,1\n", True, "line 3: 'b'.*header that differs"),
        (HEADER + "0,1,0\ntime,reward,arm\n1,0,1\n", False, "line 3: 'reward'.*header that differs"),
        (HEADER + "0,north,1\n1,nor", False, "line 3 has fewer cells"),
        ("time,a,b\n0,1\n1,0,1\n", True, "line 2 has fewer cells"),
        ("time,a\n1,1,5\n2,0,5\n", True, "line 2 has more cells"),
        ('time,arm,reward,note\n0,a,1,"\n1,a,0,x\n2,a,0,"\n', False, "line 2: a quotation mark"),
        ('time,note,arm,reward\n0,x,a,1\n1,",a,0\n2,",a,0\n', False, "line 3: a quotation mark"),
        ("arm,reward\na,1\n", False, "no column 'time'"),
        ("time,channel,reward\n0,a,1\n", False, "no column 'arm'"),
    ],
)
def test_rows_are_never_lost_or_shifted(read, text, wide, message):
    with pytest.raises(InputError, match=message):
        read(text, wide=wide)


@pytest.mark.parametrize(
    ("name", "twin"),
    [("a b", "a\u00a0b"), ("a b", "a  b"), ("ab", "a\u200bb"), ("1", "1.0"), ("0.5", "0.50")],
)
def test_names_that_look_alike_are_two_arms_only_if_listed(read, name, twin):
    text = f"{HEADER}0,{name},1\n1,{twin},0\n"
    with pytest.raises(InputError, match=r"line 3: .* differs from .*--arms"):
        read(text)
    assert read(text, arms=[name, twin]).size == 2


TIMES = np.array(["2024-01-01", "2024-01-02", "2024-01-04"], "datetime64[s]")


@pytest.mark.parametrize(
    "times",
    [TIMES, TIMES.astype("datetime64[D]"), list(TIMES), pd.Series(TIMES), pd.DatetimeIndex(TIMES)],
)
@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_dicts_of_arrays_and_series(times, kind):
    columns = {"time": times, "arm": kind(["7", "b", "7"]), "reward": kind([1.5, 0, -2])}
    assert content(read_log(columns)) == CONTENT


def test_series_line_up_by_their_index():
    by_arm = {"7": pd.Series([1.5, -2], TIMES[[0, 2]]), "b": pd.Series([0], TIMES[[1]])}
    assert content(read_log(by_arm, wide=True)) == CONTENT
    assert content(read_log(pd.Series([1.5, -2], [10, 13]))) == {"reward": CONTENT["7"]}


def test_a_masked_cell_is_unobserved():
    rewards = np.ma.array([1, 9, 0], mask=[0, 1, 0])
    times = [datetime(2024, 1, day) for day in (1, 2, 3)]
    assert content(read_log({"time": times, "reward": rewards})) == {"reward": ([0, 2], [1, 0])}


@given(
    st.lists(st.tuples(st.sampled_from(["a", "b c", 'd"e', "f,g;h"]), st.integers(-9, 9)), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.permutations(["time", "arm", "reward", "note"]),
)
def test_any_dialect_reads_back(tmp_path_factory, pulls, separator, quoting, encoding, names):
    path, expected = tmp_path_factory.getbasetemp() / "dialect.csv", {}
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, names, delimiter=separator, quoting=quoting)
        writer.writeheader()
        for time, (arm, reward) in enumerate(pulls):
            writer.writerow({"time": time, "arm": arm, "reward": reward, "note": "two\nlines" * (reward > 0)})
            times, rewards = expected.setdefault(arm, ([], []))
            times.append(time)
            rewards.append(reward)
    assert content(read_log(path)) == expected
