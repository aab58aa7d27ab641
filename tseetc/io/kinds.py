"""The kinds of file that the library writes, and how to know each by its content, whatever its name."""

import os
import re
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

RESULTS_FORMAT = "tseetc-results"
SESSION_FORMAT = "tseetc-session"
CHECKSUM_LABEL = f"\n{RESULTS_FORMAT} sha256 ".encode()

_END_BYTES = 4096


class Kind(NamedTuple):
    name: str
    recognises: Callable[[Path], bool]


def _is_results(path: Path) -> bool:
    """Without HDF5's help, so that damaged results are known too."""
    head = _head(path)
    return CHECKSUM_LABEL in _tail(path) or (head.startswith(b"\x89HDF") and RESULTS_FORMAT.encode() in head)


def _is_fit(path: Path) -> bool:
    import h5py

    try:
        with path.open("rb") as source, h5py.File(source, "r") as file:
            return str(file["posterior"].attrs["inference_library"]) == "tseetc"
    except OSError, KeyError, ValueError, RuntimeError:
        return False


def _is_session(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive, archive.open("header.npy") as header:
            return f'"format": "{SESSION_FORMAT}"'.encode() in header.read(_END_BYTES)
    except zipfile.BadZipFile, KeyError, EOFError, RuntimeError:
        return False


def _is_report(path: Path) -> bool:
    return _head(path).startswith(b"<!DOCTYPE html>") and b"\n<footer>tseetc " in path.read_bytes()


def _is_table(path: Path) -> bool:
    return bool(
        re.match(rb"agent,run,(time|horizon),regret,realized_regret,reward,measure\r?\n", _head(path))
    )


def _is_call_list(path: Path) -> bool:
    return bool(
        re.match(rb"rank,arm,time,gain,gain_lower,gain_upper,expected_reward,converged\r?\n", _head(path))
    )


def _is_figure(path: Path) -> bool:
    if _head(path).startswith(b"%PDF"):
        # A paper holds its figures' marks too, but not as its own last object.
        return bool(re.search(rb"\(Matplotlib pdf backend[^>]*>>\s*endobj\s*xref", path.read_bytes()))
    with suppress(zlib.error):  # .svgz
        return b"Matplotlib" in zlib.decompressobj(wbits=31).decompress(_head(path))
    return b"Matplotlib" in _head(path) + _tail(path)


RESULTS = Kind("an experiment's results", _is_results)
FIT = Kind("a fit's draws", _is_fit)
SESSION = Kind("a session", _is_session)
REPORT = Kind("a report", _is_report)
TABLE = Kind("a table of results", _is_table)
CALL_LIST = Kind("a list of arms to pull", _is_call_list)
FIGURE = Kind("a Matplotlib figure", _is_figure)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_END_BYTES)


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _END_BYTES, 0))
        return file.read()
