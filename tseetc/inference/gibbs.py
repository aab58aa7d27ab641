"""Gibbs sampling by forward filtering and backward sampling: one component of the exact mixture at a time.

The backward pass draws the states between blocks. The states inside a block or a gap matter only through
their counts, so those are drawn by splitting each product's count between its two factors.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from numpy.typing import NDArray

from tseetc.compiling import in_float64
from tseetc.inference import moves
from tseetc.inference.base import Draws
from tseetc.inference.chains import Chains, MarkovChainBackend, Runs
from tseetc.inference.starts import scattered_starts
from tseetc.inference.student import StudentMixture
from tseetc.inference.target import Points, Target
from tseetc.model.arm import Arm
from tseetc.model.blocks import FIRST_PULL, REST, Blocks, encode
from tseetc.model.conjugate import log_dirichlet
from tseetc.model.history import History
from tseetc.model.likelihood import forward
from tseetc.model.predictive import choose
from tseetc.model.settings import Model

_PROPOSAL_PARTS = 3


@dataclass(frozen=True)
class Gibbs(MarkovChainBackend):
    """Draw the hidden path given the matrices, then the matrices given the path.

    A path full of unobserved steps pins the matrices down far more than the data does, which would make
    the chain crawl. So each sweep ends with a Metropolis step in which the path is summed out.
    A retry runs three times as long, and thins.

    Examples:
        >>> import tseetc
        >>> tseetc.fit(tseetc.example_log(20), backend=tseetc.Gibbs()).converged
        True
    """

    chains: int = 8
    warmup: int = 300

    def init(self, model: Model) -> Chains:
        _ = model.conjugate  # refuses any other model
        return super().init(model)

    def update(self, rng: np.random.Generator, posterior: Chains, history: History) -> Chains:
        self.require_plain(history)
        return super().update(rng, posterior, history)

    def runs(self, rng: np.random.Generator, model: Model, history: History) -> Runs:
        for retry in range(self.retries + 1):
            yield self._run(rng, model, history, thinning=3**retry)

    def _run(self, rng: np.random.Generator, model: Model, history: History, thinning: int) -> Draws:
        starts = scattered_starts(rng, model, history, self.chains)
        blocks = encode(history, model.states, model.reward_count)
        target = Target(model, [blocks])
        points = target.evaluate(*target.locate(starts, self.chains))
        levels = _levels(blocks, FIRST_PULL + len(model.reward_values))
        jumps = moves.jumps_for(model, history)
        warmup = self.warmup * thinning

        def iterate(
            points: Points, propose: Callable[[np.random.Generator, Points], moves.Proposal]
        ) -> Points:
            points = _sweep(rng, target, points, levels)
            points = moves.metropolis(rng, target, points, propose(rng, points))
            for jump in jumps:
                points = moves.metropolis(rng, target, points, jump(rng, target, points))
            return points

        # Proposals follow the later part of all the chains' warm-up, and are fixed from then on.
        trail = np.repeat(points.position[None, :, None], warmup + 1, axis=2)
        for sweep in range(1, warmup + 1):
            guides = trail[:, :, sweep // 3 : sweep].reshape(1, len(points.position), -1)
            points = iterate(points, partial(moves.difference_step, guides=guides))
            trail[0, :, sweep] = points.position
        fitted = StudentMixture.fit(rng, guides, min(_PROPOSAL_PARTS, guides.shape[-1])).propose
        step: Callable = partial(moves.difference_step, guides=guides)
        proposals = itertools.cycle([fitted, fitted, step])
        kept = []
        for _ in range(self.draws_per_chain):
            for _ in range(thinning):
                points = iterate(points, next(proposals))
            kept.append(points)
        draws = Points(*(np.stack(parts, axis=-1) for parts in zip(*kept, strict=True)))
        position, labels = (part.reshape(len(part), -1) for part in draws[:2])
        found = target.draws(position, labels, self.chains, "chains")
        return found._replace(statistics={"lp": target.log_density(draws)})


def _sweep(rng: np.random.Generator, target: Target, points: Points, levels: list[NDArray]) -> Points:
    model, chains = target.model, points.labels.shape[1]
    assert target.settled is not None
    latent = target.latent(points.position, points.labels)
    arms = model.conjugate.shift({
        name: np.exp(np.moveaxis(latent[f"{name}_unshifted"], -1, 0)) for name in model.conjugate.matrices
    })  # fmt: skip
    counts = _path_counts(rng, arms, target.settled[0], levels)
    logs = {}
    for name, rows in model.conjugate.matrices.items():
        # Counts are not conjugate under the shift: only those that did not come from the floor are.
        from_dirichlet = 1 - rows.floor / np.maximum(getattr(arms, name), 1e-300)
        informative = rng.binomial(counts[name], from_dirichlet)
        logs[f"{name}_unshifted"] = np.moveaxis(log_dirichlet(rng, rows.concentration + informative), 0, -1)
    return target.evaluate(*target.locate(logs, chains))


def _path_counts(
    rng: np.random.Generator, arms: Arm, blocks: Blocks, levels: list[NDArray]
) -> dict[str, NDArray]:
    """For each chain, the moves and emissions of one hidden path drawn from its posterior."""
    chains, _, rewards = arms.emission.shape
    uniforms = np.empty((chains, len(blocks.sequence) + 1))
    uniforms[:, : blocks.sizes[2] + 1] = rng.random((chains, blocks.sizes[2] + 1))
    table, counts = (np.moveaxis(part, 1, 0) for part in _backward_sample(arms, blocks, uniforms))
    first_product = FIRST_PULL + rewards
    counts = counts[: first_product + blocks.sizes[1]].copy()
    for products in levels:
        left, right = blocks.factors[products].T
        # [product, chain, first state, last state, state between]
        between = table[left][..., None, :] * table[right].mT[..., None, :, :] + 1e-300
        split = rng.multinomial(counts[first_product + products], between / between.sum(-1, keepdims=True))
        np.add.at(counts, left, split.sum(3))
        np.add.at(counts, right, split.sum(2).mT)
    pulls = counts[FIRST_PULL:first_product]
    emission = np.moveaxis(pulls.sum(-1), 0, -1)
    if arms.transition_when_pulled is None:
        return {"transition": counts[REST] + pulls.sum(0), "emission": emission}
    return {"transition": counts[REST], "emission": emission, "transition_when_pulled": pulls.sum(0)}


@in_float64
@jax.jit
def _backward_sample(arms: Arm, blocks: Blocks, uniforms: Array) -> tuple[Array, Array]:
    """Each chain's table, and how often its path enters each symbol in one state and leaves in another."""

    def chain(each: tuple[Arm, Array]) -> tuple[Array, Array]:
        arm, uniforms = each
        passed = forward(arm, arm.initial, blocks, keep=True)
        assert passed.visited is not None
        return passed.table, _count_backwards(passed.table, passed.visited, passed.belief, blocks, uniforms)

    return lax.map(chain, (arms, uniforms))


def _count_backwards(table: Array, visited: Array, belief: Array, blocks: Blocks, uniforms: Array) -> Array:
    length = blocks.sizes[2]

    def step(done: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        counts, after = carry
        index = length - 1 - done
        symbol = blocks.sequence[index]
        before = choose(visited[index] * table[symbol, :, after], uniforms[index])
        place = symbol, before, after
        return lax.dynamic_update_slice(
            counts, lax.dynamic_slice(counts, place, (1, 1, 1)) + 1, place
        ), before

    return lax.fori_loop(0, length, step, (jnp.zeros(table.shape, int), choose(belief, uniforms[length])))[0]


def _levels(blocks: Blocks, first_product: int) -> list[NDArray[np.intp]]:
    """The products in groups, each group before all of its factors."""
    depth = [0] * first_product
    for left, right in blocks.factors[: blocks.sizes[1]].tolist():
        depth.append(1 + max(depth[left], depth[right]))
    depths = np.array(depth[first_product:])
    return [np.flatnonzero(depths == level) for level in range(max(depth), 0, -1)]
