import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray

import tseetc
from tseetc import Arm, History, Log, Model
from tseetc.inference import hamiltonian
from tseetc.inference.base import Draws
from tseetc.inference.diagnostics import diagnose
from tseetc.inference.fit import fit_histories
from tseetc.model import filtering
from tseetc.model.predictive import draw_outcomes
from tseetc.workers import run_locally

BINARY = Model(rewards=[0, 1])
STICKY = Arm(np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.9, 0.1], [0.15, 0.85]]), np.array([0.5, 0.5]))


def simulated(size, arms=1):
    history = History.of(range(size), np.zeros(size))
    copies = STICKY.map(lambda part: np.broadcast_to(part, (arms, *part.shape)))
    return [
        history._replace(outcomes=row) for row in draw_outcomes(np.random.default_rng(0), copies, history)
    ]


def jittered(chains, length):
    """Independent draws close to one arm."""
    rng = np.random.default_rng(0)
    noisy = [matrix + rng.normal(0, 0.01, (chains, length, 2, 1)) * [1, -1] for matrix in STICKY[:2]]
    return Arm(*noisy, np.full((chains, length, 2), 0.5))


class Fixed(tseetc.Backend):
    def __init__(self, answer):
        self.answer = answer

    def init(self, model):
        return None

    def update(self, rng, posterior, history):
        return None

    def sample(self, rng, posterior, draws):
        return self.answer.arms.pick((0, slice(draws)))

    def draws(self, rng, posterior):
        return self.answer


def test_swapped_chains_are_ordered_but_kept():
    swapped = jittered(4, 500).relabel(np.broadcast_to(np.array([[[0, 1]], [[1, 0]]] * 2), (4, 500, 2)))
    fit = fit_histories({"a": History.of()}, BINARY, Fixed(Draws(swapped, "chains")))
    assert fit.converged
    assert fit.summary().loc[("a", "emission[0, 0]"), "mean"] == pytest.approx(0.9, abs=0.002)
    assert fit.arms["a"].raw.arms.emission[1, :, 0, 0].mean() == pytest.approx(0.15, abs=0.002)
    assert fit.to_arviz(ordered=False).posterior.emission[1, :, 0, 0, 0].mean() == pytest.approx(
        0.15, abs=0.002
    )
    apart = swapped._replace(
        emission=swapped.emission + 0.05 * np.arange(4)[:, None, None, None] * [-1, 1] / 3
    )
    assert "R-hat" in diagnose(BINARY, Draws(apart, "chains")).problems[0]


@pytest.mark.parametrize(
    "draws",
    [
        Draws(jittered(4, 5), "chains"),
        Draws(jittered(1, 4000), "chains"),
        Draws(jittered(1, 4000), "populations"),
        Draws(jittered(4, 1000).map(lambda part: part * np.nan), "chains"),
        Draws(jittered(1, 1).map(lambda part: np.broadcast_to(part, (4, 1000, *part.shape[2:]))), "chains"),
        Draws(jittered(16, 1).map(lambda part: np.repeat(part, 500, axis=1)), "populations"),
        Draws(jittered(4, 1000), "chains", statistics={"diverging": np.eye(4, 1000, dtype=bool)}),
        Draws(jittered(16, 500), "populations", 0.0, np.nan),
    ],
    ids=["5 draws", "1 chain", "1 population", "NaN", "stuck", "collapsed", "divergent", "NaN evidence"],
)
def test_never_reported_as_converged(draws):
    assert diagnose(BINARY, draws).problems


def test_equal_rewards_say_little_about_transitions():
    arm = tseetc.fit(Log.from_arrays(range(200), [1] * 200), BINARY).arms
    (arm,) = arm.values()
    assert np.isfinite(arm.mean.transition).all() and arm.forecast[1] > 0.95
    assert "The data says little about the transitions." in arm.notes


def test_informative_data_has_no_notes_and_plain_figures():
    arm = fit_histories({"a": simulated(2000)[0]}, BINARY).arms["a"]
    assert arm.notes == []
    np.testing.assert_allclose(
        arm.states.pays.value, [0.1, 0.85], atol=4 * arm.draws.emission.std((0, 1)).max()
    )
    np.testing.assert_allclose(arm.states.lasts.value, 1 / (1 - np.diag(arm.mean.transition)), rtol=0.05)


def test_even_times_are_noted():
    arm = fit_histories({"a": History.of([0, 2, 6], [1, 1, 0])}, BINARY).arms["a"]
    assert any("cannot tell sticky from flipping" in note for note in arm.notes)


def test_pseudo_counts_are_expected_visits():
    history = History.of([0, 1, 2, 5, 6, 9], [1, 1, 0, 0, 1, 1])
    arm = fit_histories({"a": history}, BINARY, Fixed(Draws(jittered(4, 100)))).arms["a"]
    np.testing.assert_allclose(
        arm.pseudo_counts, tseetc.smooth_states(arm.draws, history).sum(2).mean((0, 1))
    )


