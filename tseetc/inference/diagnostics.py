"""Monte Carlo error and convergence, for values shaped ``[group, draw, ...]``."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.inference.base import Draws
from tseetc.model.arm import Arm
from tseetc.model.labels import ordered
from tseetc.model.settings import Model

MAX_R_HAT = 1.01
MIN_EFFECTIVE_SIZE = 400
MAX_EVIDENCE_ERROR = 0.5
_LEAST_GROUPS = {"independent": 1, "chains": 2, "populations": 4}
_TAILS = (0.05, 0.95)


class Diagnostics(NamedTuple):
    """Figures for each free parameter, and the reasons not to trust the draws: none if they converged."""

    r_hat: NDArray[np.float64]
    ess_bulk: NDArray[np.float64]
    ess_tail: NDArray[np.float64]
    problems: tuple[str, ...]

    @property
    def min_ess(self) -> float | None:
        sizes = np.concatenate([self.ess_bulk, self.ess_tail])
        return float(sizes.min()) if sizes.size and np.isfinite(sizes).all() else None


def parts_of(arms: Arm) -> dict[str, NDArray[np.float64]]:
    """An arm's arrays by name. A distribution is there by each state's ``reward_mean`` and ``reward_sd``."""
    emission = (
        {"emission": arms.emission}
        if arms.is_finite
        else {"reward_mean": arms.emission.mean, "reward_sd": arms.emission.sd}
    )
    transition, *pulled = arms.moves.items()
    return dict([transition, *emission.items(), *pulled, ("initial", arms.initial)])


def free_parameters(model: Model, arms: Arm) -> dict[str, NDArray[np.float64]]:
    """The draws of each entry that the model does not fix, by a name such as ``emission[0, 1]``."""
    found: dict[str, NDArray[np.float64]] = {}
    for name, values in parts_of(arms).items():
        free, leading = free_entries(model)[name], tuple(range(arms.initial.ndim - 1))
        if free.any() and not free.all():
            free = np.ptp(values, axis=leading) > 1e-12  # Relabelling may have moved the fixed entries.
        indices: list[Any] = np.argwhere(free).tolist()
        found |= {f"{name}{index}": values[..., *index] for index in indices}
    return found


def entries_of(sites: Mapping[str, NDArray]) -> dict[str, NDArray[np.float64]]:
    """The draws ``[group, draw]`` of each entry of each site, by a name such as ``rate[1]``."""
    return {
        f"{name}{list(index) or ''}": values.reshape(*values.shape[:2], -1)[..., place]
        for name, values in sites.items()
        for place, index in enumerate(np.ndindex(values.shape[2:]))
    }


@lru_cache(maxsize=64)
def free_entries(model: Model) -> dict[str, NDArray[np.bool_]]:
    """For each part of an arm, which of its entries vary under the prior."""
    if model.is_conjugate:
        rows = {name: each.concentration.shape for name, each in model.conjugate.matrices.items()}
        return {name: np.full(shape, shape[1] > 1) for name, shape in rows.items()} | {
            "initial": np.array(False)
        }
    typical = parts_of(model.prior.typical[1]).items()
    return {
        name: np.isfinite(part).all(0) & ~np.isclose(part, part[0], 1e-9, 0).all(0) for name, part in typical
    }


def diagnose(model: Model, draws: Draws, arms: Arm | None = None) -> Diagnostics:
    """Judge draws by ArviZ's R-hat and bulk and tail ESS, and by divergences.

    ``arms`` are the draws under one numbering of their states, where that is at hand.
    """
    parameters = list(free_parameters(model, arms or ordered(model, draws.arms)).values())
    values = np.stack(parameters, axis=-1) if parameters else np.zeros((*draws.arms.initial.shape[:2], 0))
    found = judge(values, draws)
    if not (parameters or found.problems) and any(free.any() for free in free_entries(model).values()):
        return found._replace(problems=("the draws do not vary",))
    return found


def judge(values: NDArray, draws: Draws) -> Diagnostics:
    """The same for any quantities ``[group, draw, quantity]`` of these draws."""
    groups, length, count = values.shape
    unknown = np.full(count, np.nan)
    if not np.isfinite(values).all():
        return Diagnostics(unknown, unknown, unknown, ("some draws are not finite",))
    if groups < _LEAST_GROUPS[draws.kind] or length < 10:
        return Diagnostics(unknown, unknown, unknown, (f"{groups} x {length} draws are too few to judge",))

    problems = list(draws.doubts)
    if not count:
        r_hat = bulk = tail = unknown
    elif draws.kind == "chains":
        r_hat, bulk, tail = _chain_diagnostics(values)
        if not np.all(r_hat <= MAX_R_HAT):
            problems.append(f"R-hat is {r_hat.max():.3f}, not at most {MAX_R_HAT}")
    else:
        r_hat, bulk = unknown, effective_size(values, draws.kind, draws.copies)
        edges = np.sort(values.reshape(-1, count).T)[:, [int(tail * groups * length) for tail in _TAILS]].T
        tail = np.stack([effective_size(values <= edge, draws.kind, draws.copies) for edge in edges]).min(0)
    smallest = float(np.append(bulk, tail).min(initial=np.inf))
    if not smallest >= MIN_EFFECTIVE_SIZE:
        problems.append(f"the ESS is {smallest:.0f}, not at least {MIN_EFFECTIVE_SIZE}")
    if divergences := int(np.sum(draws.statistics.get("diverging", 0))):
        problems.append(f"{divergences} of the sampler's trajectories diverged")
    if not draws.log_evidence_error <= MAX_EVIDENCE_ERROR:
        problems.append(f"the log evidence is uncertain by {draws.log_evidence_error:.1f}")
    return Diagnostics(r_hat, bulk, tail, tuple(problems))


def effective_size(values: NDArray, kind: str, copies: float | NDArray = 1.0) -> NDArray[np.float64]:
    """How many independent draws would estimate the mean as well."""
    values = np.asarray(values, float)
    total = float(values.shape[0] * values.shape[1])
    if kind == "independent":
        sizes = np.full(values.shape[2:], total / np.mean(copies))
        if np.ndim(copies):  # A draw that is repeated counts for more where it lies far out.
            flat = values.reshape(int(total), -1)
            squares = np.square(flat - np.ones(len(flat)) @ flat / total)
            once, repeated = (np.stack([np.ones(len(flat)), np.ravel(copies)]) @ squares).reshape(
                2, *sizes.shape
            )
            np.divide(total * once, repeated, out=sizes, where=repeated > 0)
        return sizes
    if kind == "chains":
        from arviz_stats.base import array_stats

        return np.asarray(array_stats.ess(values, chain_axis=0, draw_axis=1, method="mean"))
    error = standard_error(values, kind)
    sizes = np.full(error.shape, total)
    np.divide(values.var((0, 1)), error**2, out=sizes, where=error != 0)
    return sizes.clip(max=total)


def standard_error(values: NDArray, kind: str, copies: float | NDArray = 1.0) -> NDArray[np.float64]:
    """The Monte Carlo standard error of the mean. Particles are no chain: theirs is from the populations."""
    values = np.asarray(values, float)
    if kind != "populations":
        return np.asarray(values.std((0, 1)) / np.sqrt(effective_size(values, kind, copies)))
    if len(values) < 2:
        return np.full(values.shape[2:], np.nan)
    return np.asarray(values.mean(1).std(0, ddof=1) / np.sqrt(len(values)))


def degrees_of_freedom(values: NDArray, kind: str) -> float:
    """Roughly how many independent numbers ``standard_error`` rests on."""
    groups, length = values.shape[:2]
    return float(
        {"independent": groups * length - 1, "chains": groups * np.sqrt(length), "populations": groups - 1}[
            kind
        ]
    )


def _chain_diagnostics(values: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    from arviz_stats.base import array_stats

    axes = {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(divide="ignore", invalid="ignore"):
        return (
            array_stats.rhat(values, **axes),
            array_stats.ess(values, method="bulk", **axes),
            array_stats.ess(values, method="tail", prob=_TAILS, **axes),
        )
