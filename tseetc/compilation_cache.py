"""JAX's cache of compiled code, as the command line and worker processes use it."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_COMPLAINT = r"Error (reading|writing) persistent compilation cache entry for '([\w.-]+)'"


def use_cache() -> None:
    """Keep compiled code between commands, since compiling is most of the wait. Call it before JAX loads."""
    os.environ.setdefault(_FOLDER, platformdirs.user_cache_dir("tseetc"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    replace_damaged_entries()


def replace_damaged_entries() -> None:
    """Where JAX would warn of an entry, stay quiet and delete it: JAX never writes over one.

    The warning names only the function, so its other entries go too. A failed write is mended when next read.
    """
    show = warnings.showwarning

    def intercept(message: Warning | str, *details: Any, **named: Any) -> None:
        if not (complaint := re.match(_COMPLAINT, str(message))):
            show(message, *details, **named)
        elif complaint[1] == "reading" and (folder := os.environ.get(_FOLDER)):
            with suppress(OSError):
                for entry in Path(folder).glob(f"{complaint[2]}-*-cache"):
                    entry.unlink(missing_ok=True)

    warnings.filterwarnings("always", _COMPLAINT)
    warnings.showwarning = intercept
