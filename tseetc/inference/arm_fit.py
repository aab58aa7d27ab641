"""One arm's posterior, and what can be read from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.inference.base import Draws
from tseetc.inference.diagnostics import Diagnostics
from tseetc.inference.moves import common_gap
from tseetc.inference.parameters import Parameters, prior_variances
from tseetc.io.log import listing
from tseetc.model.arm import Arm, stack_arms
from tseetc.model.batches import filter_histories
from tseetc.model.filtering import belief_at, filter_through, smooth_states, to_last_axis
from tseetc.model.history import History
from tseetc.model.objective import pull_gains
from tseetc.model.settings import Model

INTERVAL = 0.9
_MOSTLY_PRIOR_ABOVE = 0.5
_WELL_KNOWN_BELOW = 0.1
_REPEATED_ABOVE = 1.5
_ROWS_AT_ONCE = 1_000_000
_DRAWS_FOR_COUNTS = 512


class Credible(NamedTuple):
    """A posterior's centre and its central 90% interval."""

    value: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    @staticmethod
    def of(values: NDArray, median: bool = False) -> Credible:
        """From values shaped ``[group, draw, ...]``, centred on their mean or their median."""
        ranked = np.sort(values.reshape(-1, *values.shape[2:]), 0)
        quantiles = ranked[
            [round(share / 2 * (len(ranked) - 1)) for share in (1 - INTERVAL, 1, 1 + INTERVAL)]
        ]
        return Credible(quantiles[1] if median else values.mean((0, 1)), quantiles[0], quantiles[2])


class States(NamedTuple):
    """For each hidden state: its mean reward, the steps that it lasts at rest, and its probability now."""

    pays: Credible
    lasts: Credible
    now: Credible


