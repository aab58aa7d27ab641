"""Backends, planners and agents by name: ``smc``, ``smc:particles=64`` or ``mine.py:Class:depth=3``."""

import ast
import inspect
import pkgutil
import re
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tseetc.errors import InputError

_FROM_FILE = re.compile(r"(?P<path>.+\.py):(?P<name>\w+)(?::(?P<settings>.*))?")


def check_name(spec: str, known: Mapping[str, str], kind: str) -> None:
    """Refuse an unknown name or a missing file, without importing anything."""
    if from_file := _split_file_spec(spec):
        if not Path(from_file["path"]).is_file():
            raise InputError(f"{from_file['path']}: no such file, so there is no {kind} to load from it.")
    elif _split_name(spec)[0] not in known:
        raise InputError(f"Unknown {kind} {spec!r}. Choose from {', '.join(known)}, or give FILE.py:Class.")


def build(spec: str, known: Mapping[str, str], kind: str) -> Any:
    """Make the object that ``spec`` describes. ``known`` maps each built-in name to ``module:Class``."""
    check_name(spec, known, kind)
    if from_file := _split_file_spec(spec):
        maker, text = _load(from_file["path"], from_file["name"]), from_file["settings"] or ""
    else:
        name, text = _split_name(spec)
        maker = pkgutil.resolve_name(known[name])
    settings = _parse_settings(text, spec)
    signature = inspect.signature(maker)
    try:
        signature.bind(**settings)
    except TypeError as error:
        offered = ", ".join(signature.parameters) or "none"
        raise InputError(f"The {kind} {spec!r}: {error}. Its settings: {offered}.") from None
    return maker(**settings)


def load_function(spec: str, kind: str) -> Any:
    """What ``FILE.py:function`` names. The file is run."""
    from_file = _split_file_spec(spec)
    if not from_file or from_file["settings"]:
        raise InputError(f"Give the {kind} as FILE.py:function, not {spec!r}.")
    check_name(spec, {}, kind)
    return _load(from_file["path"], from_file["name"])


def _split_file_spec(spec: str) -> re.Match[str] | None:
    # In "tseetc:backend=mine.py:Class" the file belongs to a setting.
    match = _FROM_FILE.fullmatch(spec.strip())
    return match if match and not re.match(r"[\w-]+:.*=", match["path"]) else None


def _split_name(spec: str) -> tuple[str, str]:
    name, _, settings = spec.partition(":")
    return name.strip().lower(), settings


def _load(path: str, name: str) -> Any:
    try:
        defined = runpy.run_path(path)
    except Exception as error:
        raise InputError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    if name not in defined:
        raise InputError(f"{path} defines no {name}.")
    return defined[name]


def _parse_settings(text: str, spec: str) -> dict[str, Any]:
    """Read ``key=value,...``. A dotted key configures a named part: ``backend=smc,backend.particles=64``."""
    settings: dict[str, Any] = {}
    nested: dict[str, list[str]] = {}
    for item in filter(str.strip, text.split(",")):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"In {spec!r}, write {item.strip()!r} as NAME=VALUE.")
        part, dot, inner = key.replace("-", "_").partition(".")
        if dot:
            nested.setdefault(part, []).append(f"{inner}={value}")
        else:
            settings[part] = _parse_value(value)
    for part, items in nested.items():
        if part not in settings:
            raise InputError(f"In {spec!r}, name the {part} that is being configured: add {part}=NAME.")
        settings[part] = f"{settings[part]}:{','.join(items)}"
    return settings


def _parse_value(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except ValueError, SyntaxError:
        return text
