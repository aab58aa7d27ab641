"""Which figures of two fits are compared."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tseetc.inference.arm_fit import ArmFit
from tseetc.inference.diagnostics import degrees_of_freedom
from tseetc.model.arm import Arm
from tseetc.model.filtering import log_likelihood
from tseetc.validation.differences import Differences, Estimates, Pair, correlations, means, spreads, tails
from tseetc.validation.quantities import (
    Quantities,
    distinct_parameters,
    mean_rewards,
    stays,
)


def compare_posteriors(reference: ArmFit, other: ArmFit) -> Iterator[Differences]:
    """Each parameter's centre, spread and tails, the dependence between the matrices, and the evidence."""
    fits, model = (reference, other.numbered_like(reference)), reference.model
    if not all(fit.parameters.is_sound for fit in fits):
        return
    ours, theirs = (distinct_parameters(model, fit.draws) for fit in fits)
    if shared := [name for name in ours if name in theirs]:
        parameters = _pair(
            fits, lambda fit: {name: (ours if fit is reference else theirs)[name] for name in shared}
        )
        yield from (means(parameters), spreads(parameters), *tails(parameters))
    staying, paying = (_varying(fits, partial(each, model)) for each in (stays, mean_rewards))
    if staying and paying:
        yield correlations(staying, paying)
    # It depends on all the parameters at once, so it sees faults in their dependence that correlations miss.
    yield means(
        _pair(fits, lambda fit: {"log likelihood": log_likelihood(fit.draws, fit.parameters.history)})
    )
    if all(fit.log_evidence is not None for fit in fits):
        yield Differences("log", ["evidence"], *map(_evidence, fits))


def compare_forecasts(reference: ArmFit, other: ArmFit) -> Iterator[Differences]:
    """The probability of each reward, or a distribution's mean. A forecast in closed form has no error."""
    fits = reference, other
    if not all(fit.parameters.is_sound for fit in fits):
        return
    if not reference.model.is_finite:
        found = means(_pair(fits, lambda fit: {"mean reward": fit.expected_rewards}))
        yield found._replace(statistic="forecast")
        return
    rewards = reference.model.reward_values
    kept = slice(1 if len(rewards) == 2 else 0, None)
    names = [f"reward {reward:.15g}" for reward in rewards[kept]]
    found = means(
        _pair(fits, lambda fit: dict(zip(names, np.moveaxis(fit.forecasts, -1, 0)[kept], strict=True)))
    )
    sides = (
        side
        if fit.exact_forecast is None
        else Estimates(fit.forecast[kept], fit.forecast[kept], 0 * side.errors, side.freedom)
        for fit, side in zip(fits, (found.reference, found.other), strict=True)
    )
    yield Differences("forecast", names, *sides)


def _pair(fits: tuple[ArmFit, ArmFit], quantities: Callable[[ArmFit], Quantities]) -> Pair:
    return Pair.of([quantities(fit) for fit in fits], [fit.raw.kind for fit in fits])._replace(
        copies=[fit.raw.copies for fit in fits]
    )


def _varying(fits: tuple[ArmFit, ArmFit], quantities: Callable[[Arm], Quantities]) -> Pair | None:
    """Those of the quantities that the model does not fix, since a constant has no correlation."""
    sides = [quantities(fit.draws) for fit in fits]
    names = [
        name
        for name in sides[0]
        if all(np.ptp(side[name]) > 1e-12 * np.abs(side[name]).max() for side in sides)
    ]
    return _pair(fits, lambda fit: {name: quantities(fit.draws)[name] for name in names}) if names else None


def _evidence(fit: ArmFit) -> Estimates:
    value = np.array([fit.log_evidence], float)
    freedom = degrees_of_freedom(fit.draws.initial, fit.raw.kind)
    return Estimates(value, value, np.array([fit.raw.log_evidence_error]), freedom)
