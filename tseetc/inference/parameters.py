"""The posterior of an arm's parameters, which pooled arms share, under one numbering of the states."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.base import RULED_OUT_DOUBT, Draws
from tseetc.inference.diagnostics import Diagnostics, diagnose, free_entries, parts_of
from tseetc.model.arm import Arm
from tseetc.model.conjugate import shift
from tseetc.model.filtering import filter_through
from tseetc.model.history import History
from tseetc.model.labels import Numbering, as_drawn, moments, numbering_for, ordered
from tseetc.model.prior import relabelled
from tseetc.model.program import Run, Values
from tseetc.model.settings import Model

_DRAWS_FOR_FLOOR = 512
_PRESSES_FROM = 2.0  # in the slope of the log evidence on the log of the floor


@dataclass(frozen=True, eq=False)
class Parameters:
    """A backend's draws, given a model and a history.

    Attributes:
        given_numbering: That of another fit, in place of the one that suits these draws.
        given_diagnostics: Those of the population, where the draws are part of its chains.
    """

    model: Model
    history: History
    raw: Draws
    given_numbering: Numbering | None = None
    given_diagnostics: Diagnostics | None = None

    @cached_property
    def is_sound(self) -> bool:
        """Whether the draws are finite and can show the history. If not, there are no figures to read."""
        arms = self.raw.arms
        parts = [*arms.moves.values(), arms.initial, arms.mean_rewards(self.model.rewards)]
        return RULED_OUT_DOUBT not in self.raw.doubts and all(np.isfinite(part).all() for part in parts)

    @cached_property
    def numbering(self) -> Numbering:
        return self.given_numbering or numbering_for(self.model, self.raw.arms)

    @cached_property
    def order(self) -> NDArray[np.intp]:
        """Which of the backend's states each reported state is, ``[group, draw, states]``."""
        return self.numbering(self.raw.arms)

    @cached_property
    def draws(self) -> Arm:
        is_in_order = np.array_equal(self.order, as_drawn(self.raw.arms))
        return self.raw.arms if is_in_order else self.raw.arms.relabel(self.order)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return self.given_diagnostics or self.entry_diagnostics

    @cached_property
    def entry_diagnostics(self) -> Diagnostics:
        """Those of the arm's own entries."""
        return diagnose(self.model, self.raw, self.draws)

    def some_draws(self, count: int) -> Arm:
        """So many of the draws, evenly spaced over all the groups, along one axis."""
        shape = self.draws.initial.shape[:2]
        return self.draws.pick(np.unravel_index(np.arange(count) * np.prod(shape) // count, shape))

    @property
    def latent(self) -> Values | None:
        """The program's latent values behind the draws. A backend that gives only arms may not show them."""
        if self.raw.latent is not None or not self.model.is_conjugate:
            return self.raw.latent
        arms = self.raw.arms.map(lambda part: part.reshape(-1, *part.shape[2:]))
        return {
            f"{name}_unshifted": np.moveaxis(np.log(rows.unshift(getattr(arms, name))), 0, -1)
            for name, rows in self.model.conjugate.matrices.items()
        }

    def run(self, ordered: bool = True) -> Run | None:
        """The program at each draw. With ``ordered``, the sites that can follow the reported states do."""
        prior, latent, order = self.model.prior, self.latent, self.order.reshape(-1, self.model.states).T
        if latent is None:
            return None
        if ordered and prior.state_axes:
            return prior.run(relabelled(latent, order, prior.state_axes), order.shape[1], with_sites=True)
        run = prior.run(latent, order.shape[1], with_sites=True)
        return run._replace(values=relabelled(run.values, order, prior.plate_axes)) if ordered else run

    @cached_property
    def sites(self) -> Mapping[str, NDArray[np.float64]]:
        if self.model.is_conjugate and self.model.exchangeable:  # which spares compiling the program
            rows = self.model.conjugate.matrices
            matrices = {name: getattr(self.draws, name) for name in rows}
            return {f"{name}_unshifted": rows[name].unshift(matrices[name]) for name in rows} | matrices
        run = self.run()
        return {} if run is None else self.grouped(run.values)

    def grouped(self, values: Values) -> dict[str, NDArray[np.float64]]:
        """Values along a last axis as ``[group, draw, ...]``."""
        shape = self.order.shape[:2]
        return {
            name: np.moveaxis(part, -1, 0).reshape(*shape, *part.shape[:-1]) for name, part in values.items()
        }

    @property
    def sites_as_drawn(self) -> list[str]:
        """The sample sites that could not follow the arm, where any draw was relabelled."""
        if self.model.program is None or self.raw.latent is None or self.model.prior.state_axes:
            return []
        switched = np.any(self.order != as_drawn(self.raw.arms))
        return [
            name for name in self.model.prior.sampled if switched and name not in self.model.prior.plate_axes
        ]

    @cached_property
    def prior_share(self) -> dict[str, float]:
        """For each free part of the arm, its posterior variance as a share of its prior variance."""
        variances, before = _variances(self.model, self.draws), prior_variances(self.model)[0]
        return {name: variances[name] / before[name] for name in variances.keys() & before.keys()}

    @cached_property
    def presses_on_floor(self) -> bool:
        """Whether a lower floor would clearly raise the evidence, by the likelihood's mean slope."""
        floored, step = self.model.floored_rows, 1e-3
        if not (floored and self.is_sound):
            return False
        flat = self.raw.arms.map(lambda part: part.reshape(-1, *part.shape[2:]))
        arms = flat.pick(slice(None, None, -(-len(flat.initial) // _DRAWS_FOR_FLOOR)))
        lowered = {
            name: shift(rows.unshift(getattr(arms, name)), rows.floor * (1 - step))
            for name, rows in floored.items()
        }
        before, after = (filter_through(each, self.history)[0] for each in (arms, arms._replace(**lowered)))
        slopes = (after - before) / step
        return bool(slopes.mean() - 3 * slopes.std() / np.sqrt(len(slopes)) > _PRESSES_FROM)


@lru_cache(maxsize=64)
def prior_variances(model: Model) -> tuple[dict[str, float], float]:
    """Of each part of the arm, with its states numbered as in a fit, and of the first expected reward."""
    arms = ordered(model, model.prior.typical[1])
    return _variances(model, arms), float(np.vecdot(arms.initial, arms.mean_rewards(model.rewards)).var())


def _variances(model: Model, arms: Arm) -> dict[str, float]:
    parts, free = parts_of(arms), free_entries(model)
    flat = {name: part.reshape(arms.initial[..., 0].size, -1) for name, part in parts.items()}
    return {
        name: float(moments(flat[name])[1].sum()) for name in parts if name != "initial" and free[name].any()
    }
