import subprocess
import sys

import pytest

from tseetc import InputError, Model, Session
from tseetc.io.session_file import read_session


@pytest.fixture
def path(tmp_path):
    Session(Model(rewards=[0, 1]), ["a", "b"], agent="random").save(tmp_path / "live.session")
    return tmp_path / "live.session"


def test_the_second_of_two_sessions_from_one_file_is_refused(path, tmp_path):
    (tmp_path / "link").symlink_to(path)
    first, second = Session.load(path), Session.load(tmp_path / "link")
    second.tell("b", 0)
    for _ in range(2):
        first.tell("a", 1)
        first.save(path)
    second.save(tmp_path / "other.session")
    with pytest.raises(InputError, match="has changed since"):
        second.save(path)
    assert Session.load(path).log.size == 2
    assert sorted(each.name for each in tmp_path.iterdir()) == ["link", "live.session", "other.session"]


def test_a_session_that_wrote_a_file_does_not_undo_a_later_ones_work(path):
    first = Session(Model(rewards=[0, 1]), ["a"], agent="random")
    first.save(path)
    second = Session.load(path)
    second.tell("a", 1)
    second.save(path)
    with pytest.raises(InputError, match="has changed since"):
        first.save(path)


def test_processes_that_save_at_once_lose_nothing(path):
    counts_to_fifty = """
import sys
from tseetc.errors import InputError
from tseetc.io.session_file import read_session, write_session

print(flush=True)
sys.stdin.read()
saves = 0
while saves < 50:
    saved = read_session(sys.argv[1], seen := {})
    saved.header["step"] += 1
    try:
        write_session(sys.argv[1], saved, seen)
        saves += 1
    except InputError as error:
        assert "has changed" in str(error)
"""
    command = [sys.executable, "-c", counts_to_fifty, path]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    assert read_session(path).header["step"] == 150
