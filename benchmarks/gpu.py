"""The same commands on a GPU and on its machine's cores, as whole processes that are compiled already.

Give words to run only the rows that contain one: ``python benchmarks/gpu.py next``.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from workloads import histories, print_table, run_command, sticky_arm, versions, write_log

# A command, and the arms, observations and rewards of its log.
CASES = [
    ("fit LOG", 1, 10_000, 3),
    ("fit LOG", 1_000, 200, 3),
    ("next LOG", 10_000, 10, 2),
    ("fit LOG --partial-pool", 200, 30, 2),
    ("run --agent bayes-ucb --runs 2 --horizon 5000", 0, 0, 0),
]


def rows(folder: Path, words: list[str]) -> Iterator[list[str]]:
    for command, arms, size, rewards in CASES:
        row = [f"`{command}`", f"{arms:,} x {size:,}" * bool(arms)]
        if words and not any(word in " ".join(row) for word in words):
            continue
        if arms:
            write_log(folder / "log.csv", histories(sticky_arm(2, rewards), size, arms))
        arguments = command.replace("LOG", "log.csv").split()
        for platform in "cpu", "cuda":
            _, again = (run_command(*arguments, cache=folder / "cache", platform=platform) for _ in range(2))
            row.append(f"{again.seconds:.1f}")
        yield row


if __name__ == "__main__":
    print(versions())
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Command", "Arms x observations", "Cores, s", "GPU, s"], rows(Path(scratch), sys.argv[1:])
        )
