"""All of a session's settings, checked, and as the header of its file."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from tseetc.agents.base import Task
from tseetc.errors import InputError, require_count, require_number
from tseetc.io.clock import Clock, Step
from tseetc.io.features import Features, Term
from tseetc.io.log import arm_names
from tseetc.model.objective import checked_objective
from tseetc.model.settings import Model
from tseetc.online.model_settings import model_settings, rebuild_model
from tseetc.online.rewards import Bins, Rewards


@dataclass(frozen=True)
class Setup:
    """What ``Session`` was given, apart from its agent and its observations.

    Attributes:
        late_entry: Whether each arm's initial distribution holds at its own first observation.
    """

    rewards: Rewards
    arms: tuple[str, ...]
    clock: Clock
    pulls: int
    seed: int
    horizon: int | None
    objective: str = "pulled"
    features: Features | None = None
    late_entry: bool = False
    max_wait: float | None = None

    def __post_init__(self) -> None:
        require_count("pulls", self.pulls)
        require_count("seed", self.seed, least=0)
        if self.horizon is not None:
            require_count("horizon", self.horizon)
        if self.max_wait is not None:
            require_number("max_wait", self.max_wait, most=3600)
        if self.pulls > len(self.arms):
            raise InputError(f"Cannot pull {self.pulls} arms a step: there are only {len(self.arms)}.")
        object.__setattr__(
            self, "objective", checked_objective(self.objective, self.rewards.model.action_dependent)
        )

    def task(self, seen: bool = False) -> Task:
        return Task(
            self.rewards.agents_model,
            len(self.arms),
            int(self.pulls),
            self.horizon and int(self.horizon),
            int(self.seed),
            objective=self.objective,
            seen=seen and self.objective == "all",
            features=self.features and self.features.of(self.arms),
        )

    def with_model(self, model: Model) -> Setup:
        return replace(self, rewards=replace(self.rewards, model=model))

    def header(self) -> dict[str, Any]:
        task, features = self.task(), self.features
        return {
            "model": model_settings(self.rewards.model),
            "arms": self.arms,
            "pulls": task.pulls,
            "seed": task.seed,
            "horizon": task.horizon,
            "clock": asdict(self.clock),
            **self.rewards.describe_bins(),
            "minimize": self.rewards.minimize,
            "objective": self.objective,
            "features": features and {"terms": features.terms, "rows": dict(features.rows)},
            "late_entry": self.late_entry,
            "max_wait": self.max_wait and float(self.max_wait),
        }

    @staticmethod
    def from_header(header: dict[str, Any], model: Model | None) -> Setup:
        """Of any format. What format 1 lacks has its default."""
        edges, clock, features = header["bins"], header["clock"], header.get("features")
        bins = edges and Bins(edges, header.get("bin_values") or range(len(edges) + 1))
        return Setup(
            Rewards(rebuild_model(header["model"], model), bins, header.get("minimize", False)),
            arm_names(header["arms"]),
            Clock(**clock | {"step": Step(**clock["step"])}),
            header["pulls"],
            header["seed"],
            header["horizon"],
            features=features
            and Features(tuple(Term(*term) for term in features["terms"]), features["rows"]),
            **{name: header[name] for name in ("objective", "late_entry", "max_wait") if name in header},
        )
