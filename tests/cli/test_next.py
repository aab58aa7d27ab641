import re

import pytest
from command_line import tseetc

ROWS = [(time, "007", -10) for time in range(0, 20, 2)] + [(time, "[b]NA", 20) for time in range(1, 21, 2)]


@pytest.fixture
def log(tmp_path):
    def write(rows):
        path = tmp_path / "probes.csv"
        path.write_text(
            "time,arm,reward\n" + "".join(f"{time},{arm},{reward}\n" for time, arm, reward in rows)
        )
        return path

    return write


def test_the_choice_comes_with_prospects_in_the_logs_units(log):
    advice = tseetc("next", log([*ROWS, (3, "7", 10)]), "--available", "007,[b]NA", "--json").json
    assert (advice["pull"], advice["time"], advice["step"]) == (["[b]NA"], 20, "1")
    assert {name: arm["last_seen"] for name, arm in advice["arms"].items()} == {
        "007": 18,
        "7": 3,
        "[b]NA": 19,
    }
    poor, rich = advice["arms"]["007"], advice["arms"]["[b]NA"]
    assert -10 < poor["interval"][0] < poor["expected_reward"] < 0 < 10 < rich["expected_reward"] < 20


def test_names_and_the_step_are_printed_as_they_are(log):
    printed = tseetc("next", log(ROWS)).out
    assert "Pull [b]NA" in printed and "007" in printed and "Step: 1." in printed


@pytest.mark.parametrize(("scale", "shown"), [(30, r"\d{3}"), (3000, r"\d\d,\d{3}")])
def test_large_rewards_are_printed_as_whole_numbers(log, scale, shown):
    printed = tseetc("next", log([(time, arm, reward * scale) for time, arm, reward in ROWS])).out
    assert re.search(rf"NA +{shown} +{shown} to {shown} ", printed), printed


def test_neither_the_order_of_rows_nor_an_offset_matters(log):
    def result(rows):
        advice = tseetc("next", log(rows), "--json").json
        return advice["pull"], {
            name: (arm["expected_reward"], arm["interval"]) for name, arm in advice["arms"].items()
        }

    assert result(ROWS) == result([(time + 1_700_000_000, *rest) for time, *rest in reversed(ROWS)])


def test_a_later_pull_forgets_the_last_state(log):
    path = log([(f"2024-01-{day:02}", "a", int(day > 12)) for day in range(1, 25)])
    soon, later = (tseetc("next", path, *at, "--json").json for at in ([], ["--at", "2030-01-01"]))
    assert (soon["time"], later["time"]) == ("2024-01-25", "2030-01-01")
    assert soon["arms"]["a"]["expected_reward"] > later["arms"]["a"]["expected_reward"] + 0.1


def test_a_header_alone_gives_the_prior_and_says_so(log):
    advice = tseetc("next", log([]), "--arms", "a,b", "--rewards", "0,1", "--pulls", 2, "--json").json
    assert (sorted(advice["pull"]), advice["prior_only"]) == (["a", "b"], True)
    assert "prior alone" in advice["notes"][0]
    assert advice["arms"]["a"]["expected_reward"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([(time, "a", time / 7) for time in range(500)], [], "--bins"),
        (ROWS, ["--rewards", "0,20"], "line 2: reward -10 is not one of 0, 20"),
        (ROWS, ["--available", "007", "--pulls", 2], "Cannot pull 2"),
        (ROWS, ["--available", "7"], "no arm '7'"),
        (ROWS, ["--at", 19], "Give 20 or later"),
        (ROWS, ["--agent", "lucky"], "Unknown agent"),
        ([], ["--rewards", "0,1"], "--arms"),
    ],
)
def test_bad_input_exits_with_2(log, rows, options, message):
    outcome = tseetc("next", log(rows), *options, "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
