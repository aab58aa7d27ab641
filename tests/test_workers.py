import io
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from unittest import mock

import loky
import pytest

from tseetc import InputError, LimitError, parallel, workers


def answers(tasks, count=2, here=False, **options):
    found = []
    run_here = (lambda task: found.append(task())) if here else None
    workers.run_locally(list(tasks), lambda task, answer: found.append(answer), count, run_here, **options)
    return found


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(workers, "MOST_SECONDS_ALONE", 600)


@pytest.fixture
def machine(monkeypatch):
    """64 cores, in a container with the quota that is passed."""

    def with_quota(quota):
        files = {"/sys/fs/cgroup/cpu.max": f"{quota} 100000"}
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
        monkeypatch.setattr(workers, "core_count", parallel.core_count.__wrapped__)
        with (
            mock.patch("os.path.exists", files.__contains__),
            mock.patch("loky.backend.context.open", lambda name: io.StringIO(files[name]), create=True),
        ):
            return workers.process_count()

    workers.process_count()  # starts JAX, which must see the true machine
    return with_quota


def test_workers_fit_a_containers_quota(machine):
    assert (machine("max"), machine(200_000)) == (64, 2)


def test_an_accelerator_is_not_shared_unasked(machine, monkeypatch):
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    assert machine("max") == 1


def test_a_worker_of_the_users_own_pool_starts_no_process(machine, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert machine("max") == 1


def test_a_worker_claims_no_gpu_memory_ahead(monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    assert answers([partial(os.getenv, "XLA_PYTHON_CLIENT_PREALLOCATE")]) == ["false"]


def test_a_short_job_starts_no_process(monkeypatch):
    monkeypatch.delattr(loky, "ProcessPoolExecutor")
    assert answers([os.getpid] * 3, here=True) == [os.getpid()] * 3


def test_it_exits_quietly_where_there_is_no_pgrep(tmp_path):
    script = "import os, tseetc.workers as w; w.run_locally([os.getpid] * 2, lambda *_: print('done'), 2)"
    environment = {**os.environ, "PATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, timeout=120)
    assert (done.returncode, done.stdout.count(b"done"), done.stderr) == (0, 2, b"")


def test_ctrl_c_keeps_what_is_finished_and_waits_for_nothing_else():
    kept = []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts without it.

    def finish(task, answer):
        kept.append(answer)
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        workers.run_locally([partial(time.sleep, 10**6), partial(abs, -1)], finish, 2)
    assert kept == [1]


@pytest.mark.parametrize(
    ("is_large", "name", "value"),
    [(True, "IMPORT_SECONDS", 600), (False, "IMPORT_SECONDS", -60), (False, "MOST_SECONDS_ALONE", 0)],
)
def test_another_process_joins_a_job_that_is_large_or_looks_or_proves_long(
    is_large, name, value, monkeypatch, tmp_path
):
    def meet():
        (tmp_path / str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
        return os.getpid()

    monkeypatch.setattr(workers, name, value)
    found = answers([os.getpid, os.getpid, meet, meet], here=True, is_large=is_large)
    assert len(set(found) - {os.getpid()}) == 1


def test_a_killed_workers_task_is_done_again_and_no_other(tmp_path):
    def task(number):
        with (tmp_path / "started").open("a") as log:
            log.write(str(number))
        if number == 2 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    assert sorted(answers(partial(task, number) for number in range(5))) == [0, 1, 2, 3, 4]
    assert sorted((tmp_path / "started").read_text()) == list("012234")


def test_a_task_that_kills_every_worker_is_reported():
    with pytest.raises(LimitError, match="kept dying"):
        answers([partial(os._exit, 1)])


def test_a_tasks_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        answers([os.getpid, lambda: 1 / 0])


def test_an_address_with_no_scheduler_is_refused(monkeypatch):
    monkeypatch.setattr(workers, "CONNECTION_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held by this test, and not listening
        with pytest.raises(InputError, match=r"No Dask scheduler answers at tcp://127\.0\.0\.1"):
            workers.run_on_cluster([os.getpid], print, f"tcp://127.0.0.1:{ours.getsockname()[1]}")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"\.\[dask\]"):
        workers.run_on_cluster([], print, "unused")
