"""The built-in planners by name. Importing this loads none of them, nor JAX."""

from typing import TYPE_CHECKING

from tseetc import naming
from tseetc.errors import InputError

if TYPE_CHECKING:
    from tseetc.planning.base import Planner

PLANNERS = {
    "auto": "tseetc.planning.auto:AutoPlanner",
    "joint": "tseetc.planning.joint:Joint",
    "whittle": "tseetc.planning.whittle:Whittle",
    "myopic": "tseetc.planning.myopic:Myopic",
}


def as_planner(planner: "str | Planner") -> "Planner":
    """The planner that a name, such as ``joint:resolution=32``, or an object stands for."""
    built = naming.build(planner, PLANNERS, "planner") if isinstance(planner, str) else planner
    from tseetc.planning.base import Planner

    if not isinstance(built, Planner):
        raise InputError(f"{planner!r} is not a planner: give a name or an instance of a tseetc.Planner.")
    return built
