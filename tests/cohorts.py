"""Simulated cohorts, and a user's program for them."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist

from tseetc import Arm, History, Log
from tseetc.model.predictive import draw_outcomes


def clinic(arms, features):
    """People who show their state, and whose chance of relapse varies and depends on their features."""
    mean = numpyro.sample("mean", dist.Normal(-1, 1))
    sd = numpyro.sample("sd", dist.LogNormal(-0.5, 0.5))
    effect = numpyro.sample("effect", dist.Normal().expand([features.shape[1]]).to_event())
    recover = numpyro.sample("recover", dist.Beta(2, 2))
    with numpyro.plate("arms", arms):
        relapse = jax.nn.sigmoid(mean + features @ effect + sd * numpyro.sample("offset", dist.Normal()))
    rows = jnp.stack([jnp.full(arms, 1 - recover), jnp.full(arms, recover), relapse, 1 - relapse], -1)
    return Arm(rows.reshape(arms, 2, 2), jnp.array([[0.9, 0.1], [0.1, 0.9]]))


def cohort(arms, steps, effect=1.0, seed=0):
    """A log, and features of which ``risk`` raises the log odds of relapse and ``noise`` does nothing."""
    rng = np.random.default_rng(seed)
    risk, noise = rng.normal(size=(2, arms))
    relapse = 1 / (1 + np.exp(1.5 - effect * risk - 0.4 * rng.normal(size=arms)))
    transition = np.stack([0.7 + 0 * risk, 0.3 + 0 * risk, relapse, 1 - relapse], -1).reshape(arms, 2, 2)
    truth = Arm(transition, np.tile([[0.9, 0.1], [0.1, 0.9]], (arms, 1, 1)), np.full((arms, 2), 0.5))
    times, names = np.arange(steps), [f"p{arm}" for arm in range(arms)]
    outcomes = draw_outcomes(rng, truth, History(times, 0 * times))
    log = Log.from_arrays(np.tile(times, arms), outcomes.ravel(), np.repeat(names, steps))
    return log, {"arm": names, "risk": risk, "noise": noise}
