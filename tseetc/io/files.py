"""A file, or standard input, as a table. Its first bytes say what kind it is."""

import csv
import gzip
import io
import re
import sys
import unicodedata
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import polars as pl

from tseetc.errors import InputError, LimitError
from tseetc.io.delimited import MAX_TITLE_LINES, load_delimited
from tseetc.io.frames import as_table
from tseetc.io.log import Origin, check_size, listing
from tseetc.io.table import Table, name_key

MAX_BYTES = 2 * 10**9


def load_file(path: Path, wanted: Sequence[str], encoding: str | None = None) -> Table:
    """Read CSV, JSON lines, Parquet or a workbook. The ``wanted`` names tell a header from a title."""
    name = "standard input" if str(path) == "-" else str(path)
    data = _read_bytes(path, name)
    if data.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return _from_parquet(data, Origin(name))
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _from_workbook(data, wanted, name)
    text = _decode(data, encoding, name)
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _from_json(text, Origin(name, "record"))
    return load_delimited(text, wanted, Origin(name, "line"))


def _read_bytes(path: Path, name: str) -> bytes:
    try:
        if str(path) == "-":
            data = _read_within_limit(sys.stdin.buffer, name)
        else:
            with path.expanduser().open("rb") as file:
                data = _read_within_limit(file, name)
        return _read_within_limit(gzip.open(io.BytesIO(data)), name) if data[:2] == b"\x1f\x8b" else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is not a sound gzip file: {error}. Copy or compress it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None


def _read_within_limit(file: Any, name: str) -> bytes:
    parts, size = [], 0
    while part := file.read(2**26):
        parts.append(part)
        if (size := size + len(part)) > MAX_BYTES:
            raise LimitError(f"{name} holds more than the limit of {MAX_BYTES:,} bytes. Use its recent part.")
    return b"".join(parts)


def _decode(data: bytes, encoding: str | None, name: str) -> str:
    # An infinite threshold turns off guessing: the bytes are Unicode, or in the encoding that was named.
    unicode = ["utf_8", "utf_16", "utf_32"]
    try:
        decoded = (
            data.decode(encoding)
            if encoding
            else charset_normalizer.from_bytes(data, cp_isolation=unicode, threshold=np.inf).best()
        )
    except LookupError, UnicodeError:
        decoded = None
    if decoded is None:
        raise InputError(
            f"{name} is not text in {encoding or 'UTF-8'}. Save it as CSV in UTF-8, or name its encoding, "
            "such as --encoding cp1252. Of compressed files, only gzip is read."
        )
    text = unicodedata.normalize("NFC", str(decoded)).replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\ufeff", "").rstrip("\x1a")


def _from_parquet(data: bytes, origin: Origin) -> Table:
    try:
        check_size(pl.scan_parquet(data).select(pl.len()).collect().item())
        frame = pl.read_parquet(data)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{origin.name} is not a sound Parquet file: {error}") from None
    return as_table(frame.columns, frame, origin)


def _from_json(text: str, origin: Origin) -> Table:
    read = pl.read_json if text.lstrip().startswith("[") else pl.read_ndjson
    try:
        # Python writes NaN, which JSON lacks.
        frame = read(text.replace('": NaN', '": null').encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{origin.name} is not sound JSON: {str(error).splitlines()[0]}. Write one object a line, as in "
            '{"time": 0, "arm": "a", "reward": 1}.'
        ) from None
    return as_table(frame.columns, frame, origin, first_row=1)


def _from_workbook(data: bytes, wanted: Sequence[str], name: str) -> Table:
    """The one sheet that has the time column, by way of CSV, since it may have titles above its header."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            each: book.get_sheet_by_name(each, load_merged_cells=False).to_python(skip_empty_area=False)
            for each in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(
            f"{name} is not a sound workbook: {error}. If it is an archive, unpack it."
        ) from None
    timed = [
        each
        for each, rows in sheets.items()
        if name_key(wanted[0]) in {name_key(str(cell)) for row in rows[:MAX_TITLE_LINES] for cell in row}
    ]
    found = timed or [each for each, rows in sheets.items() if rows][:1]
    if len(found) != 1:
        raise InputError(f"{name} must have one sheet with a log, and has {listing(found)}. Save one alone.")
    text = io.StringIO()
    # A workbook holds every number as a float, an arm named 7 too.
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [str(cell).removesuffix(".0") if isinstance(cell, float) else cell for cell in row]
        for row in sheets[found[0]]
    )
    return load_delimited(text.getvalue(), wanted, Origin(f"{name}, sheet {found[0]!r}"))
