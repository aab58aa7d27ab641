import signal
import subprocess
import sys

import numpy as np
import pytest
from command_line import tseetc
from own_agents import started_runs, write_agents

from tseetc.agents.names import AGENTS, OUTREACH_BASELINES
from tseetc.cli.run import _AGENT_HELP
from tseetc.simulation.results import Results

QUICK = ("run", "--horizon", 100, "--runs", 3, "--workers", 1, "--no-plots")
COMMAND = (sys.executable, "-c", "from tseetc.cli.main import main; main()")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_agents(tmp_path)


def test_json_has_the_promised_keys_under_the_spec_as_typed_and_nothing_else():
    outcome = tseetc(*QUICK, "--agent", "tseetc:explore=4", "--agent", "mine.py:Talkative", "--json")
    agents = outcome.json["agents"]
    assert list(agents) == ["tseetc:explore=4", "mine.py:Talkative"]
    for figures in agents.values():
        assert all(figures[key] > 0 for key in ("regret", "regret_se", "mean_reward", "seconds"))
        earned = 100 * figures["mean_reward"]
        assert figures["realized_regret"] == pytest.approx(100 * outcome.json["gain"] - earned)
    assert agents["tseetc:explore=4"]["fits"] > 0
    assert "thinking" in outcome.err


def test_one_run_has_a_null_error():
    assert (
        tseetc(*QUICK, "--agent", "random", "--runs", 1, "--json").json["agents"]["random"]["regret_se"]
        is None
    )


def test_staying_after_a_1_and_switching_after_a_0_earns_the_optimal_gain_on_noiseless_channels():
    channels = ("--problem", "channels:up=0.1,stay=0.9", "--horizon", 1000, "--runs", 20, "--json")
    found = tseetc(*QUICK, *channels, "--agent", "mine.py:StayOrSwitch", "--agent", "random").json
    mine, random = found["agents"].values()
    assert (found["gain"], found["against_bound"]) == (pytest.approx(0.7, abs=1e-4), False)
    assert mine["mean_reward"] == pytest.approx(0.7, abs=4 * mine["mean_reward_se"])
    assert abs(mine["regret"]) < 1
    assert random["regret"] == pytest.approx(200, abs=4 * random["regret_se"])


def test_it_prints_a_table_and_saves_two_figures_and_never_replaces_earlier_ones(tmp_path):
    outcome = tseetc(*QUICK, "--agent", "random", "--problem", "bayes", "--plots")
    assert "Bayesian regret after 100 steps" in outcome.out
    assert "Benchmark: the optimal gain" in outcome.out
    first = {path.name: path.read_bytes() for path in (tmp_path / "results").iterdir()}
    assert sorted(first) == ["experiment-1.loglog.png", "experiment-1.nc", "experiment-1.regret.png"]
    assert "experiment-2.nc" in tseetc(*QUICK, "--agent", "random").err
    assert all((tmp_path / "results" / name).read_bytes() == saved for name, saved in first.items())


def test_model_options_start_from_the_problem_and_reach_the_agents():
    options = ("--problem", "bayes:states=3,arms=3", "--epsilon", 0.02, "--action-dependent", "--pulls", 2)
    outcome = tseetc(*QUICK, *options, "--agent", "random", "-o", "out.nc")
    settings = Results.load("out.nc").settings
    assert [settings["model"][key] for key in ("states", "epsilon", "action_dependent")] == [3, 0.02, True]
    assert (settings["problem"]["pulls"], settings["problem"]["model"]["epsilon"]) == (2, 0.01)
    assert "outside TSEETC's theorem" in outcome.out


def test_pooling_reaches_the_agents_that_can_pool():
    tseetc(*QUICK, "--agent", "thompson", "--agent", "random", "--pool", "--horizon", 1, "-o", "out.nc")
    assert Results.load("out.nc").settings["agents"]["thompson"]["pool"] is True


def test_a_sweep_prints_exponents():
    outcome = tseetc("run", "--agent", "random", "--horizons", "100,1e3", "--runs", 3, "--no-plots")
    assert "exponent" in outcome.out
    assert "horizons 100, 1,000" in outcome.out


def test_an_interruption_says_how_to_go_on():
    outcome = tseetc(*QUICK, "--agent", "mine.py:Watched:folder=.,fatal=1,blow=SIGINT")
    assert (outcome.status, "the same command resumes" in outcome.err) == (130, True)


def test_a_killed_command_loses_no_finished_run(tmp_path):
    arguments = (*QUICK, "--agent", "mine.py:Watched:folder=.,fatal=2", "-o", "out.nc")
    assert subprocess.run([*COMMAND, *map(str, arguments)], timeout=300).returncode == -signal.SIGKILL
    assert "2 runs were taken over" in tseetc(*arguments, "--resume").out
    assert started_runs(tmp_path)[0] == [0, 1, 2, 2]
    tseetc(*QUICK, "--agent", "mine.py:StayOrSwitch", "-o", "whole.nc")
    np.testing.assert_array_equal(Results.load("out.nc").regret, Results.load("whole.nc").regret)


def test_an_edited_module_never_gives_the_old_results(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    with (tmp_path / "mine.py").open("a") as file:
        file.write("import chosen\nclass Fixed(StayOrSwitch):\n    choose = lambda _, time: chosen.ARM\n")
    arguments = (*QUICK, "--problem", "fatigue", "--agent", "mine.py:Fixed", "-o", "out.nc", "--json")

    def with_arm(arm, *options):
        (tmp_path / "chosen.py").write_text(f"ARM = {arm}")
        sys.modules.pop("chosen", None)
        return tseetc(*arguments, *options)

    first, refused, second = with_arm(0), with_arm(1), with_arm(1, "--overwrite")
    assert (refused.status, refused.out) == (2, "")
    assert "--resume" in refused.err
    assert len({each.json["agents"]["mine.py:Fixed"]["regret"] for each in (first, second)}) == 2


@pytest.mark.slow
def test_without_agents_every_one_plays():
    found = tseetc("run", "--horizon", 2000, "--runs", 4, "--no-plots", "--json").json
    assert list(found["agents"]) == [name for name in AGENTS if name not in OUTREACH_BASELINES]
    # On two like arms that are sticky, staying while it pays is the optimal policy.
    assert set(sorted(found["agents"], key=lambda name: found["agents"][name]["regret"])[:2]) == {
        "oracle",
        "stay",
    }


def test_the_help_lists_every_agent():
    assert _AGENT_HELP.endswith(f"{', '.join(AGENTS)}.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--agent", "random", "--agent", "nobody"), "Unknown agent 'nobody'"),
        (("--agent", "absent.py:Mine"), "absent.py: no such file"),
        (("--problem", "absent.toml"), "no such problem or file"),
        (("--runs", "0"), "runs must be"),
        (("--horizons", "10,2.5"), "not 2.5"),
        (("--horizons", "10"), "at least two"),
        (("--horizons", "10,20", "--horizon", "5"), "not both"),
        (("--pulls", "3"), "only 2"),
        (("--output", "table.csv"), "ending in .nc"),
    ],
)
def test_bad_input_is_refused_without_jax_and_leaves_nothing(arguments, message, tmp_path):
    without_jax = f"import sys; sys.modules['jax'] = None; {COMMAND[-1]}"
    outcome = subprocess.run([*COMMAND[:-1], without_jax, "run", *arguments], capture_output=True, text=True)
    assert (outcome.returncode, outcome.stdout) == (2, "")
    assert message in outcome.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]
