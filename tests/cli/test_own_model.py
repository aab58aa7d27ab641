"""``--model`` and ``--emission`` reach every command."""

import numpy as np
import own_models
import pytest
from command_line import tseetc
from own_models import channel_log, write_log

from tseetc import Log

MODEL = "--model", f"{own_models.__file__}:channel"
NORMAL = """
[[arms]]
transition = [[0.9, 0.1], [0.1, 0.9]]
emission = { family = "normal", mean = [0, 2], sd = 1 }
"""


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log.csv", channel_log(100))


def test_fit_reports_the_programs_sites(log, tmp_path):
    done = tseetc("fit", log, *MODEL, "--check-memory", "--json", "--report", tmp_path / "fit.html")
    arm = done.json["arms"]["a"]
    assert done.status == 0 and done.json["memory"]["passed"] and arm["forecast"] is None
    assert (
        arm["parameters"] == pytest.approx({"stay": 0.9, "gap": 2}, rel=0.25)
        and 0 < arm["expected_reward"] < 2
    )
    assert "gap" in tseetc("fit", log, *MODEL).out and "gap" in (tmp_path / "fit.html").read_text()


def test_a_family_prints_the_scale_that_it_took(log):
    printed = tseetc("fit", log, "--emission", "Normal", "--arms", "a", "--location", 1).out
    assert "Emission: normal, with location 1, scale 1." in printed and "sd[1]" in printed


@pytest.mark.slow
def test_the_checks_take_it(log):
    assert tseetc("validate", log, *MODEL, "--arms", "a").status == 0
    assert (
        tseetc("calibrate", *MODEL, "--backend", "smc:particles=64,populations=1", "--datasets", 45).status
        == 0
    )
    refused = tseetc("validate", log, *MODEL, "--backends", "exact,smc")
    assert refused.status == 2 and "not the model channel" in refused.err


@pytest.mark.slow
def test_next_and_backtest_take_it(log):
    assert tseetc("next", log, *MODEL, "--json").json["pull"] in (["a"], ["b"])
    agents = tseetc("backtest", log, *MODEL, "--runs", 3, "--json").json["agents"]
    assert max(agent["mean_reward"] for agent in agents.values()) > agents["random"]["mean_reward"]
    assert tseetc("backtest", log, *MODEL, "--forecasts", "--json").json["overall"]["advantage"]["mean"] > 0


@pytest.mark.slow
def test_a_backtest_takes_its_scale_only_from_the_first_results(tmp_path):
    def notes(last):
        rewards = np.append(channel_log(40, "a").rewards, last)
        path = write_log(tmp_path / "log.csv", Log.from_arrays(range(41), rewards))
        modes = ("--agent", "random"), ("--forecasts",)
        return [
            tseetc("backtest", path, "--emission", "normal", *mode, "--json").json["notes"][0]
            for mode in modes
        ]

    assert notes(0) == notes(1e3) and all("The first 12 steps" in note for note in notes(0))


@pytest.mark.slow
@pytest.mark.parametrize("options", [MODEL, ()])
def test_run_plays_a_problem_of_distributions(options, tmp_path):
    (tmp_path / "normal.toml").write_text(2 * NORMAL)
    settings = "--horizon", 600, "--runs", 2, "--workers", 1, "--output", tmp_path, "--json"
    done = tseetc("run", "--problem", tmp_path / "normal.toml", *options, *settings).json
    assert set(done["left_out"]) == {"q-learning", "seeu"} and done["against_bound"]
    assert (
        done["agents"]["thompson"]["regret"]
        < 0.8 * done["agents"]["random"]["regret"]
        > done["agents"]["tseetc"]["regret"] * 0.5
    )


def test_bayes_draws_its_arms_from_the_program(tmp_path):
    settings = (
        "--horizon",
        50,
        "--runs",
        3,
        "--agent",
        "oracle",
        "--workers",
        1,
        "--output",
        tmp_path,
        "--json",
    )
    done = tseetc("run", "--problem", "bayes", *MODEL, *settings).json
    assert done["bayesian"] and done["against_bound"] and done["gain"] > 0


def test_solve_bounds_a_problem_of_distributions(tmp_path):
    (tmp_path / "normal.toml").write_text(2 * NORMAL)
    done = tseetc(
        "solve", tmp_path / "normal.toml", "--steps", 3000, "--plot", tmp_path / "plan.png", "--json"
    ).json
    # Two revealed channels that stay with chance 0.9 earn 0.7 of the higher mean.
    assert 1.2 < done["gain_lower"] < done["gain_upper"] == pytest.approx(1.4, abs=1e-3)


@pytest.mark.slow
def test_repeats_reach_a_fit_and_a_decision(tmp_path):
    rng = np.random.default_rng(0)
    times, arms = np.tile(np.arange(60).repeat(20), 2), np.repeat(["a", "b"], 1200)
    clicks = rng.random(2400) < np.where(arms == "b", 0.3, np.where(times // 10 % 2, 0.6, 0.05))
    path = write_log(tmp_path / "clicks.csv", Log.from_arrays(times, clicks, arms, repeats=True))
    assert "--repeats" in tseetc("fit", path).err
    fitted = tseetc("fit", path, "--repeats", "--check-memory", "--json").json
    assert fitted["arms"]["a"]["states"]["pays"]["value"] == pytest.approx([0.05, 0.6], abs=0.08)
    assert tseetc("next", path, "--repeats", "--json").json["pull"] == ["a"]
    assert tseetc("backtest", path, "--repeats", "--json").json["arms"]["a"]["advantage"]["lower"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--model", "channel"), "FILE.py:function"),
        (("--model", f"{own_models.__file__}:absent"), "defines no absent"),
        ((*MODEL, "--states", 3), "--states cannot go with it"),
        (("--emission", "poisson"), "line 2: the model poisson cannot pay"),
    ],
)
def test_mistakes_exit_with_2(log, options, message):
    done = tseetc("fit", log, *options)
    assert done.status == 2 and message in done.err
