"""Where an experiment keeps its finished runs and its results, without replacing anyone else's."""

import json
import re
import tempfile
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tseetc.errors import InputError
from tseetc.io.kinds import RESULTS
from tseetc.io.outputs import check_outputs, locked, writing
from tseetc.simulation.results import Results

JOURNALS = ".tseetc-unfinished"
_NUMBERED = re.compile(r"experiment-(\d+)\.")


class Storage:
    """A results file ending in ``.nc``, or a folder in which each experiment takes the next number.

    Until the results are saved, each finished run is a line of a journal beside them. A journal is named by
    the fingerprint of all that decides its runs, so experiments can share a folder and find only their own.
    """

    def __init__(self, output: str | Path, overwrite: bool = False) -> None:
        self._output = Path(output).expanduser()
        self._is_file = self._output.suffix.lower() == ".nc"
        self._overwrite = overwrite
        self._folder = self._output.parent if self._is_file else self._output
        self._lock = threading.Lock()
        self._superseded: set[str] = set()
        if not self._is_file and self._output.suffix[1:].isalpha() and not self._output.is_dir():
            raise InputError(f"{output}: the output must be a file ending in .nc, or a folder.")
        with writing(output):  # fail now, not after the first run
            nearest = next(place for place in (self._folder, *self._folder.parents) if place.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        if self._is_file and nearest == self._folder:
            check_outputs((output, RESULTS))

    def finished(self, fingerprint: str, may_reuse: bool = True) -> Results | None:
        """The named file's results, if this same experiment wrote them. Any other there are an error."""
        if self._overwrite or not (self._output.is_file() and self._output.stat().st_size):
            return None
        try:
            results = Results.load(self._output)
        except InputError:
            results = None
        if not results or results.settings.get("fingerprint") != fingerprint:
            raise InputError(
                f"{self._output} already holds something else. Choose another name, or pass --overwrite."
            )
        if not may_reuse:
            raise InputError(
                f"{self._output} already holds results with these settings, but your own code may have "
                "changed since. Pass --resume to read them back, or --overwrite to run again."
            )
        return results

    def supersede(self, journal: str) -> None:
        """Drop a journal's runs when the first new one arrives, so that old and new never mix."""
        self._superseded.add(journal)

    def append(self, journal: str, entry: Any) -> None:
        """Keep one finished run. Appending costs far less than writing a file a run."""
        path, text = self._journal(journal), json.dumps(entry).encode()
        with self._lock, writing(self._output):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb" if journal in self._superseded else "ab") as file:
                # The line break comes first, to end any line that a killed process left half written.
                file.write(b"\n%d %b" % (zlib.crc32(text), text))
            self._superseded.discard(journal)

    def entries(self, journal: str) -> Iterator[Any]:
        """The runs that were kept whole."""
        path = self._journal(journal)
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            checksum, _, text = line.partition(b" ")
            if text and checksum == b"%d" % zlib.crc32(text):
                yield json.loads(text)

    def save(self, results: Results, journals: Iterable[str]) -> Results:
        """Save the results, and only then drop their journals."""
        with locked(self._folder / "experiments"):  # another may be about to take the name or the number
            self.finished(results.settings["fingerprint"])
            number = max(_numbered(self._folder, "*"), default=0) + 1
            path = self._output if self._is_file else self._folder / f"experiment-{number}.nc"
            results.save(path)
            for journal in journals:
                self._journal(journal).unlink(missing_ok=True)
        with suppress(OSError):  # other experiments' journals stay
            (self._folder / JOURNALS).rmdir()
        return replace(results, path=path)

    def _journal(self, name: str) -> Path:
        return self._folder / JOURNALS / f"{name}.journal"


def latest_results(path: Path) -> Path:
    """A folder's most recent experiment. A file stands for itself."""
    if not path.is_dir():
        return path
    saved = {number: file for number, file in _numbered(path, "*.nc").items() if file.stat().st_size}
    if not saved:
        raise InputError(f"{path} holds no numbered experiment. Give the .nc file that `tseetc run` saved.")
    return saved[max(saved)]


def _numbered(folder: Path, pattern: str) -> dict[int, Path]:
    return {int(match[1]): path for path in folder.glob(pattern) if (match := _NUMBERED.match(path.name))}
