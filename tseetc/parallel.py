"""Work spread over this machine's cores."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import loky

_THREAD_PREFIX = "tseetc-worker"


@cache
def core_count() -> int:
    """The cores that this process may use, within a container's quota."""
    return loky.cpu_count()


def map_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map in order, on every core. Compiled code and NumPy release the interpreter's lock."""
    items = list(items)
    workers = min(core_count(), len(items))
    if workers <= 1 or threading.current_thread().name.startswith(_THREAD_PREFIX):
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers, thread_name_prefix=_THREAD_PREFIX)
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
