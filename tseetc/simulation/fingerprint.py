"""Settings as plain values, and their hash, so that a resumed experiment never mixes in another's runs."""

import builtins
import dataclasses
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from functools import cache
from importlib.metadata import version
from inspect import isclass, ismodule, isroutine
from pathlib import Path, PurePath
from typing import Any

import numpy as np

_NUMERICAL_PARTS = ("model", "problems", "inference", "planning", "agents", "baselines", "simulation")
_VERSIONED = ("tseetc", "jax", "jaxlib", "numpy", "numpyro")
_MOST_ENTRIES_LISTED = 10_000
_USER_CODE = "user code"


@cache
def versions() -> dict[str, str]:
    """The versions that decide an experiment's numbers. ``source`` tells edited copies of a version apart."""
    package = Path(__file__).parents[1]
    files = sorted(path for part in _NUMERICAL_PARTS for path in (package / part).rglob("*.py"))
    source = fingerprint([path.read_text(encoding="utf-8") for path in files])
    return {name: version(name) for name in _VERSIONED} | {"source": source}


def fingerprint(value: Any) -> str:
    """A hash of a value's settings, the same in every process. It does not see code."""
    return hashlib.sha256(json.dumps(plain(value)).encode()).hexdigest()[:32]


def has_user_code(value: Any) -> bool:
    """Whether a value holds or names code that no version vouches for, and that may have been edited."""
    text = json.dumps(plain(value))
    return f'"{_USER_CODE}": true' in text or ".py:" in text


def plain(value: Any, within: tuple[Any, ...] = ()) -> Any:
    """A value as JSON can hold it, with no address in it. ``within`` lists the values that hold this one."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, PurePath | bytes | complex | range | date):
        return str(value)
    if any(value is outer for outer in within):
        return "..."
    inside = (*within, value)
    if isclass(value) or isroutine(value) or ismodule(value):
        owner = getattr(value, "__module__", None) or value.__name__
        return _named(owner, getattr(value, "__qualname__", value.__name__))
    if hasattr(value, "__array__"):
        with suppress(TypeError, RuntimeError):  # such as a JAX key, which has no NumPy form
            array = np.asarray(value)
            if array.size > _MOST_ENTRIES_LISTED and not array.dtype.hasobject:
                return {"shape": array.shape, "sha256": hashlib.sha256(array.tobytes()).hexdigest()}
            return array.tolist() if array.dtype.kind in "biuf" else plain(array.tolist(), inside)
    if isinstance(value, Mapping) or hasattr(type(value), "_asdict"):
        items = (value if isinstance(value, Mapping) else value._asdict()).items()
        return {str(plain(name, inside)): plain(part, inside) for name, part in items}
    if isinstance(value, list | tuple | set | frozenset):
        parts = [plain(part, inside) for part in value]
        return parts if isinstance(value, list | tuple) else sorted(parts, key=str)
    settings = {name: plain(part, inside) for name, part in _attributes(value, within).items()}
    return settings | _named(type(value).__module__, type(value).__name__)


def _attributes(value: Any, within: tuple[Any, ...]) -> dict[str, Any]:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    if kind.__name__ == "PyTreeDef":
        return {"node": value.node_data(), "children": value.children()}
    # A user's object may lead anywhere, so it is followed only to the objects that it holds itself.
    if sum(hasattr(outer, "__dict__") and not _is_versioned(type(outer).__module__) for outer in within) > 1:
        return {}
    # Cached properties are left out, since they depend on what has been asked.
    attributes = sorted(getattr(value, "__dict__", {}).items())
    return {name: part for name, part in attributes if not hasattr(getattr(kind, name, None), "__get__")}


def _named(module: str, name: str) -> dict[str, Any]:
    # A class that exec defines also claims to be of builtins.
    known = _is_versioned(module) and (module != "builtins" or name in (*vars(builtins), "NoneType"))
    return {"class": name} if known else {"class": name, _USER_CODE: True}


def _is_versioned(module: str) -> bool:
    return module.partition(".")[0] in (*_VERSIONED, "builtins")
