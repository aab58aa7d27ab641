"""The file that holds a session: a NumPy archive of a JSON header and plain arrays, with no pickle.

What was observed and how the session was set up are the format, which every later version reads. The agent's
own state rides along as a snapshot that a reader is free to ignore.
"""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.io.kinds import SESSION, SESSION_FORMAT
from tseetc.io.outputs import check_outputs, locked, real_path, write_output

FORMAT_VERSION = 2

Digests = dict[Path, bytes]
"""The hash of each file as one session last read or wrote it."""


class SavedSession(NamedTuple):
    """A session file in memory.

    Attributes:
        header: The settings and the clock.
        pulls: For each arm, the steps at which it was observed, each reward or its index, and whether
            each was a pull.
        snapshot: The bytes of the agent's arrays, which the header describes.
    """

    header: Mapping[str, Any]
    pulls: Sequence[tuple[NDArray[np.int64], NDArray[Any], NDArray[np.bool_]]]
    snapshot: bytes = b""


def write_session(path: str | os.PathLike[str], saved: SavedSession, seen: Digests | None = None) -> None:
    """Write the file whole or not at all, unless it is among those ``seen`` and has changed since."""
    header = json.dumps({"format": SESSION_FORMAT, "format_version": FORMAT_VERSION, **saved.header})
    times, outcomes, pulled = zip(*saved.pulls, strict=True)
    shown = np.concatenate(outcomes)
    content = io.BytesIO()
    np.savez(
        content,
        header=np.frombuffer(header.encode(), np.uint8),
        counts=np.array([len(part) for part in times]),
        times=np.concatenate(times),
        outcomes=shown if shown.dtype.kind == "f" else shown.astype(np.uint8),
        pulled=np.concatenate(pulled),
        snapshot=np.frombuffer(saved.snapshot, np.uint8),
    )
    check_outputs((path, SESSION))
    target, seen = real_path(path), {} if seen is None else seen
    with locked(path):
        if target in seen and target.exists() and _digest(target.read_bytes()) != seen[target]:
            raise InputError(
                f"{path} has changed since this session loaded or saved it, and saving would lose what was "
                "added. Save under another name, or load it again and repeat your results."
            )
        write_output(path, SESSION, content.getvalue())
        seen[target] = _digest(content.getvalue())


def read_session(path: str | os.PathLike[str], seen: Digests | None = None) -> SavedSession:
    """Read a file that this version or an earlier one wrote, and note it among those ``seen``."""
    try:
        content = Path(path).expanduser().read_bytes()
        if seen is not None:
            seen[real_path(path)] = _digest(content)
        with np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format"] != SESSION_FORMAT:
                raise damaged(path)
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {header['format_version']}, and this tseetc reads up to "
                    f"{FORMAT_VERSION}. Upgrade tseetc."
                )
            ends = np.cumsum(archive["counts"])[:-1]
            times, shown = np.split(archive["times"].astype(np.int64), ends), archive["outcomes"]
            outcomes = np.split(shown if shown.dtype.kind == "f" else shown.astype(np.int64), ends)
            pulled = np.split(archive["pulled"] if "pulled" in archive else np.ones(len(shown), bool), ends)
            return SavedSession(
                header, list(zip(times, outcomes, pulled, strict=True)), archive["snapshot"].tobytes()
            )
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, EOFError, NotImplementedError) as error:
        raise damaged(path) from error


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def damaged(path: str | os.PathLike[str]) -> InputError:
    return InputError(f"{path} is damaged, or is not a session. Give a file that Session.save wrote.")
