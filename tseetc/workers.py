"""Independent tasks, run in this process, in others on this machine, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from typing import Any

import jax
import loky

from tseetc import compiling  # noqa: F401 (a worker must read its settings before JAX starts)
from tseetc.compilation_cache import replace_damaged_entries
from tseetc.errors import InputError, LimitError
from tseetc.parallel import core_count

IMPORT_SECONDS = 2.0
MOST_SECONDS_ALONE = 10.0
ATTEMPTS = 3
CONNECTION_SECONDS = 10
_ENVIRONMENT = {
    # Loky would take 300 MB of compiled code for a leak, and restart the worker to compile it again.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",
    # JAX would claim three quarters of a GPU's memory in each process.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "false",
}


def process_count() -> int:
    """One for each core; but one in all on an accelerator, or in a pool's worker, which may start none."""
    return 1 if multiprocessing.current_process().daemon or jax.default_backend() != "cpu" else core_count()


def run_locally[Task: Callable[[], Any]](
    tasks: Sequence[Task],
    finish: Callable[[Task, Any], None],
    workers: int,
    run_here: Callable[[Task], None] | None = None,
    is_large: bool = False,
) -> None:
    """Run tasks on ``workers`` processes, and pass each answer to ``finish``, from any thread.

    With ``run_here``, which does a task and keeps its answer, this process is one of the workers. The others
    then start only if the job ``is_large``, or once it looks long enough to repay their start.
    """
    waiting, invited = deque(tasks), threading.Event()
    all_taken: Future[None] = Future()
    stopped: Future[None] = Future()

    def feed_one_worker() -> None:
        invited.wait(MOST_SECONDS_ALONE if run_here and not is_large else 0)
        if not waiting:
            return
        with closing(_Worker()) as worker:
            # Sending a task's class makes the worker import it. Until then, others may take every task.
            wait([worker.executor.submit(id, type(tasks[0])), all_taken, stopped], None, FIRST_COMPLETED)
            try:
                for task in _drain(waiting):
                    finish(task, worker.call(task, unless=stopped))
            finally:
                waiting.clear()  # after an error, the others finish what they hold and start nothing more

    others = min(workers, len(tasks)) - bool(run_here)
    with ThreadPoolExecutor(max(others, 1)) as threads:
        try:
            feeders = [threads.submit(feed_one_worker) for _ in range(others)]
            if run_here:
                _work_here(waiting, run_here, invited)
                all_taken.set_result(None)
                invited.set()
            for feeder in feeders:
                feeder.result()
        finally:
            waiting.clear()
            invited.set()
            stopped.set_result(None)


def run_on_cluster[Task: Callable[[], Any]](
    tasks: Sequence[Task], finish: Callable[[Task, Any], None], scheduler: str
) -> None:
    """Run tasks on the workers of a Dask scheduler, which hands a dead worker's task to another."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("A scheduler needs Dask. In the checkout, run: pip install '.[dask]'") from None
    try:
        client = Client(scheduler, timeout=CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}: {error}. Start one with `dask scheduler`, "
            "or leave the scheduler out to use this machine."
        ) from None
    with client:
        sent = {client.submit(task, pure=False): task for task in tasks}
        try:
            for future in as_completed(sent, loop=client.loop):
                finish(sent[future], future.result())
        except KilledWorker:
            raise _kills_workers(sent[future]) from None


def _work_here[Task: Callable[[], Any]](
    waiting: deque[Task], run: Callable[[Task], None], invited: threading.Event
) -> None:
    seconds = []
    for task in _drain(waiting):
        start = time.monotonic()
        run(task)
        seconds.append(time.monotonic() - start)
        # A new process must import, then compile as the first task here did.
        if len(seconds) > 1 and seconds[-1] * len(waiting) > IMPORT_SECONDS + seconds[0]:
            invited.set()


def _drain[Task: Callable[[], Any]](waiting: deque[Task]) -> Iterator[Task]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


class _Worker:
    """One process, with an executor of its own so that its death spares the rest. Loky never forks JAX."""

    def __init__(self) -> None:
        self._start()

    def call(self, task: Callable[[], Any], unless: Future[None]) -> Any:
        for _ in range(ATTEMPTS):
            with suppress(loky.BrokenProcessPool):
                wait([answer := self.executor.submit(task), unless], None, FIRST_COMPLETED)
                if not answer.done():
                    raise CancelledError
                return answer.result()
            self.close()
            self._start()
        raise _kills_workers(task)

    def close(self) -> None:
        self.executor.shutdown(kill_workers=True)

    def _start(self) -> None:
        self.executor = loky.ProcessPoolExecutor(
            1, initializer=_set_up_worker, initargs=(os.getpid(),), env=_ENVIRONMENT
        )


def _set_up_worker(parent: int) -> None:
    """Leave Ctrl-C and standard output to the parent, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    replace_damaged_entries()


def _kills_workers(task: object) -> LimitError:
    return LimitError(
        f"Workers kept dying on {task}, perhaps for lack of memory. Try fewer workers; with one, "
        "the work stays in this process and any error shows."
    )
