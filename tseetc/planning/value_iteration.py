"""Relative values to a tolerance, even where the arms mix too slowly for value iteration."""

import numpy as np
from numpy.typing import NDArray

from tseetc.planning.bellman import JointProcess, Values, take

LEAK = 1e-8
"""A discount this slight keeps a rule's linear system regular where the rule has several closed classes."""

_DAMPING = 0.9  # A step that sometimes stands still converges on periodic chains too.
_PLAIN_STEPS = 48
_IMPROVEMENTS = 30
_KRYLOV_STEPS = 500


def relative_values(joint: JointProcess, values: Values, tolerance: float, limit: int) -> Values:
    """Value iteration while that is quick, then policy iteration, until a step adds the same everywhere.

    It gives up near ``limit`` steps. Nothing rests on its success, since any values give true bounds.
    """
    values = best = _iterate(joint, values, tolerance, _PLAIN_STEPS)
    least = np.inf
    for _ in range(_IMPROVEMENTS):
        residual = joint.added(values) - LEAK * values
        if np.ptp(residual) < least:
            best, least = values, np.ptp(residual)
        if least <= tolerance or joint.steps >= limit:
            break
        change = _correction(
            joint, joint.best_actions(values), residual - residual.mean(), limit - joint.steps
        )
        if not np.isfinite(change).all():
            break
        values = values + change - change.mean()
    if least <= tolerance:
        return best
    return _iterate(joint, best, tolerance, min(limit - joint.steps, 2 * _KRYLOV_STEPS))


def _iterate(joint: JointProcess, values: Values, tolerance: float, steps: int) -> Values:
    """Relative value iteration."""
    values = values.copy()
    for step in range(1, steps + 1):
        added = joint.added(values)
        if step % 4 == 0 and np.ptp(added) <= tolerance:
            break
        added *= _DAMPING
        values += added
    return values - values.mean()


def _correction(joint: JointProcess, rule: NDArray[np.intp], residual: Values, steps: int) -> Values:
    """The change of values that cancels a residual under a fixed rule."""
    from scipy.sparse.linalg import LinearOperator, bicgstab

    def apply(change: Values) -> Values:
        # The mean stands in for the gain, and pins down the constant that relative values leave open.
        return (1 + LEAK) * change - take(joint.expected(change), rule) + change.mean()

    operator = LinearOperator((residual.size, residual.size), apply, dtype=float)
    with np.errstate(all="ignore"):
        return bicgstab(operator, residual, rtol=1e-3, maxiter=min(_KRYLOV_STEPS, 1 + steps // 2))[0]
