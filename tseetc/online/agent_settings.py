"""An agent as names and settings in JSON. Opening a saved session builds only what is built in."""

import os
import pkgutil
import warnings
from dataclasses import fields
from typing import Any

from tseetc.agents.base import Agent
from tseetc.agents.names import AGENTS
from tseetc.agents.plain import Plain
from tseetc.errors import InputError
from tseetc.inference.names import BACKENDS
from tseetc.planning.names import PLANNERS

_KNOWN = {"agent": AGENTS, "backend": BACKENDS, "planner": PLANNERS}


def describe_agent(agent: Agent) -> dict[str, Any]:
    """A built-in agent's name and the settings that were changed. Of a user's own, only its name."""
    return _describe(agent.player if isinstance(agent, Plain) else agent)


def rebuild_agent(description: Any, path: str | os.PathLike[str]) -> Any:
    """The agent that ``describe_agent`` described, in this version or an earlier one."""
    if isinstance(description, list):
        return tuple(rebuild_agent(item, path) for item in description)
    if _is_plain(description):
        return description
    names = description if isinstance(description, dict) else {}
    place = _KNOWN.get(names.get("kind", ""), {}).get(names.get("name", ""))
    if place is None:
        raise InputError(
            f"{path} was saved with {names.get('name', description)}, which is not built in, and a saved "
            "session holds no code. Pass the agent again: Session.load(path, agent=...)."
        )
    maker = pkgutil.resolve_name(place)
    settings = {name: rebuild_agent(value, path) for name, value in names["settings"].items()}
    for gone in sorted(settings.keys() - {field.name for field in fields(maker)}):
        warnings.warn(f"{path}: {names['name']} no longer has the setting {gone}.", stacklevel=3)
        del settings[gone]
    return maker(**settings)


def from_format_1(description: dict[str, Any]) -> dict[str, Any]:
    """There ``thompson`` was the recommended agent, and drew plainly only with ``optimism=0``."""
    if (description.get("kind"), description.get("name")) != ("agent", "thompson"):
        return description
    settings = dict(description["settings"])
    name = "thompson" if settings.pop("optimism", None) == 0 else "bayes-ucb"
    return description | {"name": name, "settings": settings}


def _describe(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") and not getattr(value, "ndim", 0) else value
    if isinstance(value, tuple | list):
        return [_describe(item) for item in value]
    if _is_plain(value):
        return value
    place = f"{type(value).__module__}:{type(value).__qualname__}"
    for kind, known in _KNOWN.items():
        for name in (name for name in known if known[name] == place):
            changed = [field.name for field in fields(value) if getattr(value, field.name) != field.default]
            settings = {setting: _describe(getattr(value, setting)) for setting in changed}
            return {"kind": kind, "name": name, "settings": settings}
    return {"kind": "own", "name": value if isinstance(value, str) else type(value).__name__}


def _is_plain(value: Any) -> bool:
    """Whether JSON can hold it as it is. Not text such as mine.py:Class, which would run a file."""
    return isinstance(value, bool | int | float | None) or (isinstance(value, str) and ".py:" not in value)
