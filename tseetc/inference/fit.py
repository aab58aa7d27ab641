"""From a log to the posterior of each of its arms."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.inference.arm_fit import ArmFit
from tseetc.inference.base import Backend
from tseetc.inference.fitting import Fitting
from tseetc.inference.population_fit import PopulationFit
from tseetc.io.features import read_features
from tseetc.io.kinds import FIT
from tseetc.io.log import Log
from tseetc.io.outputs import write_output
from tseetc.model.history import History
from tseetc.model.observations import histories, model_for
from tseetc.model.population import PARTIAL, checked_pooling
from tseetc.model.settings import Model

if TYPE_CHECKING:
    import pandas
    import xarray


@dataclass(frozen=True)
class Fit:
    """The posterior of every arm of a log, as ``fit`` returns it.

    Attributes:
        model: The model that was fitted, with any rewards or scale that came from the log.
        arms: Each arm's ``ArmFit``, by name.
        pooled: Whether all arms have the same parameters.
        population: Under partial pooling, the population that the arms come from.

    Examples:
        >>> import tseetc
        >>> fitted = tseetc.fit(tseetc.example_log(40))
        >>> fitted.arms["example"].draws.transition.shape
        (4, 1000, 2, 2)
        >>> list(fitted.summary().columns[:4])
        ['mean', 'sd', 'q5', 'q95']
    """

    model: Model
    arms: Mapping[str, ArmFit]
    pooled: bool = False
    population: PopulationFit | None = None

    @property
    def converged(self) -> bool:
        """Whether every arm's draws passed the tests of convergence. If not, each arm's ``notes`` say why."""
        return all(arm.converged for arm in self.arms.values())

    @property
    def distinct(self) -> Mapping[str, ArmFit]:
        """One arm for each posterior: all of them or, if they are pooled, one named ``pooled``."""
        return {"pooled": next(iter(self.arms.values()))} if self.pooled else self.arms

    def forecast(self) -> dict[str, NDArray[np.float64]]:
        """For each arm, the probability of each reward one step after the log's last time."""
        return {name: arm.forecast for name, arm in self.arms.items()}

    def expected_rewards(self) -> dict[str, float]:
        """For each arm, the mean reward one step after the log's last time."""
        return {name: arm.expected_reward for name, arm in self.arms.items()}

    def summary(self) -> "pandas.DataFrame":
        """A row for each arm and matrix entry: mean, spread, 90% interval and diagnostics."""
        from tseetc.inference.summary import summary

        return summary(self.distinct, self.population)

    def to_arviz(self, ordered: bool = True, include: Iterable[str] = (), seed: int = 0) -> "xarray.DataTree":
        """The draws, sampler statistics and data, as ArviZ reads them.

        Args:
            ordered: False keeps the sampler's own numbering of the states.
            include: Any of ``prior``, ``posterior_predictive``, ``log_prior``, ``hidden_states``,
                ``log_likelihood`` (a term for each arm of a pooled fit) and ``sensitivity`` (the log prior
                and the total log likelihood, for power-scaling).
            seed: Of the prior and predictive draws.
        """
        from tseetc.inference.data_tree import TreeBuilder

        return TreeBuilder(self.distinct, self.arms, ordered, seed, self.population).build(include)

    def save(self, path: str | Path) -> None:
        """Write ``to_arviz()`` as netCDF, whole or not at all. It replaces only another fit."""
        content = io.BytesIO()  # HDF5 crashes the process if a write to disk fails
        self.to_arviz().to_netcdf(content, engine="h5netcdf")
        write_output(path, FIT, content.getvalue())


def fit(
    log: Log,
    model: Model | None = None,
    backend: str | Backend[Any] = "auto",
    seed: int = 0,
    pool: bool | str = False,
    features: Any = None,
) -> Fit:
    """Compute the posterior of each arm of a log.

    Args:
        log: The observations, from ``read_log`` or ``Log.from_arrays``.
        model: The hidden states and the prior. By default two states, and the reward values that the log has.
        backend: ``auto``, ``exact``, ``smc``, ``importance``, ``nuts``, ``gibbs``, ``slides``, or a
            ``Backend``.
        seed: The source of every random number.
        pool: False fits each arm on its own. True gives all arms the same parameters, though each keeps its
            own hidden state. ``"partial"`` draws each arm's parameters from a population that is learned too.
        features: A table with a row for each arm, or what ``read_features`` made of one. They move the
            population's mean, and so ask for partial pooling.

    Returns:
        The fit. Check ``converged`` before you rely on it.

    Raises:
        InputError: If the model cannot pay a reward of the log, or the backend cannot take the model.
        LimitError: If the log is beyond the backend's reach.

    Examples:
        >>> import tseetc
        >>> log = tseetc.Log.from_arrays(times=[0, 1, 2, 5], rewards=[1, 1, 0, 1])
        >>> fitted = tseetc.fit(log)
        >>> fitted.converged, round(fitted.arms["arm"].expected_reward, 2)
        (True, 0.61)
    """
    if not isinstance(log, Log):
        raise InputError(f"fit takes a log, not a {type(log).__name__}. Read it with tseetc.read_log.")
    model = model_for(log, model)
    return fit_histories(histories(log, model), model, backend, seed, pool, log.end - log.is_open, features)


def fit_histories(
    histories: Mapping[str, History],
    model: Model,
    backend: str | Backend[Any] = "auto",
    seed: int = 0,
    pool: bool | str = False,
    end: int | None = None,
    features: Any = None,
) -> Fit:
    """``fit`` on each arm's outcomes. Forecasts are for the step after ``end``, by default the last pull."""
    now = max((each.end for each in histories.values()), default=0) if end is None else end + 1
    fitting = Fitting(histories, model, backend, seed, now, lambda arm: arm)
    pool = checked_pooling(pool, model, features is not None)
    if pool != PARTIAL:
        return Fit(model, fitting.pooled() if pool else fitting.apart(), bool(pool))
    population = fitting.population(None if features is None else read_features(features))
    return Fit(model, fitting.partly_pooled(population), False, population)
