import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tseetc.agents.choosing import decide
from tseetc.agents.randomness import Purpose, stream_key
from tseetc.baselines.random import Random
from tseetc.compiling import in_float64


@in_float64
@jax.jit(static_argnames="pulls")
def choices(scores, available, pulls):
    key = stream_key(0, 0, Purpose.ACTING)
    return jax.vmap(lambda time: decide(Random.act, scores, (), key, time, available, pulls))(np.arange(4000))


@given(
    st.lists(st.sampled_from([-np.inf, -1.0, 0.0, 2.5, np.inf]), min_size=8, max_size=8),
    st.permutations([True] * 6 + [False] * 2),
    st.sampled_from([1, 3, 6]),
)
def test_the_best_available_arms_are_pulled(scores, available, pulls):
    scores, available = np.array(scores), np.array(available)
    for chosen in choices(scores, available, pulls)[:20]:
        assert len(set(chosen)) == pulls
        assert available[chosen].all()
        assert scores[chosen].tolist() == sorted(scores[available], reverse=True)[:pulls]


@pytest.mark.parametrize("pulls", [1, 3, 6])
@pytest.mark.parametrize("score", [0.0, 1e12, np.inf, np.nan])
def test_ties_are_broken_fairly(pulls, score):
    counts = np.bincount(choices(np.full(8, score), np.arange(8) > 0, pulls).ravel(), minlength=8)
    share = pulls / 7
    assert counts[0] == 0
    assert np.abs(counts[1:] - 4000 * share).max() < 4 * np.sqrt(4000 * share * (1 - share))
