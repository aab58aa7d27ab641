import json
import subprocess
import sys
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from own_models import channel

from tseetc.agents.thompson import Thompson
from tseetc.baselines.random import Random
from tseetc.errors import InputError
from tseetc.io.session_file import read_session, write_session
from tseetc.model.settings import Model
from tseetc.online.session import Session
from tseetc.planning.myopic import Myopic

MODEL = Model(rewards=[0, 1])
NAMES = ["007", "7", "NA"]


class OwnAgent(Random):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "live.session"


def drive(session, steps):
    pulled = []
    for _ in range(steps):
        pulled.append(session.ask())
        session.tell(pulled[-1], (session.time // 7 + len(pulled[-1])) % 2)
    return pulled


def edit(path, **changes):
    saved = read_session(path)
    write_session(path, saved._replace(header={**saved.header, **changes}))


@pytest.mark.parametrize(
    "agent",
    ["bayes-ucb", "bayes-ucb:half_life=20", "thompson", "tseetc:first_episode=15", "sw-ucb", "q-learning"],
)
def test_a_loaded_session_goes_on_as_the_saved_one_does(path, agent):
    session = Session(MODEL, NAMES, agent=agent, seed=np.int64(5))
    drive(session, 40)
    session.skip(2)
    session.save(path)
    loaded = Session.load(path)
    assert loaded.arms == tuple(NAMES)
    assert drive(loaded, 60) == drive(session, 60)


def test_a_new_process_gives_the_same_arm_twice(path):
    session = Session(MODEL, NAMES, seed=1)
    drive(session, 25)
    arm = session.ask()
    session.save(path)
    code = (
        "import sys, tseetc; session = tseetc.Session.load(sys.argv[1]); print(session.ask(), session.ask())"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).split() == [arm, arm]


def test_a_process_killed_while_saving_leaves_a_file_that_loads(path):
    session = Session(MODEL, NAMES, agent="random")
    drive(session, 5)
    session.save(path)
    stalls_halfway = """
import os, sys
from tseetc.io.session_file import read_session, write_session

def fsync(descriptor):
    os.ftruncate(descriptor, 100)
    print("writing", flush=True)
    sys.stdin.read()

os.fsync = fsync
write_session(sys.argv[1], read_session(sys.argv[1]))
"""
    command = [sys.executable, "-c", stalls_halfway, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "writing\n"
        process.kill()
    assert Session.load(path).time == 5
    session.save(path)  # the dead process's lock holds no one up


def test_the_first_format_still_opens():
    """Never write this file again: it stands for the sessions that users have saved."""
    session = Session.load(Path(__file__).parents[1] / "fixtures" / "session-v1.npz")
    assert (session.arms, session.available) == (("007", "7", "NA"), ("007", "7"))
    assert (session.model.rewards, session.time, session.log.size) == ((0, 1), date(2024, 3, 4), 63)
    assert session.ask() == "7"
    session.tell("7", measurement=2.5)
    assert session.log.observed("7")[1][-1] == 1


def test_a_snapshot_of_other_code_is_ignored(path):
    session = Session(MODEL, ["poor", "rich"])
    for time in range(60):
        session.tell(session.arms[time % 2], time % 2)
    session.save(path)
    edit(path, snapshot={"source": "another version", "mind": ["who", "knows"]})
    assert Session.load(path).ask() == "rich"


def test_a_half_told_step_and_the_settings_survive(path):
    model = Model(3, [5, -1], transition_concentration=np.eye(3) + 1, action_dependent=True)
    session = Session(model, NAMES, agent=Thompson(planner=Myopic(), pool=True), pulls=2)
    session.tell("7", 5)
    session.save(path)
    loaded = Session.load(path)
    loaded.tell("NA", -1)
    assert (loaded.model, loaded._live.agent) == (model, session._live.agent)
    assert (loaded.time, loaded.log.rewards.tolist()) == (1, [5, -1])


def test_a_setting_that_is_gone_costs_only_a_warning(path):
    Session(MODEL, NAMES, agent="random").save(path)
    edit(path, agent={"kind": "agent", "name": "random", "settings": {"mood": 3}})
    with pytest.warns(UserWarning, match="no longer has the setting mood"):
        assert Session.load(path).time == 0


def test_a_file_holds_no_pickle_and_names_no_code_to_run(path, tmp_path):
    session = Session(MODEL, NAMES, agent=OwnAgent())
    session.save(path)
    with np.load(path, allow_pickle=False) as archive:
        assert not any(archive[name].dtype.hasobject for name in archive)
        assert json.loads(archive["header"].tobytes())["format_version"] == 2
    with pytest.raises(InputError, match=r"OwnAgent.*agent=\.\.\."):
        Session.load(path)
    assert Session.load(path, agent=OwnAgent()).ask() == session.ask()

    (tmp_path / "mine.py").write_text("raise SystemExit")
    edit(
        path, agent={"kind": "agent", "name": "thompson", "settings": {"backend": f"{tmp_path}/mine.py:Mine"}}
    )
    with pytest.raises(InputError, match="holds no code"):
        Session.load(path)


def test_files_that_cannot_be_opened_are_named(path):
    with pytest.raises(InputError, match="No such file"):
        Session.load(path)
    Session(MODEL, NAMES, agent="random").save(path)
    whole = path.read_bytes()
    for data in (b"", b"time,arm,reward\n", whole[:-40], whole.replace(b'"007"', b'"008"')):
        path.write_bytes(data)
        with pytest.raises(InputError, match="damaged"):
            Session.load(path)
    zipfile.ZipFile(path, "w").close()
    with pytest.raises(InputError, match="not a session"):
        Session.load(path)
    path.write_bytes(whole)
    edit(path, format_version=3)
    with pytest.raises(InputError, match="Upgrade"):
        Session.load(path)


def test_numpy_integers_in_a_model_are_saved(path):
    Session(Model(np.int64(2), np.arange(2), action_dependent=np.False_), NAMES, agent="random").save(path)
    assert Session.load(path).model == MODEL


def test_a_saved_session_keeps_the_prior_that_it_was_saved_with():
    model = Session.load(Path(__file__).parents[1] / "fixtures" / "session-v1.npz", agent="random").model
    assert (model.epsilon, model.emission_concentration) == (0.01, 1)


def measure(session, steps):
    pulled = []
    for _ in range(steps):
        pulled.append(session.ask())
        session.tell(pulled[-1], np.pi * 10 ** len(pulled[-1]) + np.sin(session.time))
    return pulled


@pytest.mark.slow
@pytest.mark.parametrize("saved_at", [5, 30])
def test_continuous_results_and_a_frozen_scale_are_saved_without_loss(path, saved_at):
    session = Session(Model(emission="lognormal"), NAMES, minimize=True)
    assert sorted(measure(session, saved_at)[:3]) == sorted(NAMES)
    assert session.model.needs_scale == (saved_at == 5)
    session.save(path)
    loaded = Session.load(path)
    assert loaded.log.rewards.tolist() == session.log.rewards.tolist() and loaded.model == session.model
    assert measure(loaded, 30) == measure(session, 30)
    frozen = session.model
    assert measure(session, 40).count("7") > 30 and session.model == frozen == loaded.model
    with pytest.raises(InputError, match="above 0"):
        session.tell("7", -1.0)


def test_a_users_program_is_passed_again_and_never_stored(path):
    model = Model.from_numpyro(channel)
    session = Session(model, NAMES)
    session.tell(session.ask(), -1.0)
    session.save(path)
    with pytest.raises(InputError, match=r"model channel.*model=\.\.\."):
        Session.load(path)
    loaded = Session.load(path, model=model)
    assert loaded.log.rewards.tolist() == [-1] and loaded.ask() in NAMES
