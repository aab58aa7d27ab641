"""The batched filter and the panel, against the filter of one history."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tseetc
from tseetc import History, Model
from tseetc.model import panel
from tseetc.model.batches import filter_histories
from tseetc.model.filtering import belief_at, to_last_axis

CALLS = Model(rewards=[0, 1, 2], action_dependent=True)
ROW = st.tuples(st.sampled_from([0, 1, 1, 2, 7, 300]), st.sampled_from([0, 1, 2, np.nan]), st.booleans())


def history_of(rows, start=None):
    times = np.cumsum([gap for gap, _, _ in rows], dtype=int)
    pulled = np.array([pulled for _, _, pulled in rows], bool)[times.searchsorted(times)]
    history = History.of(times, [outcome for _, outcome, _ in rows], pulled, repeats=True)
    return history._replace(starts=times[:1]) if start and rows else history


@settings(max_examples=10)
@given(st.lists(st.lists(ROW, max_size=6), min_size=3, max_size=3), st.booleans())
def test_a_panel_has_the_likelihood_and_the_slope_of_its_histories(rows, late):
    histories = [history_of(each, late) for each in rows]
    rng = np.random.default_rng(0)
    arms, other = CALLS.prior.sample(rng, 3), CALLS.prior.sample(rng, 3)

    def one_by_one(share):
        mixed = jax.tree.map(lambda first, second: first + share * (second - first), arms, other)
        return sum(tseetc.log_likelihood(mixed.pick(arm), each) for arm, each in enumerate(histories))

    with jax.enable_x64(True):
        (data,) = panel.panels(histories, growing=True)
        value, slopes = jax.jit(jax.value_and_grad(panel.log_likelihood))(to_last_axis(arms), data)
    parts = zip(slopes, to_last_axis(other), to_last_axis(arms), strict=True)
    slope = sum(np.sum(np.asarray(each) * (second - first)) for each, second, first in parts)
    assert float(value) == pytest.approx(one_by_one(0), abs=1e-9)
    assert slope == pytest.approx((one_by_one(1e-5) - one_by_one(0)) / 1e-5, rel=1e-2, abs=1e-3)


def test_one_long_history_gets_a_panel_of_its_own():
    rng, model = np.random.default_rng(0), Model(emission="normal", location=0, scale=1)
    histories = [History.of(range(size), rng.normal(size=size)) for size in [3000, *[10] * 30]]
    arms, found = model.prior.sample(rng, 31), panel.panels(histories)
    assert sorted(each.moves.shape for each in found) == [(10, 30), (3000, 1)]
    with jax.enable_x64(True):
        total = sum(float(jax.jit(panel.log_likelihood)(to_last_axis(arms), each)) for each in found)
    assert total == pytest.approx(
        sum(tseetc.log_likelihood(arms.pick(n), each) for n, each in enumerate(histories))
    )


@pytest.mark.parametrize("shared", [False, True])
def test_batches_filter_as_single_histories_do(shared):
    rng = np.random.default_rng(0)
    rows = [
        [(int(rng.integers(1, 9)), int(rng.integers(3)), arm % 2 or rng.random() < 0.5) for _ in range(arm)]
        for arm in range(40)
    ]
    histories = [history_of(each, late) for each, late in zip(rows, [False, False, True] * 14, strict=False)]
    draws = CALLS.prior.sample(rng, 40 * 8).map(lambda part: part.reshape(40, 8, *part.shape[1:]))
    arms = draws.map(lambda part: np.moveaxis(part[: 1 if shared else None], 1, -1))
    found, beliefs = filter_histories(arms, histories, 400)
    for arm, history in enumerate(histories):
        own = draws.pick(0 if shared else arm)
        np.testing.assert_allclose(found[arm], tseetc.log_likelihood(own, history), atol=1e-10)
        np.testing.assert_allclose(beliefs[arm].T, belief_at(own, history, 400), atol=1e-10)


@pytest.mark.parametrize("backend", ["exact", "smc", pytest.param("gibbs", marks=pytest.mark.slow)])
def test_arms_that_start_at_their_first_row_lose_nothing_by_entering_late(backend):
    model, rows = (
        Model(rewards=[0, 1], initial=[0.95, 0.05]),
        {"arm": list("aaaabbbb"), "reward": [0, 0, 1, 1] * 2},
    )
    late = tseetc.read_log({"time": [0, 1, 2, 3, 6, 7, 8, 9], **rows}, start="first")
    together = tseetc.read_log({"time": [0, 1, 2, 3] * 2, **rows})
    first, second = (tseetc.fit(log, model, backend, pool=True).arms["b"] for log in (late, together))
    np.testing.assert_allclose(first.forecast, second.forecast)
    assert first.log_evidence == second.log_evidence
