"""Held-out log scores with no pooling, full pooling and partial pooling.

    python studies/pooling.py                        # simulated cohorts, beside the true population
    python studies/pooling.py LOG.csv FEATURES.csv   # a wide daily log, after 7, 28 and 84 days

The score is the log posterior predictive probability of each arm's next steps, for one step on average.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from scipy.special import logsumexp

import tseetc
from tseetc.inference.fit import fit_histories
from tseetc.model.observations import histories
from tseetc.model.predictive import draw_outcomes

MODEL = tseetc.Model(rewards=[0, 1])
ARMS, STEPS, HELD_OUT = 400, 30, 28


def person(leave, pays):
    rows = jnp.array([[1 - leave[0], leave[0]], [leave[1], 1 - leave[1]]])
    return tseetc.Arm(rows, jnp.stack([1 - pays, pays], -1))


def logit_normal():
    logits = numpyro.sample("logits", dist.Normal(np.array([-1.5, -2, -1.5, 1.5]), 0.8).to_event())
    return person(*jax.nn.sigmoid(logits).reshape(2, 2))


def beta():
    chances = numpyro.sample(
        "chances", dist.Beta(np.array([1.5, 1, 2, 6]), np.array([4, 6, 8, 1.5])).to_event()
    )
    return person(*chances.reshape(2, 2))


def scores(whole, steps, model=MODEL, **settings):
    """Each arm's score, and whether the fit converged."""
    fit = fit_histories({name: each.head(steps) for name, each in whole.items()}, model, **settings)
    found = []
    for name, arm in fit.arms.items():
        draws = arm.parameters.some_draws(512)
        after, before = (
            tseetc.log_likelihood(draws, whole[name].head(size)) for size in (steps + HELD_OUT, steps)
        )
        found.append(logsumexp(after - before, b=1 / 512) / HELD_OUT)
    return np.array(found), fit.converged


def cell(score, base=0.0):
    values, converged = score
    error = f" ± {np.std(values - base) / len(values) ** 0.5:.4f}" * bool(np.ndim(base))
    return f"{values.mean():.4f}{error}" + " (unconverged)" * (not converged)


def simulated():
    print(
        "| Population | Seed | None | Full | Partial | The true population | Gap closed |\n"
        + "|---" * 7
        + "|"
    )
    for program in logit_normal, beta:
        for seed in 0, 1:
            rng, truth, times = (
                np.random.default_rng(seed),
                tseetc.Model.from_numpyro(program, [0, 1]),
                np.arange(STEPS + HELD_OUT),
            )
            outcomes = draw_outcomes(rng, truth.prior.sample(rng, ARMS), tseetc.History(times, 0 * times))
            whole = {str(arm): tseetc.History(times, row) for arm, row in enumerate(outcomes)}
            found = [scores(whole, STEPS, pool=pool) for pool in (False, True, "partial")] + [
                scores(whole, STEPS, truth)
            ]
            none, full, partial, best = (values.mean() for values, _ in found)
            closed = (partial - max(none, full)) / (best - max(none, full))
            print(
                f"| {program.__name__} | {seed} | {' | '.join(map(cell, found))} | {closed:.2f} |", flush=True
            )


def real(log, features):
    """Errors are of the difference from no pooling."""
    whole = histories(tseetc.read_log(log, wide=True), MODEL)
    print("| Days | None | Full | Partial, with features |\n|---|---|---|---|")
    for days in 7, 28, 84:
        none, *others = (scores(whole, days, **each) for each in ({}, {"pool": True}, {"features": features}))
        print(f"| {days} | {cell(none)} | {' | '.join(cell(each, none[0]) for each in others)} |", flush=True)


if __name__ == "__main__":
    real(*sys.argv[1:]) if sys.argv[1:] else simulated()
