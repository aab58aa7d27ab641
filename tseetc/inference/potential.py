"""The negative log posterior of one point in NUTS's coordinates, as a function that JAX can differentiate."""

from dataclasses import dataclass, field

import jax
import numpy as np
from jaxtyping import Array, Float

from tseetc.inference.coordinates import Coordinates, coordinates_of
from tseetc.model import likelihood, log_space
from tseetc.model.arm import AnyArray
from tseetc.model.blocks import Blocks, encode
from tseetc.model.history import History
from tseetc.model.prior import relabelled
from tseetc.model.program import Program
from tseetc.model.settings import Model


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Potential:
    """The settings and the history are data, so that one compilation serves every history of a similar size.

    Attributes:
        state_axes: Those that a labelling permutes: none under an exchangeable prior.
    """

    program: Program
    coordinates: Coordinates
    blocks: Blocks
    labels: AnyArray
    state_axes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata={"static": True})
    in_logs: bool = field(metadata={"static": True})

    @staticmethod
    def of(model: Model, history: History) -> Potential:
        prior, blocks = model.prior, encode(history, model.states, model.reward_count)
        axes = () if prior.exchangeable else tuple(prior.state_axes.items())
        with jax.enable_x64(True):
            return jax.device_put(
                Potential(
                    prior.program,
                    coordinates_of(prior, True),
                    blocks,
                    np.arange(model.states),
                    axes,
                    prior.has_zeros,
                )
            )

    def __call__(self, position: Float[Array, " dimension"]) -> Float[Array, ""]:
        latent, log_volume = self.coordinates.unpack(position[:, None])
        latent = relabelled(latent, self.labels[:, None], dict(self.state_axes))
        arm, log_prior = self.program.run(None, {name: value[..., 0] for name, value in latent.items()})[:2]
        log_likelihood = (log_space if self.in_logs else likelihood).block_log_likelihood(arm, self.blocks)
        return -(log_prior + log_volume + log_likelihood).sum()
