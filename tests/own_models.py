"""Programs as a user would write them."""

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist

from tseetc import Arm, Log


def channel():
    stay = numpyro.sample("stay", dist.Beta(8, 2))
    gap = numpyro.sample("gap", dist.LogNormal(0, 1))
    return Arm(
        transition=jnp.array([[stay, 1 - stay], [1 - stay, stay]]),
        emission=dist.Normal(jnp.array([0.0, gap]), 1.0),
        initial=jnp.array([0.5, 0.5]),
    )


def wearing_out():
    """A machine that starts sound and never recovers. Its columns are for the rewards 1 and 0."""
    fails = numpyro.sample("fails", dist.Beta(1, 20))
    slips = numpyro.sample("slips", dist.Uniform(0, 0.4))
    works = numpyro.sample("works", dist.Beta(2, 4))
    return Arm(
        jnp.array([[1 - fails, fails], [0, 1]]),
        jnp.array([[1 - slips, slips], [works, 1 - works]]),
        jnp.array([1.0, 0.0]),
    )


def spells(steps, seed=0, leave=0.1):
    """A hidden path of two sticky states."""
    return np.cumsum(np.random.default_rng(seed).random(steps) < leave) % 2


def channel_log(steps=150, arms="ab", gap=2.0):
    rng = np.random.default_rng(1)
    rewards = [gap * spells(steps, seed) + rng.normal(size=steps) for seed in range(len(arms))]
    return Log.from_arrays(
        np.tile(np.arange(steps), len(arms)), np.ravel(rewards), np.repeat(list(arms), steps)
    )


def write_log(path, log):
    rows = [
        f"{time},{arm},{reward!r}"
        for arm in log.arms
        for time, reward in zip(*(part.tolist() for part in log.observed(arm)), strict=True)
    ]
    path.write_text("\n".join(["time,arm,reward", *rows]))
    return path
