"""Do several backends give the same posterior on the same data, within Monte Carlo error?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tseetc.errors import InputError, require_count
from tseetc.inference.base import Backend
from tseetc.inference.exact.backend import Exact
from tseetc.inference.exact.cost import estimate_cost
from tseetc.inference.fit import Fit, fit_histories
from tseetc.inference.names import as_backend
from tseetc.io.log import Log, listing
from tseetc.model.history import History
from tseetc.model.observations import histories, model_for
from tseetc.model.population import PARTIAL, checked_pooling
from tseetc.model.scale import with_scale
from tseetc.model.settings import Model
from tseetc.progress import progress
from tseetc.validation.compared import compare_forecasts, compare_posteriors
from tseetc.validation.differences import Differences
from tseetc.validation.limits import FALSE_ALARM_RATE, check_backend_count
from tseetc.validation.tables import as_text, figure

_EXACT_BY_DEFAULT_SECONDS = 20.0
_COLUMNS = ["arm", "backend", "quantity", "statistic", "reference", "value", "score", "limit", "allowed"]


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck:
    """The outcome of ``cross_check``. Make one yourself to compare fits that you already have.

    Attributes:
        fits: Of the same data and model, by the name of their backend. The first is the reference.
    """

    fits: Mapping[str, Fit]

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A row for each figure of each later backend, beside the reference's.

        ``score`` is their difference in Monte Carlo standard errors, and ``limit`` is the most that chance
        explains, given the number of rows. ``allowed`` is that limit in the units of the mean that is tested.
        """
        found = list(self._differences())
        level = FALSE_ALARM_RATE / max(sum(len(each.quantities) for *_, each in found), 1)
        rows = []
        for arm, backend, each in found:
            limits = each.limits(level)
            figures = each.reference.shown, each.other.shown, each.scores, limits, limits * each.error
            rows += [
                (arm, backend, quantity, each.statistic, *row)
                for quantity, *row in zip(each.quantities, *figures, strict=True)
            ]
        table = pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[4:], float))
        return table.assign(passed=table.score.abs() <= table.limit)

    @cached_property
    def resolution(self) -> float:
        """The largest error in a parameter's mean that would pass, in posterior standard deviations."""
        figures = self.comparisons.set_index(["arm", "backend", "quantity"])
        spreads = figures[figures.statistic == "sd"][["reference", "value"]].max(axis=1)
        allowed = figures[figures.statistic == "mean"].allowed.reindex(spreads.index)
        return float(np.max(allowed[spreads > 0].to_numpy() / spreads[spreads > 0].to_numpy(), initial=0))

    @property
    def problems(self) -> list[str]:
        """Each reason why the check failed."""
        problems = []
        for backend, fit in self.fits.items():
            failed = {name: arm for name, arm in fit.distinct.items() if not arm.converged}
            for arm in list(failed.values())[:1]:
                reasons = "; ".join(arm.diagnostics.problems)
                problems.append(f"{backend} did not converge on {listing(failed, most=3)}: {reasons}.")
        for backend, rows in self.comparisons[~self.comparisons.passed].groupby("backend", sort=False):
            worst = _worst_first(rows).iloc[0]
            problems.append(
                f"{backend} differs from {self.reference} in {len(rows):,} of its figures. The worst is the "
                f"{worst.statistic} of {worst.quantity} on {worst.arm}: {worst.value:.4g} against "
                f"{worst.reference:.4g}, {abs(worst.score):.1f} standard errors apart."
            )
        if not problems and not self.resolution <= 1:
            problems.append(
                f"The draws are too noisy to compare: a mean could be off by {self.resolution:.1f} posterior "
                "standard deviations unseen. Ask for more draws or more populations."
            )
        return problems

    @property
    def reference(self) -> str:
        return next(iter(self.fits))

    @property
    def arms_worst_first(self) -> list[str]:
        """The posteriors' names: first any that did not converge, then by how near they come to failing."""
        names = self.fits[self.reference].distinct
        failed = [
            name for fit in self.fits.values() for name, arm in fit.distinct.items() if not arm.converged
        ]
        by_nearness = _worst_first(self.comparisons).arm.unique()
        return [name for name in dict.fromkeys([*failed, *by_nearness]) if name in names]

    @property
    def passed(self) -> bool:
        """Whether every fit converged, and they agree."""
        return not self.problems

    @property
    def verdict(self) -> str:
        """The outcome in a few sentences."""
        if problems := self.problems:
            return "Failed: " + " ".join(problems)
        worst = _worst_first(self.comparisons).iloc[0]
        text = (
            f"Passed: {listing(self.fits)} agree on all {len(self.comparisons):,} figures. The closest call "
            f"is {abs(worst.score):.1f} Monte Carlo standard errors, where chance allows {worst.limit:.1f}."
        )
        if self.resolution:
            text += f" A mean off by {self.resolution:.2f} posterior standard deviations would have failed."
        return text

    def table(self, most: int = 30) -> pd.DataFrame:
        """The backends side by side, as text: each figure, its score in brackets, and ``!`` past the limit.

        If there are more than ``most`` rows, those are kept that come nearest to failing or fail worst.
        """
        key = ["arm", "quantity", "statistic"]
        kept = _worst_first(self.comparisons)[key].drop_duplicates().head(most)
        rows: dict[tuple[str, ...], dict[str, str]] = {}
        for each in self.comparisons.merge(kept, on=key).to_dict("records"):
            row = rows.setdefault(
                tuple(each[name] for name in key),
                {"arm": each["arm"], "figure": f"{each['statistic']} {each['quantity']}"},
            )
            row[self.reference] = figure(each["reference"])
            row[each["backend"]] = (
                f"{figure(each['value'])} ({each['score']:+.1f}){'!' * (not each['passed'])}"
            )
        table = pd.DataFrame(rows.values())
        return (
            table if len(self.fits[self.reference].arms) > 1 else table.drop(columns="arm", errors="ignore")
        )

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as plain values."""
        return {
            "passed": self.passed,
            "verdict": self.verdict,
            "backends": list(self.fits),
            "converged": {backend: fit.converged for backend, fit in self.fits.items()},
            "comparisons": self.comparisons.to_dict("records"),
        }

    def __repr__(self) -> str:
        return as_text(self)

    def _differences(self) -> Iterator[tuple[str, str, Differences]]:
        (_, reference), *others = self.fits.items()
        with progress("Comparing", len(others) * len(reference.arms)) as advance:
            for backend, fit in others:
                for name, arm in reference.distinct.items():
                    for each in compare_posteriors(arm, fit.distinct[name]):
                        yield name, backend, each
                for name, arm in reference.arms.items():
                    for each in compare_forecasts(arm, fit.arms[name]):
                        yield name, backend, each
                    advance(1)


def cross_check(
    log: Log | History,
    model: Model | None = None,
    backends: Sequence[str | Backend[Any]] | None = None,
    seed: int = 0,
    pool: bool = False,
) -> CrossCheck:
    """Fit the same data with each backend, and compare the others with the first.

    Args:
        log: A log, or one arm's history of outcomes.
        model: The hidden states and the prior, as in ``fit``.
        backends: By default ``exact`` and ``nuts``, with ``smc`` in place of ``exact`` where that is slow, or
            does not know the model.
        seed: The source of every backend's random numbers.
        pool: Whether the arms share one transition and emission.

    Returns:
        The comparison, with ``passed``, ``table()`` and a ``verdict``.

    Raises:
        InputError: If a backend cannot take the model or the history.

    Examples:
        >>> import tseetc
        >>> tseetc.cross_check(tseetc.example_log(40), backends=["exact", "smc"]).passed
        True
    """
    require_count("seed", seed, least=0)
    end: int | None = None
    if isinstance(log, Log):
        model = model_for(log, model)
        arms, end = histories(log, model), log.end
    elif isinstance(log, History) and model is not None:
        model = model if model.is_finite else with_scale(model, log.outcomes.astype(float))
        parts = log.split()
        arms, pool = {f"arm {index + 1}": part for index, part in enumerate(parts)}, len(parts) > 1
    else:
        raise InputError("cross_check takes a log from tseetc.read_log, or a History and its Model.")
    if checked_pooling(pool, model) == PARTIAL:
        raise InputError(
            "Only nuts pools arms partly, so there is no second backend to check it by. Use calibrate."
        )
    backends = _default_backends(model, arms, pool) if backends is None else backends
    check_backend_count(backends)

    engines: dict[str, Backend[Any]] = {}
    for backend in backends:
        engine = as_backend(backend)
        name = backend if isinstance(backend, str) else engine.name
        engines[f"{name} #{len(engines) + 1}" if name in engines else name] = engine
    # Errors add up only if no two backends share their random numbers.
    distinct = np.random.SeedSequence(seed).generate_state(len(engines)).tolist()
    seeds = dict(zip(engines, distinct, strict=True))
    # Exact goes first, so that its refusal does not come after the others' work.
    in_turn = sorted(engines, key=lambda name: not isinstance(engines[name], Exact))
    fits = {name: fit_histories(arms, model, engines[name], seeds[name], pool, end) for name in in_turn}
    return CrossCheck({name: fits[name] for name in engines})


def _default_backends(model: Model, arms: Mapping[str, History], pool: bool) -> list[str]:
    evidence = [History.pool(list(arms.values()))] if pool else arms.values()
    costs = [estimate_cost(model, history) for history in evidence]
    reaches = all(
        cost.seconds <= _EXACT_BY_DEFAULT_SECONDS and cost.gigabytes <= Exact.memory_gb for cost in costs
    )
    return ["exact" if reaches else "smc", "nuts"]


def _worst_first(comparisons: pd.DataFrame) -> pd.DataFrame:
    nearness = comparisons.score.abs() / comparisons.limit
    return comparisons.loc[nearness.sort_values(ascending=False, na_position="first").index]
