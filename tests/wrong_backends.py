"""Backends that are wrong in the ways that real ones are. Every check has to fail on them."""

import numpy as np

from tseetc import Backend, History, Model
from tseetc.inference.exact.backend import Exact
from tseetc.model.labels import ordered


class ReturnsThePrior(Backend):
    def init(self, model):
        return model.prior

    def update(self, rng, posterior, history):
        return posterior

    def sample(self, rng, posterior, draws):
        return posterior.sample(rng, draws)


class Right(Backend):
    """The exact posterior as a user would wrap it: draws, and no evidence or closed-form forecast."""

    def init(self, model):
        return Exact().init(model)

    def update(self, rng, posterior, history):
        return Exact().update(rng, posterior, history)

    def sample(self, rng, posterior, draws):
        return Exact().sample(rng, posterior, draws)


class IgnoresGaps(Right):
    def update(self, rng, posterior, history):
        closed = [History(np.arange(arm.size), arm.outcomes) for arm in history.split()]
        return super().update(rng, posterior, History.pool(closed))


class ForgetsDependence(Right):
    """Right in every margin, but its transitions and emissions come from different hidden paths."""

    def sample(self, rng, posterior, draws):
        first, second = (ordered(posterior.model, Right().sample(rng, posterior, draws)) for _ in range(2))
        return first._replace(emission=second.emission)


class AddsCounts(Backend):
    """Adds the counts of each path to the concentrations as if there were no shift, and shifts afterwards."""

    def init(self, model):
        unshifted = Exact().init(Model(model.states, model.rewards, epsilon=0))
        return model.conjugate, unshifted

    def update(self, rng, posterior, history):
        prior, unshifted = posterior
        return prior, Exact().update(rng, unshifted, history)

    def sample(self, rng, posterior, draws):
        prior, unshifted = posterior
        return prior.shift(Exact().sample(rng, unshifted, draws)._asdict())
