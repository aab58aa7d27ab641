"""The built-in backends by name. Importing this loads none of them."""

from typing import Any

from tseetc import naming
from tseetc.errors import InputError
from tseetc.inference.base import Backend

BACKENDS = {
    "auto": "tseetc.inference.auto:Auto",
    "exact": "tseetc.inference.exact.backend:Exact",
    "nuts": "tseetc.inference.nuts:NUTS",
    "gibbs": "tseetc.inference.gibbs:Gibbs",
    "smc": "tseetc.inference.smc:SMC",
    "importance": "tseetc.inference.importance:Importance",
    "slides": "tseetc.inference.slides:Slides",
}


def check_backend(name: str) -> None:
    """Refuse an unknown name at once."""
    naming.check_name(name, BACKENDS, "backend")


def as_backend(backend: str | Backend[Any]) -> Backend[Any]:
    """The backend that a name, such as ``smc:particles=64``, or an object stands for."""
    built = naming.build(backend, BACKENDS, "backend") if isinstance(backend, str) else backend
    if not isinstance(built, Backend):
        raise InputError(f"{backend!r} is not a backend: give a name or an instance of a tseetc.Backend.")
    return built
