import numpy as np
import pytest

from tseetc.errors import InputError
from tseetc.problems.catalogue import load_fixed_problem, load_problem


def test_sizes_are_settings():
    problem = load_problem("bayes:arms=8,states=3", pulls=2)
    assert (problem.name, problem.pulls) == ("bayes:arms=8,states=3", 2)
    assert problem.draw(np.random.default_rng(0)).emission.shape == (8, 3, 3)
    assert load_problem("paper:arms=5").arm_count == 5


def test_channels_are_as_given_or_each_their_own():
    given = load_problem("channels:arms=3,up=0.1,stay=0.7,noise=0.05").stacked()
    np.testing.assert_allclose(given.transition, [[[0.9, 0.1], [0.3, 0.7]]] * 3)
    np.testing.assert_allclose(given.emission[0], [[0.95, 0.05], [0.05, 0.95]])
    few, many = (load_problem(f"channels:arms={count}").stacked().transition for count in (3, 50))
    assert len(np.unique(many, axis=0)) == 50
    np.testing.assert_array_equal(few, many[:3])


def test_an_object_passes_through():
    problem = load_problem("fatigue")
    assert problem.action_dependent
    assert load_problem(problem) is problem


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("papr", "no such problem or file.*paper, bayes, fatigue, channels"),
        (".", r"^\.: "),
        ("channels:up=1.5", "up must be a number that is at least 0 and at most 1"),
        ("channels:arms=0", "arms must be a whole number"),
        ("channels:arms=1000000000", "the limit is 100,000"),
        ("paper:states=3", "Its settings: arms"),
        ("bayes", "draws new arms for each run"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(InputError, match=message):
        load_fixed_problem(spec)
