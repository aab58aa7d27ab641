import os
import runpy
import subprocess
import sys
import threading
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_agents import started_runs, write_agents

from tseetc import InputError, LimitError, Model, Myopic
from tseetc.agents.names import AGENTS
from tseetc.agents.oracle import Oracle
from tseetc.baselines.random import Random
from tseetc.model import families
from tseetc.problems.catalogue import load_problem
from tseetc.simulation.design import Design
from tseetc.simulation.experiment import run, sweep
from tseetc.simulation.results import Results

SMALL = {"problem": "bayes", "horizon": 200, "runs": 4, "seed": 3}


def assert_same_curves(first, second, agents=None):
    for agent in agents or first.agents:
        for name in ("regret", "reward", "fits"):
            mine, theirs = (getattr(each, name)[each.index(agent)] for each in (first, second))
            np.testing.assert_array_equal(mine, theirs)


@pytest.fixture
def mine(tmp_path):
    return runpy.run_path(str(write_agents(tmp_path)))


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """A compiled agent and a user's, in this process, which has therefore used JAX."""
    own = runpy.run_path(str(write_agents(tmp_path_factory.mktemp("agents"))))["StayOrSwitch"]()
    return run(agents={"thompson": "thompson", "mine": own}, workers=1, **SMALL)


def test_one_more_agent_and_fewer_runs_change_no_curve(alone):
    other = run(agents=["random", "thompson"], workers=1, **SMALL | {"runs": 2})
    np.testing.assert_array_equal(other.regret[1], alone.regret[0, :2])


def test_seeds_and_runs_differ(alone):
    other = run(agents="thompson", workers=1, **SMALL | {"seed": 4})
    assert len({*other.regret[0, :, -1], *alone.regret[0, :, -1]}) == 8


@pytest.mark.slow
def test_two_workers_give_the_same_curves_though_one_is_killed(alone, mine, tmp_path):
    shared = run(
        agents={"thompson": "thompson", "mine": mine["Watched"](tmp_path, fatal=2)}, workers=2, **SMALL
    )
    assert_same_curves(shared, alone)
    runs, processes = started_runs(tmp_path)
    assert sorted(runs) == [0, 1, 2, 2, 3]
    assert os.getpid() not in processes


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_curves_though_a_worker_is_killed(alone, mine, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path,
    ) as cluster:
        agents = {"thompson": "thompson", "mine": mine["Watched"](tmp_path, fatal=2)}
        remote = run(agents=agents, scheduler=cluster.scheduler_address, **SMALL)
    assert_same_curves(remote, alone)
    assert (tmp_path / "struck").exists()
    assert os.getpid() not in started_runs(tmp_path)[1]


@pytest.mark.slow
def test_a_script_without_a_main_guard_sends_its_own_class_to_workers(alone, tmp_path):
    script = write_agents(tmp_path)
    with script.open("a") as file:
        file.write(
            "import jax.numpy\nfrom tseetc.simulation.experiment import run\n"
            "print(jax.numpy.ones(3).sum())\n"
            f"run(agents={{'mine': StayOrSwitch()}}, workers=2, output='out.nc', **{SMALL})"
        )
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, timeout=300).split() == [b"3.0"]
    assert_same_curves(Results.load(tmp_path / "out.nc"), alone, ["mine"])


def interrupt(agent, output, **changes):
    with pytest.raises(KeyboardInterrupt):
        run(agents={"mine": agent}, workers=1, output=output, **SMALL | changes)


def test_an_interrupted_experiment_resumes_where_it_stopped(alone, mine, tmp_path):
    agent, output = mine["Watched"](tmp_path, fatal=2, blow="SIGINT"), tmp_path / "out" / "results.nc"
    interrupt(agent, output)
    resumed = run(agents={"mine": agent}, workers=1, output=output, resume=True, **SMALL)
    assert started_runs(tmp_path)[0] == [0, 1, 2, 2, 3]
    assert resumed.settings["resumed_runs"] == 2
    assert_same_curves(Results.load(output), alone, ["mine"])
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize(
    "change", [{"seed": 4}, {"horizon": 201}, {"problem": "paper"}, {"model": Model(epsilon=0.02)}]
)
def test_other_settings_take_none_of_its_runs_and_leave_them_there(change, mine, tmp_path):
    agent = mine["Watched"](tmp_path, fatal=2, blow="SIGINT")
    interrupt(agent, tmp_path)
    other = run(agents={"mine": agent}, workers=1, output=tmp_path, resume=True, **SMALL | change)
    resumed = run(agents={"mine": agent}, workers=1, output=tmp_path, resume=True, **SMALL)
    assert (other.settings["resumed_runs"], resumed.settings["resumed_runs"]) == (0, 2)
    assert (other.path.name, resumed.path.name) == ("experiment-1.nc", "experiment-2.nc")