@dataclass(frozen=True, eq=False)
class ArmFit:
    """What a log says of one arm.

    Attributes:
        history: This arm's own pulls.
        time: "Now": one step after the log's last time.
        backend: The name of the backend that gave the answer.
    """

    name: str
    history: History = field(repr=False)
    time: int
    backend: str
    parameters: Parameters = field(repr=False)
    exact_forecast: NDArray[np.float64] | None = field(repr=False, default=None)
    known_beliefs: NDArray[np.float64] | None = field(repr=False, default=None)

    @property
    def model(self) -> Model:
        return self.parameters.model

    @property
    def draws(self) -> Arm:
        """Arms shaped ``[group, draw]``, under one numbering of their states."""
        return self.parameters.draws

    @property
    def raw(self) -> Draws:
        """The backend's own answer, with the states as it labelled them."""
        return self.parameters.raw

    @property
    def diagnostics(self) -> Diagnostics:
        return self.parameters.diagnostics

    @property
    def converged(self) -> bool:
        return not self.diagnostics.problems

    @property
    def min_ess(self) -> float | None:
        return self.diagnostics.min_ess

    @property
    def log_evidence(self) -> float | None:
        """The log marginal likelihood, where the backend gives it. With pooling, of all the arms together."""
        return self.raw.log_evidence

    @cached_property
    def mean(self) -> Arm:
        """The posterior mean of each matrix. For a distribution, the emission is each state's mean reward."""
        draws = self.draws if self.draws.is_finite else self.draws._replace(emission=self.draws.emission.mean)
        return draws.map(lambda part: part.mean((0, 1)))

    @property
    def sites(self) -> Mapping[str, NDArray[np.float64]]:
        """The draws ``[group, draw, ...]`` of the program's sample and deterministic sites, by name."""
        return self.parameters.sites

    @cached_property
    def beliefs(self) -> NDArray[np.float64]:
        """Under each draw, the distribution of the state now."""
        if not self.parameters.is_sound:
            return np.full(self.draws.initial.shape, np.nan)
        if self.known_beliefs is not None:
            return self.known_beliefs
        return belief_at(self.draws, self.history, self.time)

    @cached_property
    def expected_rewards(self) -> NDArray[np.float64]:
        """Under each draw, the mean reward of a pull now."""
        return self.gains("pulled")

    def gains(self, objective: str) -> NDArray[np.float64]:
        """Under each draw, what a pull now adds to the objective, ``pulled`` or ``all``."""
        return np.einsum("...s,...s", self.beliefs, pull_gains(self.draws, self.model.rewards, objective))

    @property
    def expected_reward(self) -> float:
        """The posterior predictive mean of the reward now."""
        if self.exact_forecast is None:
            return float(self.expected_rewards.mean())
        return float(self.exact_forecast @ self.model.reward_values)

    @property
    def forecasts(self) -> NDArray[np.float64]:
        """Under each draw, the probability of each reward now."""
        if not self.model.is_finite:
            raise InputError(
                f"The model {self.model.name} has no list of rewards to forecast. See expected_reward."
            )
        return np.vecmat(self.beliefs, self.draws.emission)

    @property
    def forecast(self) -> NDArray[np.float64]:
        """The posterior predictive probability of each reward now, in ascending order of value."""
        return self.forecasts.mean((0, 1)) if self.exact_forecast is None else self.exact_forecast

    @cached_property
    def states(self) -> States:
        with np.errstate(divide="ignore"):
            lasts = 1 / (1 - np.diagonal(self.draws.transition, axis1=-2, axis2=-1))
        pays = self.draws.mean_rewards(self.model.rewards)
        return States(Credible.of(pays), Credible.of(lasts, median=True), Credible.of(self.beliefs))

    @cached_property
    def pseudo_counts(self) -> NDArray[np.float64]:
        """The slides' pseudo-counts: the posterior expected number of pulls that found the arm in each state.

        Multiplying the move after a pull in a state by ``exp(t)`` makes the log likelihood the cumulant
        function of its visits, so their mean is the slope at 0.
        """
        states, tilt = self.model.states, 1e-6
        arms = self.parameters.some_draws(min(_DRAWS_FOR_COUNTS, self.draws.initial[..., 0].size))
        tilts = np.exp(np.multiply.outer([tilt, -tilt], np.eye(states)))[:, :, None, :, None]
        tilted = arms.map(lambda part: np.broadcast_to(part, (2, states, *part.shape)))
        tilted = tilted._replace(transition_when_pulled=tilted.after_pull * tilts)
        up, down = filter_through(tilted, self.history)[0].mean(-1)
        with np.errstate(invalid="ignore"):
            return np.asarray((up - down) / (2 * tilt))

    @property
    def mostly_prior(self) -> bool:
        """Whether the parameters keep most of their prior variance, and the reward is not well known."""
        shares = list(self.parameters.prior_share.values())
        if not (shares and np.mean(shares) > _MOSTLY_PRIOR_ABOVE):
            return False
        return bool(self.expected_rewards.var() > _WELL_KNOWN_BELOW * prior_variances(self.model)[1])

    @property
    def notes(self) -> list[str]:
        """What a reader should know before relying on this fit."""
        notes = [f"Not converged: {problem}." for problem in self.diagnostics.problems]
        shares = self.parameters.prior_share
        if not self.parameters.history.size:
            return [*notes, "There are no observations: this is the prior alone."]
        if self.parameters.presses_on_floor:
            notes.append(
                "The posterior presses on the floor: the data asks for probabilities below epsilon, so "
                "epsilon decides these figures. Lower it, or leave it out."
            )
        if self.mostly_prior:
            notes.append("The data says little: this is mostly the prior.")
        if any(
            share > _MOSTLY_PRIOR_ABOVE for name, share in shares.items() if name.startswith("transition")
        ):
            notes.append("The data says little about the transitions.")
        if self.model.states > 1 and (factor := common_gap(self.parameters.history)) % 2 == 0:
            notes.append(
                f"Every gap is a multiple of {factor} steps, so the data cannot tell sticky from flipping."
            )
        if stranded := self.parameters.sites_as_drawn:
            notes.append(
                f"The states switched labels between draws. The arm is aligned, but {listing(stranded)} are "
                "as drawn, and may mix the states. A site in a plate named 'states' follows the arm."
            )
        if np.ndim(self.raw.copies) == 0 and self.raw.copies > _REPEATED_ABOVE:
            notes.append(
                f"The backend repeats its draws, which are worth at most {self.min_ess or 0:,.0f} "
                "independent ones. If they come from a chain, write its draws method, so that they are "
                "judged as one."
            )
        if self.backend == "slides":
            notes.append("This is Algorithm 1 as the slides print it, which is not the Bayes posterior.")
        return notes

    def smoothed_states(self, draws: int = 256) -> NDArray[np.float64]:
        """The posterior probability of each state at each observation, averaged over so many draws."""
        arms, batch = self.parameters.some_draws(draws), max(_ROWS_AT_ONCE // max(self.history.size, 1), 1)
        parts = (arms.pick(slice(start, start + batch)) for start in range(0, draws, batch))
        return np.asarray(sum(smooth_states(part, self.history).sum(0) for part in parts)) / draws

    def numbered_like(self, other: ArmFit) -> ArmFit:
        """This fit, with its draws aligned to another's states, so that the two can be compared."""
        parameters = replace(self.parameters, given_numbering=other.parameters.numbering)
        return replace(self, parameters=parameters, known_beliefs=None)


def with_beliefs(fits: Sequence[ArmFit]) -> list[ArmFit]:
    """Fits that have equally many draws, with their beliefs filtered together."""
    is_pooled = fits[0].parameters is fits[-1].parameters
    arms = stack_arms([to_last_axis(fit.draws) for fit in fits[: 1 if is_pooled else None]])
    found, beliefs = filter_histories(arms, [fit.history for fit in fits], fits[0].time)
    return [
        replace(fit, known_beliefs=own.T.reshape(fit.draws.initial.shape)) if np.isfinite(logs).all() else fit
        for fit, logs, own in zip(fits, found, beliefs, strict=True)
    ]
