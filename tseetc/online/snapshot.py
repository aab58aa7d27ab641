"""An agent's mind as JSON and raw numbers, so that a loaded session goes on exactly as the saved one would.

Only the code that took a snapshot reads it. Any other learns again from the observations, which leaves agents
free to change what they keep.
"""

import dataclasses
import pkgutil
import re
from typing import Any

import jax
import numpy as np

from tseetc.agents.base import Agent, Mind, Task
from tseetc.compiling import in_float64
from tseetc.model.emission import Emission
from tseetc.model.settings import Model
from tseetc.online.model_settings import model_settings, rebuild_model
from tseetc.simulation.fingerprint import versions

_OWN_TYPE = re.compile(r"tseetc\.(model|inference|planning|agents|baselines)\.[\w.]+:\w+")


class _NotData(Exception):
    """A value is more than numbers in the library's own containers."""


def take_snapshot(mind: Mind, model: Model) -> tuple[dict[str, Any] | None, bytes]:
    """A description for JSON and the bytes that it points into. A user's own objects are left out."""
    for kept in (mind, mind._replace(memory=None)):
        numbers = bytearray()
        try:
            return {"source": versions()["source"], "mind": _encode(kept, model, numbers)}, bytes(numbers)
        except _NotData:
            continue
    return None, b""


def restore_mind(snapshot: dict[str, Any] | None, numbers: bytes, agent: Agent, task: Task) -> Mind | None:
    """The mind in a snapshot, or None if there is none that this code can trust."""
    if not snapshot or snapshot.get("source") != versions()["source"]:
        return None
    try:
        mind = _decode(snapshot["mind"], task.model, numbers)
    except _NotData:
        return None
    return mind if mind.memory is not None else mind._replace(memory=in_float64(agent.init)(task).memory)


def _encode(value: Any, model: Model, numbers: bytearray) -> Any:
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array, start = np.asarray(value), len(numbers)
        if array.dtype.kind not in "biuf":
            raise _NotData
        numbers += array.tobytes()
        return ["array", array.dtype.str, array.shape, start]
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, Model):
        return ["model"] if value == model else ["narrowed", model_settings(value)]
    if isinstance(value, Emission):
        return ["emission", *(_encode(item, model, numbers) for item in (value.parameters, value.entries))]
    kind = type(value)
    if kind is dict:
        return ["dict", *(_encode(item, model, numbers) for item in value.items())]
    if kind in (tuple, list):
        return [kind.__name__, *(_encode(item, model, numbers) for item in value)]
    place = f"{kind.__module__}:{kind.__qualname__}"
    return [place, *(_encode(getattr(value, name), model, numbers) for name in _container(place)[1])]


def _decode(node: Any, model: Model, numbers: bytes) -> Any:
    match node:
        case ["array", dtype, shape, start]:
            return np.frombuffer(numbers, dtype, int(np.prod(shape)), start).reshape(shape).copy()[()]
        case ["model"]:
            return model
        case ["narrowed", settings]:
            return rebuild_model(settings)
        case ["emission", *parts]:
            parameters, entries = (_decode(part, model, numbers) for part in parts)
            return dataclasses.replace(model.prior.shapes.emission, parameters=parameters, entries=entries)
        case [kind, *parts]:
            items = [_decode(part, model, numbers) for part in parts]
            builtin = {"tuple": tuple, "list": list, "dict": dict}.get(kind)
            return builtin(items) if builtin else _container(kind)[0](*items)
    return node


def _container(place: str) -> tuple[type, list[str]]:
    """One of the library's records and its fields. Agents and backends are not: they can name code to run."""
    kind = pkgutil.resolve_name(place) if _OWN_TYPE.fullmatch(place) else None
    if isinstance(kind, type) and place == f"{kind.__module__}:{kind.__qualname__}":
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return kind, list(kind._fields)
        if dataclasses.is_dataclass(kind) and not hasattr(kind, "__abstractmethods__"):
            return kind, [field.name for field in dataclasses.fields(kind)]
    raise _NotData