def test_an_edited_agent_starts_again_and_says_so(tmp_path, capsys):
    path = write_agents(tmp_path)
    spec = f"{path}:Watched:folder={tmp_path},fatal=2,blow=SIGINT"
    interrupt(spec, tmp_path)
    path.write_text(path.read_text().replace("reward <= 0", "reward <= 10"))
    assert run(agents={"mine": spec}, workers=1, output=tmp_path, **SMALL).settings["resumed_runs"] == 0
    assert "Starting afresh: 2 saved runs" in capsys.readouterr().err


def test_runs_from_before_a_fresh_start_are_never_resumed(mine, tmp_path):
    class Stopping(mine["StayOrSwitch"]):
        def reset(self, task, rng):
            if task.run == fatal:
                raise KeyboardInterrupt
            super().reset(task, rng)

    fatal = 3
    interrupt(Stopping(), tmp_path)
    fatal = 1
    interrupt(Stopping(), tmp_path)
    fatal = None
    resumed = run(agents={"mine": Stopping()}, workers=1, output=tmp_path, resume=True, **SMALL)
    assert resumed.settings["resumed_runs"] == 1


def test_built_in_agents_resume_unasked_beside_a_users(mine, tmp_path):
    agents = {"random": "random", "mine": mine["Watched"](tmp_path, fatal=2, blow="SIGINT")}
    with pytest.raises(KeyboardInterrupt):
        run(agents=agents, workers=1, output=tmp_path, **SMALL)
    assert run(agents=agents, workers=1, output=tmp_path, **SMALL).settings["resumed_runs"] == 3
    assert started_runs(tmp_path)[0] == [0, 1, 2, 0, 1, 2, 3]


class OwnPlanner(Myopic):
    pass


@pytest.mark.parametrize("part", ["planner", "backend", "program"])
def test_a_finished_file_of_any_users_code_is_read_back_only_on_request(part, tmp_path):
    (tmp_path / "own.py").write_text("from tseetc import Exact\nclass Own(Exact): pass")
    model = Model(rewards=load_problem("paper").rewards)
    settings = {"agents": "random", "horizon": 2, "runs": 1, "model": model, "output": tmp_path / "out.nc"}
    if part == "program":
        assert run(**settings).seconds == run(**settings).seconds
        settings["output"].unlink()
        settings["model"] = Model.from_numpyro(lambda: families.categorical(rewards=3), model.rewards)
    else:
        backend = f"thompson:backend={tmp_path / 'own.py'}:Own"
        settings["agents"] = Oracle(planner=OwnPlanner()) if part == "planner" else backend
    first = run(**settings)
    with pytest.raises(InputError, match=r"out\.nc.*--resume.*--overwrite"):
        run(**settings)
    assert run(**settings, resume=True).seconds == first.seconds


def test_a_finished_file_is_reused_refused_or_replaced_on_request(mine, tmp_path):
    settings = SMALL | {"agents": mine["Watched"](tmp_path), "workers": 1, "output": tmp_path / "out.nc"}
    first = run(**settings)
    assert_same_curves(run(**settings, resume=True), first)
    with pytest.raises(InputError, match=r"out\.nc already holds.*--overwrite"):
        run(**settings | {"seed": 4}, resume=True)
    assert started_runs(tmp_path)[0] == [0, 1, 2, 3]
    assert Results.load(first.path).settings["seed"] == 3
    run(**settings | {"seed": 4}, overwrite=True)
    assert Results.load(first.path).settings["seed"] == 4


