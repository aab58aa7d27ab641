import numpy as np
import pytest
from scipy import stats

from tseetc import Model, cross_check, example_log
from tseetc.inference.moves import metropolis
from tseetc.inference.ridge import along_ridge
from tseetc.inference.target import Target


@pytest.mark.slow
@pytest.mark.parametrize(("states", "rewards", "epsilon"), [(2, 2, 0), (2, 5, 0.01), (3, 3, 0.05), (4, 2, 0)])
def test_moves_along_the_ridge_keep_the_prior(states, rewards, epsilon):
    model, rng, count = Model(states, range(rewards), epsilon=epsilon), np.random.default_rng(0), 4096
    target = Target(model)
    start, other = (target.evaluate(*target.locate(model.prior.draw(rng, count), count)) for _ in range(2))
    points = start
    for _ in range(40):
        points = metropolis(rng, target, points, along_ridge(rng, target, points, 30))
    assert (points.position != start.position).any(0).mean() > 0.9
    for moved, fresh in zip(points.position, other.position, strict=True):
        assert stats.ks_2samp(moved, fresh).pvalue > 1e-4


@pytest.mark.slow
def test_with_a_spare_state_the_default_follows_the_ridge_as_nuts_does():
    log = example_log(2000)
    check = cross_check(log, Model(3, np.unique(log.rewards)), ["auto", "nuts:warmup=300"])
    assert check.passed, check
