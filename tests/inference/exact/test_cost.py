import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tseetc import History, Model
from tseetc.inference.exact.backend import Exact
from tseetc.inference.exact.cost import estimate_cost, rotations, table_bounds
from tseetc.inference.exact.paths import Layout, PathCounts, advance, steps


def random_history(rng, span, share, rewards, arms=1):
    times = [np.union1d(np.flatnonzero(rng.random(span) < share), [span - 1]) for _ in range(arms)]
    return History.pool([History.of(part, rng.integers(rewards, size=len(part))) for part in times])


@settings(max_examples=150)
@given(st.integers(2, 4), st.integers(1, 4), st.integers(1, 3), st.integers(0, 10**6))
def test_no_table_outgrows_its_bounds(states, rewards, arms, seed):
    rng = np.random.default_rng(seed)
    initial = None if rng.random() < 0.5 else rng.dirichlet(np.ones(states))
    model = Model(states, range(rewards), initial=initial, action_dependent=bool(rng.random() < 0.3))
    history = random_history(rng, {2: 24, 3: 9, 4: 6}[states] // arms, rng.random() * 1.3, rewards, arms)
    pivot = None if rng.random() < 0.5 else int(rng.integers(rewards))
    table = PathCounts.empty(Layout(model, pivot, rotations(model, history)))
    bounds = table_bounds(table.layout, history, np.bincount(history.outcomes, minlength=rewards))
    for step, rows, columns in zip(steps(history, 0), *bounds, strict=True):
        table = advance(table, step)
        assert sum(map(len, table.keys)) <= rows * (1 + 1e-9)
        assert table.paths[0].shape[1] <= columns * (1 + 1e-9)


@pytest.mark.parametrize(
    ("model", "span", "share"),
    [
        (Model(2, range(3)), 90, 1.0),
        (Model(2, range(3)), 80, 0.5),
        (Model(2, range(2), action_dependent=True), 40, 0.5),
        (Model(3, range(2)), 18, 1.0),
        (Model(2, range(12)), 18, 1.0),
        (Model(6, range(2)), 6, 1.0),
    ],
)
def test_the_memory_bound_holds_and_is_not_idle(model, span, share):
    rng, exact = np.random.default_rng(0), Exact()
    history = random_history(rng, span, share, len(model.rewards))
    tracemalloc.start()
    posterior = exact.update(rng, exact.init(model), history)
    exact.draws(rng, posterior)
    exact.exact_forecast(posterior, span)
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    assert peak <= estimate_cost(model, history).gigabytes < 8 * peak
