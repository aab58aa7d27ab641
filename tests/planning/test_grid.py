import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies
from planning_problems import arms

from tseetc.compiling import in_float64
from tseetc.model.beliefs import RESTED, advance
from tseetc.model.settings import Model
from tseetc.planning.grid import TIGHTENINGS, Grid, finest, next_beliefs, point_count
from tseetc.planning.kernels import belief_process, controller_process, splits

resolutions = strategies.integers(1, 7)


@given(arms(most_states=5), resolutions, strategies.lists(strategies.integers(0, 2), min_size=9, max_size=9))
def test_a_reachable_belief_is_the_mean_of_the_points_around_it(arm, resolution, events):
    grid, belief = Grid.spanning(arm, resolution), arm.initial
    for step, event in enumerate(events):
        belief = next_beliefs(arm, belief[None])[0][0, event]
        if step >= TIGHTENINGS:
            targets, weights = splits(grid, belief)
            assert weights.min() >= 0
            np.testing.assert_allclose(weights @ grid.points()[targets], belief, atol=1e-12)


@pytest.mark.parametrize("states", [1, 2, 3, 4])
@pytest.mark.parametrize("bend", [0.0, 0.4, 1.0])
def test_each_point_is_located_at_its_own_index(states, bend):
    grid = Grid(np.full(states, 0.05), np.asarray(bend), np.asarray(5))
    count = point_count(states, 5)
    np.testing.assert_allclose(splits(grid, grid.points()).dense(count), np.eye(count), atol=1e-12)


def test_a_belief_outside_the_grid_moves_to_its_edge():
    grid = Grid(np.array([0.2, 0.2]), np.asarray(0.0), np.asarray(4))
    targets, weights = splits(grid, np.array([0.0, 1.0]))
    np.testing.assert_allclose(weights @ grid.points()[targets], [0.2, 0.8])


def test_numpy_and_jax_locate_alike():
    grid = Grid(np.array([0.1, 0.0, 0.2]), np.asarray(0.5), np.asarray(6))
    beliefs = np.random.default_rng(0).dirichlet(np.ones(3), 50)
    np.testing.assert_allclose(in_float64(lambda: grid.locate(jnp.asarray(beliefs)))(), grid.locate(beliefs))


def test_next_beliefs_are_those_of_the_filter():
    arm = Model(3, [0, 1], action_dependent=True).prior.sample(np.random.default_rng(0), 1).pick(0)
    belief = np.array([0.5, 0.2, 0.3])
    filtered = [in_float64(advance)(arm, belief, np.array(outcome)) for outcome in (RESTED, 0, 1)]
    np.testing.assert_allclose(next_beliefs(arm, belief[None])[0][0], filtered)


@given(arms(), resolutions, strategies.sampled_from([belief_process, controller_process]))
def test_kernels_are_stochastic_whether_dense_or_sparse(arm, resolution, build):
    process = build(arm, Grid.spanning(arm, resolution), np.array([0.0, 1.0]))
    for kernel in process.rest, process.pull:
        np.testing.assert_allclose(kernel.dense().sum(1), 1)
        np.testing.assert_allclose(kernel.sparse().toarray(), kernel.dense())


def test_finest_keeps_to_its_range():
    assert [finest(lambda trial, most=most: trial <= most, 4, 16) for most in (2, 4, 9, 99)] == [4, 4, 9, 16]
