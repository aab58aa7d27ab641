"""The one way to write a file: whole or not at all, and only over an earlier file of its own kind."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tseetc.errors import InputError
from tseetc.io.kinds import Kind

AnyPath = str | os.PathLike[str]


def check_outputs(*outputs: tuple[AnyPath | None, Kind], inputs: Iterable[AnyPath | None] = ()) -> None:
    """Refuse, before any long work, what could not be written after it or would destroy a file.

    Args:
        outputs: Each path with the kind of file that will go there. None is an output that was not asked for.
        inputs: The files that the work reads.
    """
    taken = {real_path(path): f"the input {path}" for path in inputs if path is not None}
    for path, kind in outputs:
        if path is None:
            continue
        with writing(path):
            target = real_path(path)
            for other, role in taken.items():
                if target == other or (target.exists() and other.exists() and target.samefile(other)):
                    raise InputError(f"Cannot write {path}: it is also {role}. Choose another name.")
            _check_replaceable(path, kind)
            tempfile.TemporaryFile(dir=target.parent).close()
        taken[target] = f"the name for {kind.name}"


def write_output(path: AnyPath, kind: Kind, content: bytes) -> None:
    """Write a file. A failure, or a kill at any moment, leaves either the old file or the new one."""
    with writing(path):
        _check_replaceable(path, kind)
        target = real_path(path)
        draft = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.partial")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def locked(path: AnyPath) -> Iterator[None]:
    """Keep other threads and processes waiting, between a look at a file and the write that depends on it."""
    from filelock import FileLock

    target = real_path(path)
    lock = target.with_name(f".{target.name[:48]}.lock")
    with writing(path), FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):  # Safe while it is held: whoever waits on a deleted lock makes a new one.
                lock.unlink()


@contextmanager
def writing(path: AnyPath) -> Iterator[None]:
    """Turn the system's refusal to write into an error for the user."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Mend that, or choose another place."
        ) from error


def as_text_cell(text: str) -> str:
    """A name that a spreadsheet would run as a formula gains an apostrophe."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def real_path(path: AnyPath) -> Path:
    """One spelling for a file, whatever links and relative parts lead to it."""
    return Path(os.path.realpath(Path(path).expanduser()))


def _check_replaceable(path: AnyPath, kind: Kind) -> None:
    given, target = Path(path).expanduser(), real_path(path)
    if (given.exists() and not given.is_file()) or not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: give the name of a file in a folder that exists.")
    try:
        size = target.stat().st_size  # Unlike exists(), this reports a name that is too long.
    except FileNotFoundError:
        return
    if size and not kind.recognises(target):
        raise InputError(
            f"Cannot write {path}: it already holds something other than {kind.name}. "
            "Choose another name, or delete that file."
        )
    if not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another name.")
