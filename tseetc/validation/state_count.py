"""How many hidden states does a log support? By the evidence, and by forecasts of held-out pulls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.inference.arm_fit import ArmFit
from tseetc.inference.base import Backend
from tseetc.inference.fit import Fit, fit_histories
from tseetc.io.log import Log
from tseetc.model.conjugate import log_sum
from tseetc.model.filtering import one_step_ahead
from tseetc.model.history import History
from tseetc.model.observations import histories, model_for
from tseetc.model.settings import Model
from tseetc.validation.tables import as_text

_DRAWS = 128
_CLEAR_LOG_EVIDENCE = 3.0


@dataclass(frozen=True, eq=False, repr=False)
class StateComparison:
    """The outcome of ``compare_states``.

    Attributes:
        scores: A row for each number of states. ``log evidence`` is summed over the arms, and ``+-`` is its
            Monte Carlo error. ``held out`` is the log probability of the held-out pulls, each forecast from
            the pulls before it. ``behind`` is its distance from the best, with the error ``se``.
        held_out: The number of pulls that were held out.
    """

    scores: pd.DataFrame
    held_out: int

    @property
    def by_evidence(self) -> int | None:
        """The number of states with the highest evidence; None unless every fit converged and has one."""
        evidence = self.scores["log evidence"]
        usable = self.scores.converged.all() and evidence.notna().all()
        return int(self.scores.states[evidence.idxmax()]) if usable else None

    @property
    def by_forecast(self) -> int | None:
        """The fewest states that forecast within two standard errors of the best, if every fit converged."""
        close = self.scores.states[self.scores.behind <= 2 * self.scores.se]
        return int(close.min()) if self.scores.converged.all() else None

    @property
    def verdict(self) -> str:
        """The outcome in a few sentences."""
        if self.by_forecast is None:
            failed = ", ".join(map(str, self.scores.states[~self.scores.converged]))
            return (
                f"No choice: the fit with {failed} states did not converge. Try a backend with more effort."
            )
        enough = _states(self.by_forecast)
        forecasts = f"On {self.held_out:,} held-out pulls, no model forecasts clearly better than {enough}."
        if self.by_evidence is None:
            return f"{forecasts} Only the exact and smc backends give the evidence."
        best, second = self.scores["log evidence"].nlargest(2)
        margin = "clearly" if best - second >= _CLEAR_LOG_EVIDENCE else "but only weakly"
        return (
            f"The evidence favours {_states(self.by_evidence)}, {margin}: its logarithm leads by "
            f"{best - second:.1f}. {forecasts}"
        )

    def table(self) -> pd.DataFrame:
        return self.scores

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as plain values."""
        return {
            "by_evidence": self.by_evidence,
            "by_forecast": self.by_forecast,
            "verdict": self.verdict,
            "scores": self.scores.to_dict("records"),
        }

    def __repr__(self) -> str:
        return as_text(self)


def compare_states(
    log: Log,
    model: Model | None = None,
    states: Sequence[int] = (1, 2, 3),
    backend: str | Backend[Any] = "auto",
    seed: int = 0,
    pool: bool | str = False,
    held_out: float = 0.25,
    features: Any = None,
) -> StateComparison:
    """Fit the model with each number of states, to all of a log and to all but its last part.

    Args:
        log: The observations, from ``read_log``.
        model: Its prior serves every number of states, so it cannot be given row by row.
        states: Two or more numbers of states.
        backend: As in ``fit``. The evidence needs one that gives it.
        seed: The source of every random number.
        pool: As in ``fit``.
        held_out: The share of the pulls, the latest in the log, that the second fit does not see.
        features: As in ``fit``.

    Returns:
        The ``scores`` of each number of states, the best ``by_evidence`` and ``by_forecast``, and a
        ``verdict``.

    Raises:
        InputError: For a model that fixes its number of states, or a log too short to hold any out.

    Examples:
        >>> import tseetc
        >>> tseetc.compare_states(tseetc.example_log(40), states=[1, 2]).scores.states.tolist()
        [1, 2]
    """
    model, counts = model_for(log, model), sorted(set(states))
    if len(counts) < 2:
        raise InputError(f"Give two or more numbers of states to compare, such as 1,2,3, not {list(states)}.")
    if not 0 < held_out < 1:
        raise InputError(f"held_out is a share of the pulls, between 0 and 1, not {held_out!r}.")
    if model.program or model.emission == "state":
        raise InputError(
            f"The model {model.name} fixes its number of states. Fit each model, and compare log_evidence."
        )
    models = [replace(model, states=count) for count in counts]
    arms = histories(log, model)
    cut = np.quantile(log.times, 1 - held_out, method="lower") if log.size else 0
    earlier = {name: each.head(int(np.searchsorted(each.times, cut, "right"))) for name, each in arms.items()}
    if (later := log.size - sum(each.size for each in earlier.values())) < 2:
        raise InputError(f"The log is too short to hold out {held_out:.0%} of its {log.size} pulls.")

    rows, forecasts = [], []
    for each in models:
        whole, trained = (
            fit_histories(data, each, backend, seed, pool, features=features) for data in (arms, earlier)
        )
        forecasts.append(_held_out_scores(trained, arms))
        rows.append(
            (each.states, *_evidence(whole), forecasts[-1].sum(), whole.converged and trained.converged)
        )
    scores = pd.DataFrame(rows, columns=["states", "log evidence", "+-", "held out", "converged"])
    behind = forecasts[scores["held out"].argmax()] - np.array(forecasts)
    scores.insert(4, "behind", behind.sum(1))
    scores.insert(5, "se", behind.std(1, ddof=1) * np.sqrt(behind.shape[1]))
    return StateComparison(scores, later)


def _evidence(fit: Fit) -> tuple[float, float]:
    values = np.array(
        [(arm.log_evidence, arm.raw.log_evidence_error) for arm in fit.distinct.values()], float
    )
    total = values[:, 0].sum()
    share_draws = any(arm.backend == "importance" for arm in fit.arms.values())  # so their errors may add up
    return total, np.nan if np.isnan(total) else float(np.linalg.norm(values[:, 1], 1 if share_draws else 2))


def _held_out_scores(trained: Fit, whole: Mapping[str, History]) -> NDArray[np.float64]:
    return np.concatenate([one_step_scores(arm, whole[name]) for name, arm in trained.arms.items()])


def one_step_scores(fit: ArmFit, history: History) -> NDArray[np.float64]:
    """The log probability of each step past the fit's own. Beliefs follow them; the posterior does not."""
    seen, draws = fit.history.step_numbers.max(initial=-1) + 1, fit.parameters.some_draws(_DRAWS)
    scores = [
        one_step_ahead(draws.pick(slice(start, start + 8)), history)[1][:, seen:]
        for start in range(0, _DRAWS, 8)
    ]
    return log_sum(np.vstack(scores), 0) - np.log(_DRAWS)


def _states(count: int) -> str:
    return f"{count} state{'s' * (count > 1)}"
