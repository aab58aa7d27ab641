"""Problems as TOML files."""

import difflib
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tseetc.errors import InputError, require_count
from tseetc.model.arm import Arm
from tseetc.problems.problem import MAX_ARMS, Problem

_REQUIRED_OF_ARM = ("transition", "emission")
_SETTINGS = ("pulls", "objective", "seen", "horizon")
_FAMILIES = {
    "normal": ("Normal", ("mean", "sd")),
    "lognormal": ("LogNormal", ("log_median", "sd")),
    "poisson": ("Poisson", ("rate",)),
}


def read_problem(path: Path) -> Problem:
    """Read and check a problem file. Errors name the file, and the arm and row where there is one."""
    try:
        return _problem(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.stem)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def _problem(document: Mapping[str, Any], name: str) -> Problem:
    _check_keys("the file", document, ("arms",), ("rewards", "name", *_SETTINGS))
    tables = document["arms"]
    if not (isinstance(tables, list) and tables and all(isinstance(table, dict) for table in tables)):
        raise InputError("start each arm with a line [[arms]], in double brackets.")
    if "rewards" in document:
        _check_numbers("rewards", document["rewards"])
    elif not any(isinstance(table.get("emission"), dict) for table in tables):
        raise InputError("the file has no 'rewards'. List the value of each column of the emissions.")
    arms = [_arm(f"arm {number}", table) for number, table in enumerate(tables, 1)]
    require_count("The number of arms", len(arms), most=MAX_ARMS)
    settings = {key: document[key] for key in _SETTINGS if key in document}
    return Problem(document.get("rewards"), arms, name=str(document.get("name", name)), **settings)


def _arm(place: str, table: Mapping[str, Any]) -> Arm:
    _check_keys(place, table, _REQUIRED_OF_ARM, ("initial", "transition_when_pulled"))
    parts = dict(table)
    for key, value in table.items():
        if key == "initial":
            _check_numbers(f"{place}, initial", value)
        elif key == "emission" and isinstance(value, dict):
            parts[key] = _family(f"{place}, emission", value)
        else:
            _check_matrix(f"{place}, {key}", value)
    return Arm(**parts)


def _family(place: str, table: Mapping[str, Any]) -> Any:
    """The emission of a table such as ``{ family = "normal", mean = [0, 3], sd = 1 }``."""
    family = str(table.get("family")).strip().lower()
    if family not in _FAMILIES:
        raise InputError(f"{place} needs a family: one of {', '.join(_FAMILIES)}.")
    distribution, names = _FAMILIES[family]
    _check_keys(place, table, ("family", *names), ())
    values = [table[name] if isinstance(table[name], list) else [table[name]] for name in names]
    for name, each in zip(names, values, strict=True):
        _check_numbers(f"{place}, {name}", each)
        if len(each) not in (1, max(map(len, values))) or (name in ("sd", "rate") and min(each) <= 0):
            raise InputError(f"{place}, {name}: give one number for each state, above 0 for an sd or a rate.")
    from numpyro import distributions

    return getattr(distributions, distribution)(*np.array(np.broadcast_arrays(*values), float))


def _check_matrix(place: str, rows: Any) -> None:
    if not (isinstance(rows, list) and rows and all(isinstance(row, list) for row in rows)):
        raise InputError(
            f"{place} must be a list of rows, one for each state, such as [[0.9, 0.1], [0.2, 0.8]]."
        )
    for number, row in enumerate(rows, 1):
        _check_numbers(f"{place}, row {number}", row)
        if len(row) != len(rows[0]):
            raise InputError(f"{place}, row {number} has {len(row)} entries, but row 1 has {len(rows[0])}.")


def _check_numbers(place: str, values: Any) -> None:
    if not isinstance(values, list):
        raise InputError(f"{place} must be a list of numbers in square brackets, not {values!r}.")
    for value in values:
        if type(value) not in (int, float) or not abs(value) < 1e300:
            raise InputError(
                f"{place}: {value!r} is not a finite number. Write numbers like 0.25, with no quotes."
            )


def _check_keys(
    place: str, table: Mapping[str, Any], required: Sequence[str], optional: Sequence[str]
) -> None:
    known = (*required, *optional)
    for key in table:
        if key in known:
            continue
        if key in ("rewards", *_SETTINGS):
            raise InputError(f"{place} has the key {key!r}, which belongs above the first [[arms]].")
        guesses = difflib.get_close_matches(key.lower(), known, 1)
        advice = f"Did you mean {guesses[0]!r}?" if guesses else f"It takes {', '.join(known)}."
        raise InputError(f"{place} has an unknown key {key!r}. {advice}")
    for key in required:
        if key not in table:
            raise InputError(f"{place} has no {key!r}. It needs {' and '.join(required)}.")