def test_many_short_histories_need_pooling():
    histories = {str(index): history for index, history in enumerate(simulated(6, arms=500))}
    assert all(arm.mostly_prior for arm in fit_histories(histories, BINARY).arms.values())
    pooled = fit_histories(histories, BINARY, pool=True)
    arm = pooled.arms["0"]
    assert arm.converged and not arm.mostly_prior
    for matrix, truth in zip(arm.draws[:2], STICKY[:2], strict=True):
        assert np.all(np.abs(matrix.mean((0, 1)) - truth) < 4 * matrix.std((0, 1)))
    ends = {tuple(history.outcomes): name for name, history in histories.items()}
    assert pooled.arms[ends[(1,) * 6]].forecast[1] > pooled.arms[ends[(0,) * 6]].forecast[1] + 0.3


def test_an_arm_does_not_depend_on_the_others_or_on_luck():
    first, second = simulated(300, arms=2)
    alone = fit_histories({"a": first}, BINARY, "smc:particles=64", seed=3).arms["a"]
    beside = fit_histories({"b": second, "a": first}, BINARY, "smc:particles=64", seed=3).arms["a"]
    np.testing.assert_array_equal(alone.draws.emission, beside.draws.emission)


def test_many_arms_fitted_in_other_processes_get_the_same_draws(monkeypatch):
    arms = {str(name): history for name, history in enumerate(simulated(30, arms=33))}
    monkeypatch.setattr(
        "tseetc.inference.fitting.run_locally", lambda tasks, keep, *_: run_locally(tasks, keep, 2)
    )
    spread = fit_histories(arms, BINARY, "smc:particles=32")
    alone = fit_histories({"20": arms["20"]}, BINARY, "smc:particles=32")
    assert list(spread.arms) == list(arms)
    np.testing.assert_array_equal(spread.arms["20"].draws.emission, alone.arms["20"].draws.emission)


def test_forecast_is_for_the_step_after_the_whole_log():
    log = Log.from_arrays([0, 1, 2, 3, 9], [0, 0, 1, 1, 0], arms=["a"] * 4 + ["b"])
    arm = tseetc.fit(log, backend="exact").arms["a"]
    with_one = tseetc.fit(Log.from_arrays([0, 1, 2, 3, 10], [0, 0, 1, 1, 1]), backend="exact").arms
    assert arm.forecast[1] == pytest.approx(
        np.exp(next(iter(with_one.values())).log_evidence - arm.log_evidence)
    )


def test_netcdf_holds_draws_statistics_and_the_log(tmp_path):
    import arviz_stats

    log = Log.from_arrays([0, 1, 1, 3], [20, -10, 20, 20], arms=["007", "007", "NA", "NA"])
    fit = tseetc.fit(log, backend="nuts")
    fit.save(tmp_path / "fit.nc")
    with xarray.open_datatree(tmp_path / "fit.nc") as tree:
        assert tree.posterior.emission.dims == ("chain", "draw", "arm", "state", "reward")
        assert tree.posterior.reward.values.tolist() == [-10, 20]
        assert tree.sample_stats.diverging.shape == (4, 1000, 2)
        assert tree.observed_data.arm.values.tolist() == ["007", "007", "NA", "NA"]
        assert tree.observed_data.time.values.tolist() == [0, 1, 1, 3]
        assert tree.observed_data.reward.values.tolist() == [20, -10, 20, 20]
        assert "log_likelihood" not in tree.children
        assert len(arviz_stats.summary(tree)) == len(fit.summary()) == 16


def test_arms_fitted_by_different_backends_share_a_tree():
    fit = fit_histories({"short": History.of([0], [1]), "long": simulated(600)[0]}, BINARY)
    tree = fit.to_arviz()
    assert tree.diagnostics.backend.values.tolist() == ["exact", "smc"]
    assert tree.posterior.transition.shape == (4, 1000, 2, 2, 2)


@pytest.mark.slow
def test_refits_compile_rarely_and_keep_nothing():
    (history,) = simulated(5000)
    kernels = hamiltonian._advance, filtering._filter_through
    before = [kernel._cache_size() for kernel in kernels]
    backend = tseetc.NUTS(chains=1, draws_per_chain=1, retries=0)
    results = []
    for size in range(100, 5001, 100):
        results.append(weakref.ref(fit_histories({"a": history.head(size)}, BINARY, backend)))
    gc.collect()
    assert all(kernel._cache_size() - count <= 4 for kernel, count in zip(kernels, before, strict=True))
    assert not any(result() for result in results)


def test_float32_stays_the_default_outside():
    before = jnp.ones(1)
    fit = tseetc.fit(Log.from_arrays([0, 1], [0, 1]), backend="nuts")
    assert before.dtype == jnp.ones(1).dtype == np.float32 and not jax.config.jax_enable_x64
    assert next(iter(fit.arms.values())).raw.statistics["energy"].dtype == np.float64


def test_a_path_is_not_a_log():
    with pytest.raises(tseetc.InputError, match="read_log"):
        tseetc.fit("probes.csv")
