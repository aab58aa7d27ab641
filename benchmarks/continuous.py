"""A user's program on 10,000 normal observations: effective draws a second beside Stan and dynestyx.

    conda install -c conda-forge cmdstan cmdstanpy
    pip install dynestyx

All have the same prior, data and cores, and are compiled already. The peers run four chains of 500 + 1,000
iterations with a dense metric; dynestyx runs two chains, one a core. Stan's densities are vectorised. Every
ESS is the smallest bulk or tail ESS over the parameters. The sides take turns, on a new data set each round.
Give a number to change the rounds: ``python benchmarks/continuous.py 1``.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

os.environ["JAX_NUM_CPU_DEVICES"] = "2"  # so that NumPyro can run a chain on each core

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from arviz_stats.base import array_stats
from numpyro import distributions as dist
from samplers import compile_stan
from workloads import median_and_range, print_table

import tseetc
from tseetc.parallel import core_count

SIZE = 10_000
SITES = "stay", "low", "gap", "sd"


def sticky_normal() -> tseetc.Arm:
    stay = numpyro.sample("stay", dist.Beta(8, 2).expand([2]).to_event())
    low, gap = numpyro.sample("low", dist.Normal(0, 3)), numpyro.sample("gap", dist.LogNormal(0, 1))
    sd = numpyro.sample("sd", dist.LogNormal(0, 0.5).expand([2]).to_event())
    transition = jnp.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
    return tseetc.Arm(transition, dist.Normal(jnp.array([low, low + gap]), sd), jnp.full(2, 0.5))


def rewards_of(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    path = np.cumsum(rng.random(SIZE) < 0.1) % 2
    return rng.normal(2.0 * path, np.where(path, 1.3, 1.0))


def least_ess(sites: dict[str, np.ndarray]) -> float:
    values = np.concatenate([np.reshape(sites[name], (*sites[name].shape[:2], -1)) for name in SITES], -1)
    axes = {"chain_axis": 0, "draw_axis": 1}
    tails = array_stats.ess(values, method="tail", prob=(0.05, 0.95), **axes)
    return float(min(array_stats.ess(values, method="bulk", **axes).min(), tails.min()))


def ours(backend: str, rewards: np.ndarray, seed: int) -> tuple[float, float]:
    log = tseetc.Log.from_arrays(range(SIZE), rewards)
    arm = tseetc.fit(log, tseetc.Model.from_numpyro(sticky_normal), backend, seed).arms["arm"]
    assert arm.converged, arm.notes
    return arm.min_ess, arm.sites["gap"].mean()


def stan(program: Any, rewards: np.ndarray, seed: int) -> tuple[float, float]:
    settings = {
        "parallel_chains": core_count(),
        "iter_warmup": 500,
        "metric": "dense_e",
        "show_progress": False,
    }
    sampled = program.sample({"T": SIZE, "reward": rewards}, chains=4, seed=seed, **settings)
    sites = {name: sampled.stan_variable(name).reshape(4, 1000, -1) for name in SITES}
    return least_ess(sites), sites["gap"].mean()


def dynestyx_sampler() -> Callable[[np.ndarray, int], tuple[float, float]]:
    import dynestyx
    from dynestyx.inference.configs.filter import HMMConfig

    def model(rewards: jax.Array) -> None:
        transition, emission, initial, _ = sticky_normal()
        dynamics = dynestyx.DynamicalModel(
            dist.Categorical(initial),
            lambda x, u, t_now, t_next: dist.Categorical(transition[x]),
            lambda x, u, t: dist.Normal(emission.loc[x], emission.scale[x]),
        )
        with dynestyx.Filter(filter_config=HMMConfig()):
            dynestyx.sample("arm", dynamics, obs_times=jnp.arange(SIZE, dtype=float), obs_values=rewards)

    def sample(rewards: np.ndarray, seed: int) -> tuple[float, float]:
        kernel = numpyro.infer.NUTS(model, dense_mass=True)
        mcmc = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=1000, num_chains=2, progress_bar=False)
        with jax.enable_x64(True):
            mcmc.run(jax.random.key(seed), jnp.asarray(rewards))
            sites = jax.tree.map(np.asarray, mcmc.get_samples(group_by_chain=True))
        return least_ess(sites), sites["gap"].mean()

    return sample


def main(folder: Path, rounds: int) -> None:
    sides = {name: partial(ours, name) for name in ("auto", "nuts")}
    for backend in ("smc:particles=128", "nuts:draws_per_chain=10,warmup=10,retries=0"):
        tseetc.fit(
            tseetc.Log.from_arrays(range(SIZE), rewards_of(99)),
            tseetc.Model.from_numpyro(sticky_normal),
            backend,
        )
    if find_spec("cmdstanpy"):
        sides["Stan"] = partial(stan, compile_stan(folder, "normal.stan")[0])
    if find_spec("dynestyx"):
        sides["dynestyx"] = dynestyx_sampler()
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for seed in range(rounds):
        for name, side in sides.items():
            start = time.perf_counter()
            ess, gap = side(rewards_of(seed), seed)
            seconds = time.perf_counter() - start
            rates[name].append(ess / seconds)
            print(f"{name}: {seconds:.1f} s, ESS {ess:,.0f}, mean gap {gap:.4f}", flush=True)

    peers = [name for name in ("Stan", "dynestyx") if name in sides]
    print_table(
        ["Sampler", "ESS a second", *(f"Times {peer}" for peer in peers)],
        (
            [name, *map(median_and_range, [each, *(np.divide(each, rates[peer]) for peer in peers)])]
            for name, each in rates.items()
        ),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 5)
