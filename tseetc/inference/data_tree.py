"""A fit as the DataTree that ArviZ reads."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.inference.arm_fit import ArmFit
from tseetc.inference.base import Draws
from tseetc.inference.diagnostics import free_entries, parts_of
from tseetc.inference.parameters import Parameters
from tseetc.inference.population_fit import PopulationFit
from tseetc.model.arm import Arm
from tseetc.model.filtering import draws_first, filter_through
from tseetc.model.history import EMPTY
from tseetc.model.predictive import draw_outcomes

GROUPS = "prior", "posterior_predictive", "log_prior", "log_likelihood", "sensitivity", "hidden_states"

_PRIOR_DRAWS = 1000
_PREDICTIVE_DRAWS = 200
_KINDS = {
    "independent": "independent draws, in batches that are not chains",
    "chains": "Markov chains",
    "populations": "independent populations of particles, not chains: take ESS and errors from Fit.summary",
}

Variable = tuple[tuple[str, ...], NDArray]


class TreeBuilder:
    """The groups of a fit's tree. ``posteriors`` has an arm for each posterior, and ``arms`` has them all."""

    def __init__(
        self,
        posteriors: Mapping[str, ArmFit],
        arms: Mapping[str, ArmFit],
        ordered: bool,
        seed: int,
        population: PopulationFit | None = None,
    ) -> None:
        self.population = population
        self.fits, self.arms, self.ordered = list(posteriors.values()), arms, ordered
        self.model, self.rng = self.fits[0].model, np.random.default_rng(seed)
        # Arms may have been fitted with different effort; the larger sets of draws are thinned to match.
        self.chains = min(len(fit.draws.initial) for fit in self.fits)
        self.length = min(fit.draws.initial[..., 0].size // self.chains for fit in self.fits)
        states = np.arange(self.model.states)
        self.labels = {
            "arm": list(posteriors),
            "state": states,
            "next_state": states,
            "reward": self.model.rewards,
        }

    def build(self, include: Iterable[str]) -> xarray.DataTree:
        groups = {
            "posterior": self._posterior(),
            "observed_data": self._observed(),
            "diagnostics": self._diagnostics(),
        }
        groups |= self._sample_stats()
        for name in [include] if isinstance(include, str) else include:
            if name not in GROUPS:
                raise InputError(f"to_arviz cannot include {name!r}. Choose from {', '.join(GROUPS)}.")
            if self.population and name not in ("posterior_predictive", "hidden_states"):
                raise InputError(f"to_arviz cannot include {name!r} for partly pooled arms.")
            # A log likelihood by arm serves sensitivity too, so the total does not replace it.
            added = getattr(self, f"_{name}")()
            groups = added | groups if name == "sensitivity" else groups | added
        return xarray.DataTree.from_dict(groups)

    def _posterior(self) -> xarray.Dataset:
        each = [self._parameters(fit.parameters) for fit in self.fits]
        shared = [name for name in each[0] if all(name in variables for variables in each)]
        variables = {
            name: self._across_arms([one[name][1] for one in each], *each[0][name][0]) for name in shared
        }
        for name, values in self.population.sites.items() if self.population else ():
            dims = "chain", "draw", *(f"{name}_dim_{axis}" for axis in range(values.ndim - 2))
            variables[name] = dims, self.population.beside_arms(values)  # type: ignore[union-attr]
        return self._dataset(variables).assign_attrs(
            inference_library="tseetc",
            inference_library_version=version("tseetc"),
            model=repr(self.model),
            kind_of_draws="; ".join(dict.fromkeys(_KINDS[fit.raw.kind] for fit in self.fits)),
        )

    def _sample_stats(self) -> dict[str, xarray.Dataset]:
        if self.population:
            shared = self.fits[0].raw.statistics.items()
            return {"sample_stats": self._dataset({name: (("chain", "draw"), each) for name, each in shared})}
        names = [
            name
            for name in self.fits[0].raw.statistics
            if all(name in fit.raw.statistics for fit in self.fits)
        ]
        statistics = {
            name: self._across_arms([fit.raw.statistics[name] for fit in self.fits]) for name in names
        }
        if "energy" in statistics:
            # The posteriors are independent, so their energies add up to that of one sampler of them all.
            statistics["arm_energy"] = statistics["energy"]
            statistics["energy"] = ("chain", "draw"), statistics["energy"][1].sum(2)
        return {"sample_stats": self._dataset(statistics)} if statistics else {}

    def _diagnostics(self) -> xarray.Dataset:
        return self._dataset({
            "backend": (("arm",), np.array([fit.backend for fit in self.fits])),
            "kind": (("arm",), np.array([fit.raw.kind for fit in self.fits])),
            "converged": (("arm",), np.array([fit.converged for fit in self.fits])),
            "log_evidence": (("arm",), np.array([fit.log_evidence for fit in self.fits], float)),
        })  # fmt: skip

    def _observed(self) -> xarray.Dataset:
        histories = [fit.history for fit in self.arms.values()]
        rewards = self.model.rewards_of(np.concatenate([history.outcomes for history in histories]))
        return xarray.Dataset(
            {"reward": ("observation", self._typed(rewards))},
            {
                "observation": np.arange(len(rewards)),
                "time": ("observation", np.concatenate([history.times for history in histories])),
                "arm": ("observation", np.repeat(list(self.arms), [history.size for history in histories])),
            },
        )

    def _prior(self) -> dict[str, xarray.Dataset]:
        latent = self.model.prior.draw(self.rng, _PRIOR_DRAWS)
        run = self.model.prior.run(latent, _PRIOR_DRAWS)
        draws = Draws(draws_first(run.arm, 1, _PRIOR_DRAWS), latent=latent)
        each = (
            self._parameters(Parameters(self.model, EMPTY, draws, fit.parameters.numbering))
            for fit in self.fits
        )
        names = ["chain", "draw"]
        arms = [
            self._dataset({name: ((*names, *dims), values) for name, (dims, values) in one.items()})
            for one in each
        ]
        prior = xarray.concat(arms, xarray.DataArray(self.labels["arm"], dims="arm"))
        return {"prior": prior.transpose(*names, "arm", ...)}

    def _posterior_predictive(self) -> dict[str, xarray.Dataset]:
        """For some of the draws, since each costs as much memory as the log."""
        kept = np.arange(0, self.length, -(-self.length * self.chains // _PREDICTIVE_DRAWS))
        outcomes = [
            draw_outcomes(
                self.rng, self._kept(fit).map(lambda part: np.concatenate(part[:, kept])), fit.history
            )
            for fit in self.arms.values()
        ]
        rewards = self._typed(self.model.rewards_of(np.hstack(outcomes))).reshape(self.chains, len(kept), -1)
        predictive = self._dataset({"reward": (("chain", "draw", "observation"), rewards)})
        return {
            "posterior_predictive": predictive.assign_coords(self._observed().coords).assign_coords(draw=kept)
        }

    def _log_prior(self) -> dict[str, xarray.Dataset]:
        each = []
        for fit in self.fits:
            if (run := fit.parameters.run(ordered=False)) is None:
                raise InputError(
                    f"The backend {fit.backend} gives no sample sites, so there is no log prior."
                )
            each.append(fit.parameters.grouped(run.log_probs))
        return {
            "log_prior": self._dataset(
                {name: self._across_arms([one[name] for one in each]) for name in each[0]}
            )
        }

    def _log_likelihood(self) -> dict[str, xarray.Dataset]:
        if len(self.fits) > 1 or len(self.arms) == 1:
            raise InputError(
                "The steps of one arm are not independent, so only whole arms can be left out, and only from "
                "a pooled fit. For power-scaling alone, include 'sensitivity'."
            )
        terms = self._dataset({"reward": (("chain", "draw", "left_out"), self._terms())})
        return {"log_likelihood": terms.assign_coords(left_out=list(self.arms))}

    def _sensitivity(self) -> dict[str, xarray.Dataset]:
        total = self._dataset({"reward": (("chain", "draw"), self._terms().sum(2))})
        return {**self._log_prior(), "log_likelihood": total}

    def _hidden_states(self) -> dict[str, xarray.Dataset]:
        smoothed = np.concatenate([fit.smoothed_states() for fit in self.arms.values()])
        states = self._dataset({"smoothed": (("observation", "state"), smoothed)})
        return {"hidden_states": states.assign_coords(self._observed().coords)}

    def _parameters(self, parameters: Parameters) -> dict[str, Variable]:
        """The program's sites, and then the arm's parts that vary and whose names no site has taken."""
        model, variables = self.model, {}
        if not model.is_conjugate and (run := parameters.run(self.ordered)):
            axes = model.prior.state_axes | model.prior.plate_axes
            for name, values in parameters.grouped(run.values).items():
                named = dict(zip(axes.get(name, ()), ("state", "next_state"), strict=False))
                if model.program or not name.endswith("_unshifted"):
                    variables[name] = (
                        tuple(named.get(axis, f"{name}_dim_{axis}") for axis in range(values.ndim - 2)),
                        values,
                    )
        for name, values in parts_of(parameters.draws if self.ordered else parameters.raw.arms).items():
            is_matrix = model.is_conjugate and name != "initial"
            if (is_matrix or free_entries(model)[name].any()) and not (model.program and name in variables):
                variables[name] = (
                    ("state", "reward" if name == "emission" else "next_state")[: values.ndim - 2],
                    values,
                )
        return variables

    def _terms(self) -> NDArray[np.float64]:
        return np.stack([filter_through(self._kept(fit), fit.history)[0] for fit in self.arms.values()], 2)

    def _kept(self, fit: ArmFit) -> Arm:
        return fit.draws.map(self._thinned)

    def _typed(self, rewards: NDArray) -> NDArray:
        """ArviZ draws whole numbers as a histogram, and any others as a density."""
        model = self.model
        is_whole = np.all(model.reward_values % 1 == 0) if model.is_finite else model.prior.support.whole
        return rewards.astype(np.int64) if is_whole and np.all(np.abs(rewards) < 2**53) else rewards

    def _across_arms(self, values: list[NDArray], *dims: str) -> Variable:
        return ("chain", "draw", "arm", *dims), np.stack([self._thinned(each) for each in values], 2)

    def _thinned(self, values: NDArray) -> NDArray:
        flat, count = values.reshape(-1, *values.shape[2:]), self.chains * self.length
        return flat[np.arange(count) * len(flat) // count].reshape(self.chains, self.length, *flat.shape[1:])

    def _dataset(self, variables: Mapping[str, Variable]) -> xarray.Dataset:
        dataset = xarray.Dataset(variables)
        labels: dict[Any, Any] = {
            dim: self.labels.get(str(dim), range(size)) for dim, size in dataset.sizes.items()
        }
        return dataset.assign_coords({dim: np.asarray(each) for dim, each in labels.items()})
