"""Time and peak memory of each command as a whole process, at a usual size and at ten times that.

Compiled code is kept between commands, as for a user, so each row's first figure includes what is new to it.
Give words to run only the rows that contain one: ``python benchmarks/wide.py pool``.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from workloads import histories, print_table, run_command, sticky_arm, write_log


class Case(NamedTuple):
    """A command, in which LOG is a simulated log and SIZE a number. ``grows`` is made ten times larger."""

    command: str
    size: int
    states: int = 2
    rewards: int = 3
    arms: int = 1
    gaps: bool = False
    grows: str = "size"

    def __str__(self) -> str:
        if "LOG" not in self.command:
            return f"SIZE = {self.size:,}"
        return f"{self.arms:,} x {self.size:,}{', gaps' * self.gaps}; {self.rewards} rewards"


CASES = [
    Case("fit LOG", 50, rewards=2),
    Case("fit LOG", 1_000, gaps=True),
    Case("fit LOG", 100_000),
    Case("fit LOG", 1_000, rewards=20),
    Case("fit LOG --states 3", 1_000, states=3, gaps=True),
    Case("fit LOG --states 6", 1_000, states=6, rewards=10),
    Case("fit LOG --states 8", 200, states=8, rewards=20),
    Case("fit LOG", 200, arms=100, grows="arms"),
    Case("fit LOG --pool", 20, arms=100, grows="arms"),
    Case("fit LOG --backend nuts", 1_000, gaps=True),
    Case("fit LOG --backend gibbs", 1_000),
    Case("fit LOG --compare-states 1,2,3", 300),
    Case("validate LOG --backends smc,nuts", 1_000),
    Case("next LOG", 1_000, arms=2),
    Case("backtest LOG", 1_000, arms=2),
    Case("calibrate --backend smc:particles=64 --datasets SIZE", 50),
    Case("solve channels:arms=SIZE --pulls 10", 100),
    Case("run --agent thompson --runs 10 --horizon SIZE", 5_000),
]


def measure(case: Case, folder: Path) -> str:
    if "LOG" in case.command:
        write_log(
            folder / "log.csv",
            histories(sticky_arm(case.states, case.rewards), case.size, case.arms, case.gaps),
        )
    command = case.command.replace("LOG", "log.csv").replace("SIZE", str(case.size))
    done = run_command(*command.split(), "--json", cache=folder / "cache")
    arms = json.loads(done.output)["arms"].values() if command.startswith("fit") else []
    failed = sum(not arm["converged"] for arm in arms)
    return f"{done.seconds:.1f} s, {done.gigabytes:.2f} GB" + f" ({failed} unconverged)" * bool(failed)


def rows(folder: Path, words: list[str]) -> Iterator[list[str]]:
    for case in CASES:
        row = [f"`{case.command}`", str(case)]
        if not words or any(word in " ".join(row) for word in words):
            larger = case._replace(**{case.grows: 10 * getattr(case, case.grows)})
            yield [*row, measure(case, folder), measure(larger, folder) + " (arms)" * (case.grows == "arms")]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Command", "Arms x observations", "Usual size", "Ten times"], rows(Path(scratch), sys.argv[1:])
        )
