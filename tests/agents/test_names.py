import subprocess
import sys

import pytest

from tseetc import InputError
from tseetc.agents.names import AGENTS, as_agent
from tseetc.agents.tseetc import TSEETC


def test_names_and_settings():
    assert as_agent("tseetc:backend=nuts,explore=20") == TSEETC("nuts", explore=20)
    assert as_agent("thompson", pool=True).pool
    assert as_agent("random", pool=True) == as_agent("random")
    assert all(as_agent(name).name for name in AGENTS)


def test_the_name_smc_is_one_light_population_unless_told_otherwise():
    backend = as_agent("thompson:backend=smc,backend.particles=16").inference
    assert (backend.particles, backend.populations) == (16, 1)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("tseetc:explore=0", "explore must be a whole number"),
        ("tseetc:first_episode=2.5", "first_episode must be a whole number"),
        ("tseetc:backend=stan", "Unknown backend 'stan'"),
        ("thompson:planner=best", "Unknown planner 'best'"),
        ("thompson:pool=maybe", "pool must be true, false or partial"),
        (object(), r"has no method reset\(task, rng\)"),
        (TSEETC, r"give an instance, TSEETC\(\)"),
    ],
)
def test_a_wrong_agent_is_refused_when_it_is_made(spec, message):
    with pytest.raises(InputError, match=message):
        as_agent(spec)


def test_a_plain_agent_loads_from_a_file_without_jax(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Mine:\n"
        "    def __init__(self, arm): self.arm = arm\n"
        "    def reset(self, task, rng): pass\n"
        "    def choose(self, time): return self.arm\n"
        "    def observe(self, time, arm, reward): pass\n"
    )
    script = (
        "import sys; from tseetc.agents.names import as_agent; agent = as_agent('mine.py:Mine:arm=1'); "
        "assert (agent.name, agent.player.arm) == ('Mine', 1) and 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
