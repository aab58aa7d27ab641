"""The negative log posterior of a population and all its arms, as a function that JAX can differentiate."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Array, Float

from tseetc.inference.coordinates import Coordinates
from tseetc.inference.hierarchy import Hierarchy
from tseetc.model.arm import AnyArray
from tseetc.model.emission import safe_log
from tseetc.model.history import History
from tseetc.model.panel import Panel, counted_moves, log_likelihood, panels
from tseetc.model.population import run_each
from tseetc.model.program import Program


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class JointPotential:
    """A position is the shared coordinates, and then each of the arms' own for all arms.

    Attributes:
        counts: The moves of arms that show their state at every step, which need no filter.
    """

    program: Program
    shared: Coordinates
    own: Coordinates
    features: AnyArray
    panels: list[Panel]
    counts: AnyArray

    @staticmethod
    def of(posterior: Hierarchy, histories: Sequence[History], growing: bool) -> JointPotential:
        model, counts = posterior.model, None
        if model.emission == "state":
            counts, histories = counted_moves(histories, model.states)
            states = np.argsort(np.arange(model.states) if model.columns is None else model.columns)
            counts = counts[:, states][:, :, states]
        data = posterior.scaled(posterior.features), panels(histories, growing), counts
        shared, own = posterior.coordinates
        with jax.enable_x64(True):
            return jax.device_put(JointPotential(posterior.population.program, shared, own, *data))

    def __call__(self, position: Float[Array, " dimension"]) -> Float[Array, ""]:
        size, arms = self.shared.dimension, self.features.shape[1]
        shared, shared_volume = self.shared.unpack(position[:size, None])
        own, own_volume = self.own.unpack(position[size:].reshape(self.own.dimension, arms))
        shared, first = ({name: values[..., 0] for name, values in each.items()} for each in (shared, own))
        run = run_each(self.program, shared, own, self.features)
        log_prior = self.program.run(None, shared | first, shared).log_density + shared_volume
        log_prior += (run.log_density + own_volume).sum()
        total = log_prior + sum(log_likelihood(run.arm, panel) for panel in self.panels)
        for counts, move in (
            ()
            if self.counts is None
            else zip(self.counts, (run.arm.transition, run.arm.after_pull), strict=True)
        ):
            total += (counts * safe_log(move)).sum()
        return -total.sum()
