from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from cohorts import clinic, cohort
from monte_carlo import is_close
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS

import tseetc
from tseetc import Arm, InputError, Model, Session, populations
from tseetc.inference.diagnostics import standard_error
from tseetc.inference.hierarchy import Hierarchy
from tseetc.inference.joint_potential import JointPotential
from tseetc.model.panel import panels

LOG, FEATURES = cohort(30, 30)


@pytest.fixture(scope="module")
def fitted():
    return tseetc.fit(LOG, features=FEATURES)


def plain_nuts(program, features):
    """The whole program under NumPyro's own sampler, with a filter written out here."""
    outcomes = LOG.rewards.astype(int).reshape(30, 30).T

    def observed():
        arms = program(30, features)
        emission = jnp.broadcast_to(arms.emission, (30, 2, 2))

        def step(belief, seen):
            weighted = belief * emission[np.arange(30), :, seen]
            total = weighted.sum(1, keepdims=True)
            return jnp.einsum("as,ast->at", weighted / total, arms.transition), jnp.log(total).sum()

        numpyro.factor("log", jax.lax.scan(step, jnp.full((30, 2), 0.5), outcomes)[1].sum())
        numpyro.deterministic("first", arms.transition[0, 1, 0])

    with jax.enable_x64(True):
        chains = MCMC(
            NUTS(observed),
            num_warmup=400,
            num_samples=1000,
            num_chains=4,
            chain_method="vectorized",
            progress_bar=False,
        )
        chains.run(jax.random.key(0))
        return jax.tree.map(np.asarray, chains.get_samples(group_by_chain=True))


@pytest.mark.slow
@pytest.mark.parametrize("own", [True, False])
def test_it_agrees_with_plain_numpyro_on_the_same_program(own, request):
    features = np.column_stack([FEATURES["risk"], FEATURES["noise"]])
    if own:
        fit, theirs = (
            tseetc.fit(LOG, Model.from_population(clinic), features=FEATURES),
            plain_nuts(clinic, features),
        )
    else:
        fit = request.getfixturevalue("fitted")
        theirs = plain_nuts(populations.categorical, (features - features.mean(0)) / features.std(0))
    assert fit.converged
    for name, ours in {**fit.population.sites, "first": fit.arms["p0"].draws.transition[..., 1, 0]}.items():
        for power in 1, 2:
            wanted = theirs[name] ** power
            assert is_close(ours**power, "chains", wanted.mean((0, 1)), standard_error(wanted, "chains")), (
                name
            )


@pytest.mark.slow
def test_the_fit_leads_with_the_population_everywhere(fitted, tmp_path):
    assert fitted.summary().index[0] == ("population", "level_mean[0]")
    tree = fitted.to_arviz(include=["posterior_predictive", "hidden_states"])
    assert tree.posterior.leave_effect.shape[:2] == tree.posterior.transition.shape[:2]
    fitted.save(tmp_path / "fit.nc")
    tseetc.write_report(fitted, tmp_path / "report.html", LOG)
    assert all(np.all(np.diff(arm.draws.emission[..., 1]) > 0) for arm in fitted.arms.values())


@pytest.mark.slow
def test_it_recovers_an_effect_and_finds_none_where_there_is_none():
    log, features = cohort(300, 40)
    population = tseetc.fit(log, features=features).population
    relapse = population.sites["leave_effect"][..., 1, 0]
    truth = np.array([np.std(features["risk"]), 0])
    assert population.converged and np.all(abs(relapse.mean((0, 1)) - truth) < 3.5 * relapse.std((0, 1)))
    assert np.all(relapse.std((0, 1)) < 0.15)
    assert population.effects["risk"]["long-run reward"].upper < -0.05


@pytest.mark.slow
def test_it_is_calibrated():
    check = tseetc.calibrate("auto", pool="partial", datasets=100)
    assert check.passed, check.verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("emission", "states"),
    [("categorical", 3), ("categorical", 1), ("normal", 3), ("lognormal", 1), ("poisson", 2), ("state", 3)],
)
def test_each_family_draws_sound_arms_whose_states_ascend(emission, states):
    rewards = {"categorical": [0, 1, 5], "state": range(states)}.get(emission)
    scale = {} if rewards else {"location": 1.0, "scale": 0.5}
    model = Model(states, rewards, emission=emission, action_dependent=True, **scale)
    arms = Hierarchy.of(model, 4, np.eye(4)[:, :2]).sample(np.random.default_rng(0), 8)
    assert arms.after_pull.shape == (4, 8, states, states)
    np.testing.assert_allclose(arms.after_pull.sum(-1), 1)
    if emission != "lognormal":  # whose medians do
        assert np.all(np.diff(arms.mean_rewards(model.rewards)) >= 0)


