"""Every benchmark, each in its own process and beside its peers: ``python benchmarks``."""

import subprocess
import sys
from pathlib import Path

from workloads import versions

print(versions("cmdstanpy", "hmmlearn", "dynamax", "mabwiser", "river", "dynestyx"))
for topic in (
    "likelihood",
    "samplers",
    "continuous",
    "many_arms",
    "population",
    "exact",
    "planning",
    "agents",
    "session",
    "functions",
    "wide",
):
    print(f"\n## {topic}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{topic}.py")], check=True)