def test_the_settings_say_what_ran(alone):
    settings = alone.settings
    assert (settings["seed"], settings["runs"], settings["horizons"]) == (3, 4, [200])
    assert settings["agents"]["thompson"]["class"] == "Thompson"
    assert settings["versions"]["numpy"] == np.__version__
    assert alone.measure == "Bayesian regret"
    assert len(set(alone.gain)) == 4


def test_regret_on_a_problem_too_large_to_solve_is_against_a_bound():
    assert run("channels:arms=12", "random", 20, 2, workers=1).measure == "Regret against an upper bound"


def test_a_sweep_holds_the_ends_of_separate_runs_and_finds_linear_regret():
    swept = sweep("paper", "random", [4000, 500], runs=20, workers=1)
    np.testing.assert_array_equal(
        swept.regret[..., 0], run("paper", "random", 500, 20, workers=1).regret[..., -1]
    )
    exponent = swept.exponent("random")
    assert exponent.value == pytest.approx(1, abs=4 * exponent.error)
    assert exponent.error < 0.02


def test_objects_of_one_kind_are_numbered():
    assert run("paper", [Random(), Random(), "random"], 1, 1).agents == ("random 2", "random 3", "random")


def test_a_backend_that_cannot_reach_the_horizon_is_refused_before_any_run(mine, tmp_path):
    with pytest.raises(LimitError):
        run("paper", [mine["Watched"](tmp_path), "tseetc:backend=exact"], 50_000, output=tmp_path / "out")
    assert not (tmp_path / "started").exists()
    assert not (tmp_path / "out").exists()


@dataclass(frozen=True)
class Unable(Random):
    def check(self, task):
        raise LimitError("Too many arms.")


def test_by_default_an_agent_that_cannot_play_is_left_out_and_named():
    with mock.patch.dict(AGENTS, {"random": AGENTS["random"], "unable": f"{__name__}:Unable"}, clear=True):
        results = run(horizon=1, runs=1)
    assert (results.agents, results.settings["left_out"]) == (("random",), {"unable": "Too many arms."})


def test_a_users_error_names_the_line(mine):
    with pytest.raises(
        InputError, match=r"Faulty failed in run 0, at .*mine\.py, line \d+: ZeroDivisionError"
    ):
        run(agents=mine["Faulty"](), **SMALL)


@pytest.mark.parametrize("method", ["act", "init", "check"])
def test_a_compiled_agents_error_names_the_line_too(method, tmp_path):
    (tmp_path / "own.py").write_text(
        "import jax.numpy as jnp\nfrom tseetc.baselines.random import Random\nclass Own(Random):\n"
        f"    @staticmethod\n    def {method}(*_):\n        return jnp.ones(2) @ jnp.ones(3)\n"
    )
    with pytest.raises(InputError, match=r"Own failed .*, at .*own\.py, line 6: TypeError"):
        run(agents=f"{tmp_path / 'own.py'}:Own", **SMALL)


def test_an_agent_that_cannot_travel_is_refused(mine):
    agent = mine["StayOrSwitch"]()
    agent.lock = threading.Lock()
    with pytest.raises(InputError, match="StayOrSwitch cannot be sent"):
        run(agents=agent, **SMALL)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"runs": 0}, "runs must be"),
        ({"horizon": 2.5}, "horizon must be"),
        ({"horizon": []}, "horizon must be"),
        ({"horizon": [5, 5]}, "repeat"),
        ({"horizon": 10**12}, "the limit is"),
        ({"runs": 10**9}, "the limit is"),
        ({"seed": -1}, "seed must be"),
        ({"workers": 0}, "workers must be"),
        ({"workers": 2, "scheduler": "unused"}, "not both"),
        ({"agents": []}, "at least one agent"),
        ({"agents": ["random", "random"]}, "twice"),
        ({"model": Model(rewards=[0, 1])}, "not the problem's"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        run(**{"agents": "random", **settings})


@given(st.integers(1, 10**8))
def test_the_time_axis_is_short_and_spans_the_run(horizon):
    problem = load_problem("paper")
    times = Design(problem, problem.model, (horizon,), 1, 0).times
    assert (times[0], times[-1]) == (1, horizon)
    assert len(times) <= 200
    assert np.all(np.diff(times) > 0)
