import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import CASES

from tseetc import Exact, History, Model
from tseetc.inference.exact import plain


@pytest.mark.parametrize("case", CASES[:5], ids=lambda case: case.name)
def test_the_plain_recursion_gives_the_reference_evidence(case):
    assert plain.log_evidence(case.model, case.history) == pytest.approx(case.log_evidence, abs=1e-10)


@given(st.dictionaries(st.integers(0, 17), st.integers(0, 1), min_size=1), st.sampled_from([0, 1e-9, 0.1]))
def test_the_tuned_backend_gives_what_the_plain_recursion_does(shown, epsilon):
    model = Model(
        rewards=[0, 1], epsilon=epsilon, transition_concentration=[[2, 1], [0.5, 1]], initial=[0.3, 0.7]
    )
    history = History.of(*zip(*sorted(shown.items()), strict=True))
    tuned = Exact().update(np.random.default_rng(0), Exact().init(model), history)
    assert tuned.log_evidence == pytest.approx(plain.log_evidence(model, history), abs=1e-10)
