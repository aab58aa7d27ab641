"""One conformance test for every backend, and each sampler against answers computed another way."""

import numpy as np
import pytest
from enumeration import enumerate_posterior
from hypothesis import given
from hypothesis import strategies as st
from monte_carlo import is_close
from reference import BY_NAME, CASES
from scipy import stats

import tseetc
from tseetc import History, InputError, Model
from tseetc.inference import moves, target
from tseetc.inference.diagnostics import Diagnostics, free_parameters, standard_error
from tseetc.inference.fit import fit_histories
from tseetc.inference.names import BACKENDS, as_backend
from tseetc.inference.nuts import Effort
from tseetc.inference.unseen import Narrowing
from tseetc.model import families
from tseetc.model.filtering import draws_first
from tseetc.model.predictive import draw_outcomes

SAMPLERS = ["smc", "gibbs", "nuts"]
BINARY = Model(rewards=[0, 1])
TWO_MODES = BY_NAME["even times only: two modes"]


def fit_one(history, model, backend, seed=0):
    return fit_histories({"arm": history}, model, backend, seed).arms["arm"]


def matches_reference(arm, case):
    trace = np.trace(arm.draws.transition, axis1=-2, axis2=-1)
    return is_close(arm.forecasts, arm.raw.kind, case.forecast) and (
        case.mean_trace is None or is_close(trace, arm.raw.kind, case.mean_trace)
    )


def matches_exact(arm, history):
    exact = fit_histories({"arm": history}, arm.model, "exact", 1).arms["arm"]
    arm = arm.numbered_like(exact)
    ours, theirs = (
        np.stack(list(free_parameters(each.model, each.draws).values()), -1) for each in (arm, exact)
    )
    return all(
        is_close(
            ours**power,
            arm.raw.kind,
            (theirs**power).mean((0, 1)),
            standard_error(theirs**power, "independent"),
        )
        for power in (1, 2)
    )


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in ("gibbs", "nuts"))) for name in BACKENDS]
)
def test_interface(name):
    backend, rng = as_backend(name), np.random.default_rng(0)
    history = History.of([0, 1, 2, 4, 5, 6], [1, 1, 0, 0, 1, 1])
    posteriors = [backend.init(BINARY)]
    for size in (3, 6):
        posteriors.append(backend.update(rng, posteriors[-1], history.head(size)))
    for posterior in posteriors:
        arms, again = (backend.sample(np.random.default_rng(1), posterior, 7) for _ in range(2))
        assert arms.transition.shape == arms.emission.shape == (7, 2, 2)
        assert arms.transition.dtype == np.float64 and arms.transition.min() >= BINARY.epsilon
        np.testing.assert_allclose(arms.emission.sum(-1), 1)
        np.testing.assert_array_equal(arms.transition, again.transition)