@pytest.mark.slow
def test_a_continuous_population_is_fitted_and_forecasts_its_arms():
    rng = np.random.default_rng(0)
    levels = 100 + 10 * np.arange(8.0)
    rewards = levels[:, None] + rng.normal(size=(8, 12))
    log = tseetc.Log.from_arrays(np.tile(range(12), 8), rewards.ravel(), np.repeat(range(8), 12))
    fit = tseetc.fit(
        log, Model(1, emission="normal"), "nuts:warmup=150,draws_per_chain=100,retries=0", pool="partial"
    )
    np.testing.assert_allclose(list(fit.expected_rewards().values()), rewards.mean(1), atol=0.3)
    assert not fit.converged and "Not converged" in fit.arms["0"].notes[0]


@pytest.mark.slow
def test_a_new_arm_starts_from_the_population_and_its_features():
    session = Session(Model.from_population(clinic, [0, 1]), log=LOG, features=FEATURES)
    session.add_arm("frail", {"risk": 3, "noise": 0})
    session.add_arm("robust", {"risk": -3, "noise": 0})
    session.remove_arm("p3")
    scores = session.explain()
    assert scores["frail"].expected < 0.45 < 0.7 < scores["robust"].expected
    assert session.unconverged == 0


@pytest.mark.parametrize("backend", ["exact", "smc", "gibbs", "slides", "importance"])
def test_a_backend_that_cannot_share_refuses_by_name(backend):
    with pytest.raises(InputError, match=f"backend {backend} .* cannot pool them partly"):
        tseetc.fit(LOG, backend=backend, pool="partial")
    with pytest.raises(InputError, match="cannot pool them partly"):
        Session(log=LOG, agent=f"bayes-ucb:backend={backend}", pool="partial")


def centred(arms, features):
    with numpyro.plate("arms", arms):
        offset = numpyro.sample("offset", dist.Normal())
    return Arm(np.full((2, 2), 0.5), dist.Normal((offset - offset.mean())[:, None] + np.arange(2), 1))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"pool": True, "features": FEATURES}, "takes no features"),
        ({"pool": "some"}, "true, false or partial"),
        ({"pool": "partial", "model": Model(transition_concentration=3)}, "takes no concentration"),
        ({"features": {"arm": ["p0", "p1"], "age": [3, 4]}}, "no row for p2, p3"),
    ],
)
def test_settings_that_do_not_go_together_are_named(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        tseetc.fit(LOG, **settings)


def test_a_program_that_ties_the_arms_together_is_refused():
    with pytest.raises(InputError, match="depend on the others"):
        tseetc.fit(LOG, Model.from_population(centred))


def test_counting_the_moves_of_seen_states_changes_no_density():
    model = Model(rewards=[5, 0, 2], emission="state", action_dependent=True)
    rng = np.random.default_rng(0)
    histories = [
        tseetc.History.of(np.arange(9) * gap + 2, rng.integers(3, size=9), rng.random(9) < 0.5)
        for gap in (1, 2, 1)
    ]
    for each in model, model.negated():
        counting = JointPotential.of(Hierarchy.of(each, 3), histories, growing=False)
        filtering = replace(counting, panels=panels(histories), counts=None)
        position = rng.normal(size=counting.shared.dimension + 3 * counting.own.dimension) / 2
        with jax.enable_x64(True):
            first, second = (
                float(jax.jit(JointPotential.__call__)(one, position)) for one in (counting, filtering)
            )
        assert np.asarray(counting.counts).sum() == 16 and first == pytest.approx(second, abs=1e-9)


@pytest.mark.slow
def test_arms_that_enter_late_or_never_are_forecast_from_the_population():
    rows = {
        "time": LOG.times + 3 * np.arange(30).repeat(30),
        "arm": np.repeat(LOG.arms, 30),
        "reward": LOG.rewards,
    }
    log = tseetc.read_log(rows, arms=[*LOG.arms, "new"], start="first")
    advice = tseetc.recommend(log, Model(initial=[0.98, 0.02]), pool="partial", minimize=True, seed=1)
    assert advice.arms["new"].observations == 0 and advice.pool == "partial"
    assert advice.arms["new"].expected_reward < min(
        advice.arms[name].expected_reward for name in LOG.arms[:20]
    )


def test_a_new_arm_follows_a_concentration_that_only_its_features_set():
    def lopsided(arms, features):
        with numpyro.plate("arms", arms):
            row = numpyro.sample("row", dist.Dirichlet(jnp.exp(features * jnp.array([1.0, 0.0]))))
        return Arm(jnp.ones((1, 1)), row[:, None])

    hierarchy = Hierarchy.of(Model.from_population(lopsided, [0, 1]), 2, np.array([[-1.0], [1.0]]))
    first = hierarchy.sample(np.random.default_rng(0), 512).emission[..., 0, 0]
    for drawn, feature in zip(first, (-1, 1), strict=True):
        assert is_close(drawn[None], "independent", 1 / (1 + np.exp(-feature)))
