"""Many arms from the command line: what is shared comes first, and the answer fits on one screen."""

import csv

import numpy as np
import pytest
from cohorts import cohort
from command_line import tseetc

import tseetc as package
from tseetc.agents.base import Task
from tseetc.baselines.random import Random
from tseetc.simulation.loop import play
from tseetc.simulation.worlds import HiddenChains

OUTREACH = "--action", "called", "--emission", "state", "--action-dependent"


def write(path, columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def log_file(folder, log):
    arms = np.repeat(log.arms, np.diff(log.starts))
    return write(folder / "log.csv", {"time": log.times, "arm": arms, "reward": log.rewards})


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """Thirty people over 30 weeks. Everyone has been seen in the last, and nobody called yet."""
    problem = package.load_problem("outreach:cohort=b,arms=30,pulls=10,seen=true")
    trace = play(
        Random(), Task(problem.model, 30, 10, 30, objective="all"), HiddenChains.of(problem.stacked(), 0, 0)
    )
    called = (trace.arms[..., None] == np.arange(30)).any(1).astype(int).astype(str)
    called[-1] = ""
    names = ["=1+1", *(f"p{arm}" for arm in range(1, 30))]
    columns = {
        "time": np.arange(30).repeat(30),
        "arm": names * 30,
        "reward": trace.of_all.ravel(),
        "called": called.ravel(),
    }
    return write(tmp_path_factory.mktemp("calls") / "calls.csv", columns), dict(
        zip(names, trace.of_all[-1], strict=True)
    )


@pytest.mark.slow
def test_next_lists_whom_to_call_in_the_week_that_has_been_seen(calls, tmp_path):
    path, is_well = calls
    options = "--objective", "all", "--pulls", 5, "--out", tmp_path / "list.csv", "--json"
    advice = tseetc("next", path, *OUTREACH, *options).json
    assert (advice["time"], advice["objective"], advice["pool"], advice["doubts"]) == (
        29,
        "all",
        "partial",
        [],
    )
    assert not any(is_well[name] for name in advice["pull"])
    assert all(arm["expected_reward"] == pytest.approx(is_well[name]) for name, arm in advice["arms"].items())
    rows = list(csv.DictReader((tmp_path / "list.csv").read_text().splitlines()))
    assert [row["arm"].lstrip("'") for row in rows] == advice["pull"] and "=1+1" not in [
        row["arm"] for row in rows
    ]
    assert all(0 < float(row["gain_lower"]) < float(row["gain"]) < float(row["gain_upper"]) for row in rows)
    assert tseetc("next", path, *OUTREACH, "--out", path).status == 2


@pytest.mark.slow
def test_the_first_lines_say_which_objective_was_used(calls):
    path, is_well = calls
    lines = tseetc("next", path, *OUTREACH).out.splitlines()
    assert is_well[lines[0].removeprefix("Pull ")] and lines[2].startswith("Objective: pulled.")
    assert (
        "every choice would earn the same" in tseetc("next", path, *OUTREACH[:-1], "--objective", "all").err
    )


@pytest.mark.parametrize(
    "backend",
    ["auto", "smc", "importance", pytest.param("nuts", marks=pytest.mark.slow), "exact", "gibbs", "slides"],
)
def test_every_backend_takes_looks_and_blank_pulls_or_refuses_them_by_name(backend, tmp_path):
    columns = {
        "time": range(40),
        "arm": ["a"] * 40,
        "reward": [1, 1, "", 0, 0] * 8,
        "called": [0, 1, 1, 0] * 10,
    }
    command = write(tmp_path / "log.csv", columns), "--action", "called", "--action-dependent"
    checks = ("--check-memory", "--report", tmp_path / "report.html", "--out", tmp_path / "fit.nc") * (
        backend == "auto"
    )
    outcome = tseetc("fit", *command, "--backend", backend, *checks)
    if backend in ("exact", "gibbs", "slides"):
        assert outcome.status == 2 and backend in outcome.err
    else:
        assert outcome.status == 0 and "nan" not in outcome.out
    if backend == "auto":
        assert np.isfinite(tseetc("backtest", *command, "--json").json["overall"]["log_score"])


@pytest.mark.slow
def test_a_partial_fit_leads_with_the_population_and_the_effects(tmp_path):
    log, features = cohort(30, 30)
    options = log_file(tmp_path, log), "--features", write(tmp_path / "people.csv", features)
    text = tseetc("fit", *options, "--partial-pool", "--report", tmp_path / "report.html").out
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("The population") < page.index(">risk<") < page.index(">Arms<")
    assert text.index("The population of 30 arms") < text.index("risk") < text.index("next reward")
    assert len(text.splitlines()) < 50
    scores = [
        tseetc("backtest", *each, "--forecasts", "--json").json["overall"] for each in (options, options[:1])
    ]
    assert scores[0]["log_score"] > scores[1]["log_score"]


def test_a_pooled_fit_of_many_arms_leads_with_what_they_share(tmp_path):
    text = tseetc("fit", log_file(tmp_path, cohort(500, 4)[0]), "--pool").out
    assert text.index("pooled: transition") < text.index("next reward") and len(text.splitlines()) < 45


def test_many_pulls_are_all_named_and_the_chosen_are_marked(tmp_path):
    text = tseetc("next", log_file(tmp_path, cohort(100, 4)[0]), "--pulls", 50).out
    lines = text.splitlines()
    assert len(lines[0].split(",")) == 50 and len(lines) < 45
    assert 0 < sum(line.startswith("   p") for line in lines) < sum(line.startswith(" * p") for line in lines)


@pytest.mark.parametrize("command", ["fit", "next"])
def test_many_rewards_and_a_very_long_name_leave_room_for_the_figures(command, tmp_path):
    columns = {"time": range(12), "arm": ["x" * 500, "b"] * 6, "reward": [0, 30] * 6}
    rewards = ",".join(map(str, range(31)))
    lines = tseetc(command, write(tmp_path / "log.csv", columns), "--rewards", rewards).out.splitlines()
    tables = [line for line in lines if line.startswith(" ")]
    assert tables and max(map(len, tables)) <= 100


def test_many_arms_get_the_same_figures_whether_or_not_their_draws_are_kept(tmp_path):
    path = log_file(tmp_path, cohort(40, 10)[0])
    assert (
        tseetc("fit", path, "--json").json == tseetc("fit", path, "--json", "--out", tmp_path / "fit.nc").json
    )
    assert "Of 40 arms, 40 converged" in tseetc("fit", path).out
