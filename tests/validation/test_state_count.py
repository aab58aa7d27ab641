import numpy as np
import pytest
from enumeration import enumerate_likelihood, enumerate_posterior
from scipy import special
from wrong_backends import Right

from tseetc import Arm, History, InputError, Model, example_log, fit
from tseetc.inference.fit import fit_histories
from tseetc.io.log import Log
from tseetc.validation.datasets import observe
from tseetc.validation.state_count import compare_states, one_step_scores

TIMES, OUTCOMES = [0, 1, 2, 4, 5, 6, 8, 9], [1, 1, 0, 0, 0, 1, 1, 1]


def test_the_evidence_matches_enumeration_and_a_closed_form():
    model = Model(rewards=[0, 1], epsilon=0)
    scores = compare_states(Log.from_arrays(TIMES, OUTCOMES), model, states=(2, 1)).scores.set_index("states")
    assert scores["log evidence"][1] == pytest.approx(special.betaln(6, 4))
    assert scores["log evidence"][2] == pytest.approx(
        enumerate_posterior(model, History.of(TIMES, OUTCOMES)).log_evidence
    )
    # The first six pulls leave Beta(4, 4), of sd 1/6, which gives each of the last two a chance of 1/2.
    assert scores["held out"][1] == pytest.approx(2 * np.log(0.5), abs=4 * 2 * (1 / 6) / 0.5 / np.sqrt(128))


def test_held_out_scores_are_one_step_forecasts():
    arm = Arm(np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([0.5, 0.5]))

    class Knows(Right):
        def sample(self, rng, posterior, draws):
            return arm.map(lambda part: np.broadcast_to(part, (draws, *part.shape)))

    history = History.of(TIMES, OUTCOMES)
    trained = fit_histories({"a": history.head(3)}, Model(rewards=[0, 1]), Knows()).arms["a"]
    expected = np.diff(np.log([enumerate_likelihood(arm, history.head(size)) for size in range(3, 9)]))
    assert one_step_scores(trained, history) == pytest.approx(expected)


@pytest.mark.parametrize(("stay", "states"), [(0.9, 2), (0.5, 1)])
def test_memory_calls_for_two_states_and_its_absence_for_one(stay, states):
    arm = Arm(np.array([[stay, 1 - stay], [1 - stay, stay]]), np.eye(2), np.array([0.5, 0.5]))
    history = observe(np.random.default_rng(0), arm, [np.arange(140)])
    comparison = compare_states(Log.from_arrays(*history[:2]), states=(1, 2), backend="exact", held_out=0.5)
    assert comparison.by_forecast == states
    assert (np.diff(comparison.scores["log evidence"])[0] > 3) == (states == 2)


def test_pooled_arms_may_have_no_early_or_no_late_pulls():
    log = Log.from_arrays(TIMES, OUTCOMES, arms=list("aaaaaabb"))
    comparison = compare_states(log, states=(1, 2), backend=Right(), pool=True)
    assert comparison.held_out == 2
    assert comparison.by_evidence is None
    assert "Only the exact and smc backends" in repr(comparison)


def test_no_choice_rests_on_a_failed_fit():
    comparison = compare_states(
        Log.from_arrays(TIMES, OUTCOMES), states=(1, 2), backend="smc:particles=8,populations=2"
    )
    assert (comparison.by_evidence, comparison.by_forecast) == (None, None)
    assert "did not converge" in comparison.verdict


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"states": (2, 2)}, "two or more"),
        ({"held_out": 1}, "between 0 and 1"),
        ({"held_out": 0.01}, "too short"),
    ],
)
def test_bad_arguments_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        compare_states(Log.from_arrays(TIMES, OUTCOMES), **options)


def test_a_concentration_for_each_reward_serves_every_number_of_states():
    compared = compare_states(example_log(12), Model(emission_concentration=[2, 1]), states=(1, 2))
    alone = fit(example_log(12), Model(1, [0, 1], emission_concentration=[[2, 1]]))
    assert compared.scores["log evidence"][0] == pytest.approx(alone.arms["example"].log_evidence)


def test_the_features_reach_the_fits():
    log = Log.from_arrays([*TIMES, *TIMES], OUTCOMES * 2, ["a"] * 8 + ["b"] * 8)
    with pytest.raises(InputError, match="no row for b"):
        compare_states(log, features={"arm": ["a", "c"], "age": [30, 40]})