def reference_cases():
    for backend in ["auto", *SAMPLERS]:
        for case in CASES:
            is_slow = backend in ("gibbs", "nuts") and case.name != "gaps"
            yield pytest.param(backend, case, id=f"{backend}-{case.name}", marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize(("backend", "case"), list(reference_cases()))
def test_reference_posteriors(backend, case):
    arm = fit_one(case.history, case.model, backend)
    assert arm.converged, arm.notes
    assert matches_reference(arm, case)
    if backend in ("auto", "smc"):
        assert arm.log_evidence == pytest.approx(case.log_evidence, abs=0.1)


def test_nuts_passes_the_cross_check_against_the_exact_mixture():
    check = tseetc.cross_check(tseetc.example_log(), backends=["exact", "nuts"])
    assert check.passed, check.verdict


def test_the_printed_rule_misses_the_reference():
    case = BY_NAME["sticky, 200 steps"]
    assert not matches_reference(fit_one(case.history, case.model, "slides"), case)


def test_a_chain_without_jumps_misses_a_mode(monkeypatch):
    monkeypatch.setattr(moves, "jumps_for", lambda *_: [])
    arm = fit_one(TWO_MODES.history, TWO_MODES.model, "nuts:retries=0")
    assert not (arm.converged and matches_reference(arm, TWO_MODES))


@pytest.mark.slow
def test_nuts_calls_no_wrong_answer_converged_on_two_modes():
    fits = [fit_one(TWO_MODES.history, TWO_MODES.model, "nuts:retries=0", seed) for seed in range(50)]
    assert any(arm.converged for arm in fits)
    assert all(matches_reference(arm, TWO_MODES) for arm in fits if arm.converged)


@pytest.mark.parametrize(
    "backend", ["gibbs:draws_per_chain=200", pytest.param("nuts", marks=pytest.mark.slow)]
)
def test_chains_own_up_to_modes_that_they_cannot_reach(backend):
    arm = fit_one(History.of(range(0, 12, 3), [0, 1, 1, 0]), Model(3, [0, 1]), backend)
    assert not arm.converged
    assert "multiple of 3" in arm.notes[0]


UNEVEN = Model(
    rewards=[0, 1],
    initial=[0.8, 0.2],
    transition_concentration=[[3, 1], [1, 1.5]],
    emission_concentration=[[2, 1], [1, 1]],
    transition_epsilon=[0.02, 0.1],
)
RUNS = History.of(range(40), np.arange(40) // 8 % 2)
HARD_CASES = {
    "a prior that tells states apart": (UNEVEN, RUNS),
    "the same, at even times": (UNEVEN, History.of(range(0, 30, 2), np.arange(15) // 4 % 2)),
    "a large shift": (Model(rewards=[0, 1], epsilon=0.3), RUNS),
    "pooled arms": (BINARY, History.pool([RUNS.head(12), History.of([3, 4, 6], [1, 1, 1]), RUNS.head(10)])),
    "two transitions": (
        Model(rewards=[0, 1], action_dependent=True),
        History.of([0, 1, 3, 4, 7, 8], [1, 0, 1, 0, 1, 0]),
    ),
    "three states told apart": (
        Model(3, [0, 1], initial=[0.6, 0.3, 0.1], emission_concentration=[[3, 1], [1, 1], [1, 2]]),
        RUNS.head(11),
    ),
}


@pytest.mark.parametrize(
    "backend", ["smc", *(pytest.param(name, marks=pytest.mark.slow) for name in SAMPLERS[1:])]
)
@pytest.mark.parametrize("name", HARD_CASES)
def test_samplers_match_the_exact_mixture(name, backend):
    model, history = HARD_CASES[name]
    arm = fit_one(history, model, backend)
    assert arm.converged, arm.notes
    assert matches_exact(arm, history)
    if backend == "smc":
        assert arm.log_evidence == pytest.approx(fit_one(history, model, "exact").log_evidence, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["exact", "smc", "gibbs:retries=0", "nuts:retries=0"])
def test_tiny_concentrations_are_sampled_rightly(backend):
    model = Model(rewards=[0, 1], epsilon=0, transition_concentration=0.01, emission_concentration=0.01)
    arm = fit_one(History.of(), model, backend)
    np.testing.assert_allclose(arm.draws.transition.sum(-1), 1)
    extreme = (arm.draws.transition.max(-1) > 0.99).mean(-1)
    assert is_close(extreme, arm.raw.kind, 2 * stats.beta.cdf(0.01, 0.01, 0.01))


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_state_is_the_baseline_without_memory(backend):
    arm = fit_one(History.of([0, 1, 5, 6], [1, 1, 0, 1]), Model(1, [0, 1], epsilon=0), backend)
    assert arm.converged, arm.notes
    assert is_close(arm.forecasts, arm.raw.kind, [2 / 6, 4 / 6])


@pytest.mark.parametrize("backend", BACKENDS)
def test_nothing_to_learn(backend):
    arm = fit_one(History.of([0, 1], [0, 0]), Model(1, [5]), backend)
    assert arm.converged and arm.forecast == pytest.approx([1])


def test_smc_takes_new_late_and_withdrawn_data():
    backend, rng = tseetc.SMC(), np.random.default_rng(0)
    without = History(*(np.delete(part, range(8, 16)) for part in RUNS[:2]))
    posterior = backend.init(BINARY)
    for history in (without.head(5), without, RUNS, RUNS.head(30)):
        posterior = backend.update(rng, posterior, history)
        logs = posterior.log_evidence[:, None]
        exact = fit_one(history, BINARY, "exact").log_evidence
        assert is_close(np.exp(logs - exact), "populations", 1)


def test_auto_says_what_it_used():
    assert fit_one(RUNS.head(10), BINARY, "auto").backend == "exact"
    assert fit_one(History.of([0, 10**9], [1, 1]), BINARY, "auto").backend == "smc"


def test_auto_recovers_a_long_history_with_few_particles():
    truth = tseetc.Arm(
        np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.8, 0.2], [0.1, 0.9]]), np.full(2, 0.5)
    )
    history = History.of(range(60_000), np.zeros(60_000))
    history = history._replace(outcomes=draw_outcomes(np.random.default_rng(0), truth.pick(None), history)[0])
    arm = fit_one(history, BINARY, "auto")
    assert arm.converged and arm.draws.initial.shape[:2] == (16, 128)
    assert np.all(np.abs(arm.mean.transition - truth.transition) < 4 * arm.draws.transition.std((0, 1)))


@pytest.mark.slow
def test_auto_recovers_an_arm_with_many_states():
    rng, states = np.random.default_rng(0), np.eye(4)
    truth = tseetc.Arm(0.05 + 0.8 * states, 0.04 + 0.8 * np.eye(4, 5), np.full(4, 0.25))
    history = History.of(range(3000), np.zeros(3000))
    history = history._replace(outcomes=draw_outcomes(rng, truth.pick(None), history)[0])
    arm = fit_one(history, Model(4, range(5)), "auto")
    assert arm.backend == "nuts" and arm.converged
    assert np.all(np.abs(arm.mean.transition - truth.transition) < 4 * arm.draws.transition.std((0, 1)))


def test_nuts_keeps_short_trajectories_with_more_parameters_than_warm_up_draws():
    history = History.of(range(200), np.random.default_rng(0).integers(20, size=200))
    nuts = "nuts:chains=2,warmup=40,draws_per_chain=20,retries=0"
    assert fit_one(history, Model(2, range(20)), nuts).raw.statistics["n_steps"].mean() < 200


def faults(count, ess=300.0):
    return Diagnostics(np.ones(1), np.full(1, ess), np.full(1, ess), ("a fault",) * count)


@pytest.mark.parametrize(
    ("count", "diverged", "effort"),
    [(1, True, (0.98, 1000, 0)), (2, True, (0.98, 2000, 0)), (1, False, (0.9, 2000, 1000))],
)
def test_a_nuts_retry_mends_only_the_faults_of_the_run_before(count, diverged, effort):
    assert Effort(0.9, 1000).after(faults(count), diverged) == pytest.approx(effort)


def test_a_nuts_retry_adds_to_the_draws_and_they_stay_right():
    case = BY_NAME["sticky, 200 steps"]
    once, retried = (
        fit_one(case.history, case.model, f"nuts:draws_per_chain=60,target_accept=0.95,retries={retries}")
        for retries in (0, 5)
    )
    assert retried.converged and not once.converged
    assert np.array_equal(retried.raw.arms.emission[:, :60], once.raw.arms.emission)
    assert matches_reference(retried, case)


@pytest.mark.parametrize(("ess", "runs"), [(150, 3), (50, 2)])
def test_nuts_gives_up_when_no_retry_can_give_enough_draws(ess, runs):
    sampling = tseetc.NUTS(2, 20, 10).runs(np.random.default_rng(0), BINARY, RUNS)
    next(sampling)
    for _ in range(runs - 1):
        sampling.send(faults(1, ess))
    with pytest.raises(StopIteration):
        sampling.send(faults(1, ess))


def test_nuts_can_retry_after_a_single_draw():
    arm = fit_one(RUNS, BINARY, "nuts:warmup=1,draws_per_chain=1")
    assert not arm.converged and np.isfinite(arm.draws.transition).all()


@pytest.mark.parametrize(
    "backend", ["smc:particles=3", "smc:speed=2", "nuts:target_accept=2", "gibs", object()]
)
def test_bad_backends_are_refused(backend):
    with pytest.raises(InputError):
        as_backend(backend)


@given(seed=st.integers(0, 2**32), sticks=st.booleans())
def test_flipping_twice_changes_nothing_and_keeps_the_square(seed, sticks):
    density = target.Target(Model(rewards=[0, 1], epsilon=0), sticks=sticks)
    start = density.evaluate(
        np.random.default_rng(seed).uniform(0.05, 0.95, (4, 32)), target.same_labels(2, 32)
    )
    there = moves.flip_stickiness(np.random.default_rng(seed), density, start)
    back = moves.flip_stickiness(np.random.default_rng(seed), density, density.evaluate(*there[:2]))
    np.testing.assert_allclose(back.position, start.position)
    np.testing.assert_allclose(back.log_correction, -there.log_correction, atol=1e-8)
    before, after = (draws_first(density.arms(*each[:2]), 32).transition for each in (start, there))
    np.testing.assert_allclose(after @ after, before @ before)
    assert not np.allclose(after, before)


@pytest.mark.parametrize("backend", ["smc", pytest.param("nuts", marks=pytest.mark.slow)])
def test_samplers_see_repeats_rests_and_blank_pulls_as_enumeration_does(backend):
    model = Model(rewards=[0, 1], action_dependent=True)
    history = History.of(
        [0, 0, 0, 1, 2, 4, 4, 5], [1, 1, 1, np.nan, 0, 0, 0, 1], [1, 1, 1, 1, 0, 1, 1, 0], repeats=True
    )
    listed, arm = enumerate_posterior(model, history), fit_one(history, model, backend)
    assert arm.converged and is_close(arm.forecasts, arm.raw.kind, listed.forecast)
    for name, moves_ in arm.draws.moves.items():
        assert is_close(np.trace(moves_, axis1=2, axis2=3), arm.raw.kind, np.trace(listed.means[name]))
    assert backend == "nuts" or arm.log_evidence == pytest.approx(listed.log_evidence, abs=0.05)


@pytest.mark.parametrize("backend", ["exact", "gibbs", "slides"])
def test_backends_that_count_paths_refuse_what_they_cannot_count(backend):
    with pytest.raises(InputError, match=f"{backend} takes one pull a step.*smc"):
        fit_one(History.of([0, 0], [1, 0], repeats=True), BINARY, backend)
    for model in (
        Model(emission="normal", location=0, scale=1),
        Model.from_numpyro(families.categorical, [0, 1]),
    ):
        with pytest.raises(InputError, match=r"only the default model.*smc or nuts"):
            fit_one(RUNS, model, backend)


@pytest.mark.parametrize("epsilon", [1e-9, 0.05])
def test_rewards_that_were_never_seen_are_fitted_as_one_without_changing_the_posterior(epsilon):
    model, history = Model(rewards=range(7), epsilon=epsilon), History.of([0, 1, 2, 4, 5], [5, 5, 1, 1, 5])
    listed, arm = enumerate_posterior(model, history), fit_one(history, model, Narrowing(tseetc.Exact()))
    assert arm.log_evidence == pytest.approx(listed.log_evidence, abs=1e-9)
    assert is_close(arm.forecasts, "independent", listed.forecast)
