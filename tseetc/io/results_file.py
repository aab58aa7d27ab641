"""The file that holds an experiment's results: netCDF 4, which xarray, R and Julia can also open.

A checksum of the whole file follows its last byte, where HDF5 does not look. HDF5's own checksums miss its
indexes and its text, and it can hang on damage there.
"""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.io.kinds import CHECKSUM_LABEL, RESULTS, RESULTS_FORMAT
from tseetc.io.outputs import write_output

FORMAT_VERSION = 1
_CHECKSUM_BYTES = len(CHECKSUM_LABEL) + 64
_SETTINGS = {"problem", "horizons", "seed", "bayesian", "sweep", "against_bound", "left_out", "resumed_runs"}


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    meaning: str


VARIABLES = {
    "time": Variable(("time",), "steps taken; in a sweep, the horizon"),
    "regret": Variable(("agent", "run", "time"), "cumulative regret, by the low-variance sum"),
    "reward": Variable(("agent", "run", "time"), "cumulative reward"),
    "gain": Variable(("run",), "the reward a step that regret is measured against"),
    "gain_slack": Variable(("run",), "how far gain may lie above the optimum; inf where unknown"),
    "fits": Variable(("agent", "run"), "posterior fits"),
    "unconverged": Variable(("agent", "run"), "posterior fits that did not converge"),
    "seconds": Variable(("agent",), "time spent, summed over workers"),
}


class Contents(NamedTuple):
    """A results file in memory. ``arrays`` has an entry for each of ``VARIABLES``."""

    agents: tuple[str, ...]
    arrays: Mapping[str, NDArray]
    settings: Mapping[str, Any]


def write_results(path: str | Path, contents: Contents) -> None:
    """Write the file whole or not at all."""
    import h5netcdf
    import h5py

    buffer = io.BytesIO()  # HDF5 crashes the process if a write to disk fails
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update(
            format=RESULTS_FORMAT, format_version=FORMAT_VERSION, settings=json.dumps(contents.settings)
        )
        file.dimensions = _sizes(contents)
        file.create_variable("agent", ("agent",), h5py.string_dtype(), np.array(contents.agents, object))
        file.create_variable("run", ("run",), data=np.arange(len(contents.arrays["gain"])))
        for name, (dimensions, meaning) in VARIABLES.items():
            variable = file.create_variable(name, dimensions, data=contents.arrays[name], fletcher32=True)
            variable.attrs["long_name"] = meaning
    write_output(path, RESULTS, buffer.getvalue() + _checksum(buffer.getvalue()))


def read_results(path: str | Path) -> Contents:
    """Read a file that this version or an earlier one wrote."""
    import h5netcdf

    file_path = Path(path).expanduser()
    if not file_path.is_file():
        raise InputError(f"{path}: no such file. Give the .nc file that `tseetc run` saved.")
    content = file_path.read_bytes()
    body, ending = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    has_checksum = ending.startswith(CHECKSUM_LABEL)
    try:
        if not has_checksum:
            _check_heaps(content)
        elif ending != _checksum(body):
            raise ValueError("The checksum differs.")
        with h5netcdf.File(io.BytesIO(content), "r", decode_vlen_strings=True) as file:
            _check_format(path, file.attrs)
            arrays = {name: file[name][...] for name in VARIABLES}
            contents = Contents(tuple(file["agent"][...]), arrays, json.loads(file.attrs["settings"]))
        if not has_checksum:
            _check_unsummed(content, contents)
        return contents
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a results file. Give the .nc file that `tseetc run` saved."
        ) from error


def _checksum(body: bytes) -> bytes:
    return CHECKSUM_LABEL + hashlib.sha256(body).hexdigest().encode()


def _check_heaps(content: bytes) -> None:
    """Raise unless each heap of text is filled exactly. HDF5 would walk a wrong one for ever."""

    def number(start: int, size: int) -> int:
        return int.from_bytes(content[start : start + size], "little")

    for heap in re.finditer(b"GCOL\x01\0\0\0", content):
        place, end = heap.start() + 16, min(heap.start() + number(heap.start() + 8, 8), len(content))
        while place + 16 <= end:
            # An object has an index, a size, and text padded to 8 bytes. Index 0 is the room that is left.
            index, size = number(place, 2), number(place + 8, 8)
            place += 16 + -(-size // 8) * 8 if index else size
            if place > end or (not index and place != end):
                raise ValueError("A heap is damaged.")


def _check_unsummed(content: bytes, contents: Contents) -> None:
    """Raise for what damage can be found in a file from version 0.1, or one that another program saved."""
    import h5py

    if not contents.settings.keys() >= _SETTINGS or not contents.settings["problem"].keys() >= {
        "name",
        "pulls",
    }:
        raise ValueError("A setting is missing.")
    if not contents.settings["agents"].keys() >= set(contents.agents):
        raise ValueError("An agent has two names.")
    with h5py.File(io.BytesIO(content), "r") as file:
        for variable in (file[name] for name in VARIABLES if file[name].fletcher32):
            for chunk in variable.iter_chunks():
                # A chunk that its index has lost would read as zeros, and a skipped filter checks nothing.
                skipped, stored = variable.id.read_direct_chunk([part.start for part in chunk])
                if skipped or (not variable.compression and len(stored) != _chunk_bytes(variable)):
                    raise ValueError("The index of the chunks is wrong.")


def _chunk_bytes(variable: Any) -> int:
    return int(np.prod(variable.chunks)) * variable.dtype.itemsize + 4  # the four are Fletcher's checksum


def _sizes(contents: Contents) -> dict[str, int]:
    return dict(zip(VARIABLES["regret"].dimensions, contents.arrays["regret"].shape, strict=True))


def _check_format(path: str | Path, attributes: Mapping[str, Any]) -> None:
    if attributes.get("format") != RESULTS_FORMAT:
        raise InputError(f"{path} holds something other than results. Give the file that `tseetc run` saved.")
    if attributes["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {attributes['format_version']}, and this tseetc reads up to "
            f"{FORMAT_VERSION}. Upgrade tseetc."
        )
