"""A user's NumPyro function as the model: against quadrature, and with the mistakes that people make."""

import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from monte_carlo import is_close
from numpyro import distributions as dist
from own_models import channel, channel_log, spells, wearing_out
from scipy import special, stats

import tseetc
from tseetc import Arm, InputError, Log, Model, families
from tseetc.model import settings


def quadrature(priors, arm_of, likelihood_of, log, nodes):
    """The evidence and the first two moments, by Gauss-Legendre over the priors' quantiles."""
    levels, weights = special.roots_legendre(nodes)
    grids = np.meshgrid(*(prior.ppf((levels + 1) / 2) for prior in priors.values()), indexing="ij")
    points = dict(zip(priors, (grid.ravel() for grid in grids), strict=True))
    mass = np.prod(np.meshgrid(*[weights / 2] * len(priors), indexing="ij"), 0).ravel()
    (transition, belief), shown = arm_of(**points), dict(zip(*log.observed(log.arms[0]), strict=True))
    for time in range(log.end + 1):
        belief = belief * likelihood_of(shown[time], **points) if time in shown else belief
        belief = np.einsum("sn,stn->tn", belief, transition)
    mass *= belief.sum(0)
    moments = {
        name: [mass @ values**power / mass.sum() for power in (1, 2)] for name, values in points.items()
    }
    return np.log(mass.sum()), moments


def channel_case():
    times = np.flatnonzero(np.random.default_rng(0).random(60) < 0.8)
    log = Log.from_arrays(times, channel_log(60, "a").rewards[times])
    return Model.from_numpyro(channel), log, quadrature(
        {"stay": stats.beta(8, 2), "gap": stats.lognorm(1)},
        lambda stay, gap: (np.array([[stay, 1 - stay], [1 - stay, stay]]), np.full((2, len(stay)), 0.5)),
        lambda reward, stay, gap: stats.norm.pdf(reward, [0 * gap, gap]),
        log,
        nodes=150,
    )  # fmt: skip


def wearing_case():
    log = Log.from_arrays(
        range(50), np.random.default_rng(0).random(50) < np.where(np.arange(50) < 22, 0.9, 0.3)
    )
    return Model.from_numpyro(wearing_out, rewards=[1, 0]), log, quadrature(
        {"fails": stats.beta(1, 20), "slips": stats.uniform(0, 0.4), "works": stats.beta(2, 4)},
        lambda fails, **_: (np.array([[1 - fails, fails], [0 * fails, fails**0]]), np.eye(2, 1) + 0 * fails),
        lambda reward, fails, slips, works: np.array([1 - slips, works] if reward else [slips, 1 - works]),
        log,
        nodes=50,
    )  # fmt: skip


@pytest.mark.parametrize("backend", ["smc", "nuts"])
@pytest.mark.parametrize("case", [channel_case, pytest.param(wearing_case, marks=pytest.mark.slow)])
def test_samplers_match_quadrature(case, backend):
    model, log, (evidence, moments) = case()
    arm = tseetc.fit(log, model, backend).arms["arm"]
    assert arm.converged and not any("switched" in note for note in arm.notes), arm.notes
    for name, expected in moments.items():
        assert is_close(arm.sites[name][..., None] ** [1, 2], arm.raw.kind, expected), name
        assert not is_close(arm.sites[name], arm.raw.kind, expected[0] + 0.5 * arm.sites[name].std())
    assert backend == "nuts" or arm.log_evidence == pytest.approx(evidence, abs=0.1)


@pytest.mark.slow
def test_a_left_to_right_chain_keeps_its_own_numbers():
    model, log, _ = wearing_case()
    arm = tseetc.fit(log, model).arms["arm"]
    assert arm.mean.transition[1].tolist() == [0, 1] and arm.states.pays.value[0] > arm.states.pays.value[1]


@pytest.mark.parametrize("backend", ["smc", "nuts"])
def test_editing_the_default_program_changes_what_the_samplers_return(backend, monkeypatch):
    def sticky_chain(states, **chain):
        return unedited(states, **chain | {"concentration": 1 + 30 * np.eye(states)})

    unedited, log = families.markov_chain, tseetc.example_log(8)
    monkeypatch.setattr(families, "markov_chain", sticky_chain)
    monkeypatch.setattr(families, "categorical", lambda _f=families.categorical, **given: _f(**given))
    monkeypatch.setattr(settings, "_prior_of", settings._prior_of.__wrapped__)
    edited = tseetc.fit(log, Model(), backend).arms["example"]
    trace = np.trace(edited.draws.transition, axis1=2, axis2=3)
    for concentration, agrees in [(1 + 30 * np.eye(2), True), (1, False)]:
        exact = tseetc.fit(log, Model(transition_concentration=concentration), "exact").arms["example"]
        expected = np.trace(exact.draws.transition, axis1=2, axis2=3)
        assert is_close(trace, edited.raw.kind, expected.mean(), stats.sem(expected, None)) == agrees


def test_a_copy_of_the_default_program_has_its_symmetry_and_its_evidence():
    def copied():
        with numpyro.plate("states", 3):
            transition = numpyro.sample("moves", dist.Dirichlet(jnp.ones(3)))
            return Arm(transition, numpyro.sample("shows", dist.Dirichlet(jnp.ones(3))))

    model, log = Model.from_numpyro(copied), Log.from_arrays(range(8), [0, 0, 1, 1, 2, 2, 2, 0])
    assert model.prior.state_axes == {"moves": (0, 1), "shows": (0,)} and model.prior.exchangeable
    arm, exact = (tseetc.fit(log, *each).arms["arm"] for each in [(model,), (Model(3, epsilon=0), "exact")])
    assert arm.log_evidence == pytest.approx(exact.log_evidence, abs=0.1)
    np.testing.assert_allclose(arm.sites["moves"], arm.draws.transition)


def test_sites_in_the_plate_follow_the_arm_and_others_are_noted():
    def loose():
        first, second = (numpyro.sample(name, dist.Beta(5, 1)) for name in ("first", "second"))
        with numpyro.plate("states", 2):
            mean = numpyro.sample("mean", dist.Normal(1, 3))
        return Arm(jnp.array([[first, 1 - first], [1 - second, second]]), dist.Normal(mean, 1.0))

    arm = tseetc.fit(channel_log(arms="a", gap=4), Model.from_numpyro(loose)).arms["a"]
    assert arm.converged and np.all(np.diff(arm.sites["mean"]) > 2)
    assert any("switched labels" in note and "first, second" in note for note in arm.notes)


@pytest.mark.slow
def test_a_learned_start_and_a_distribution_without_formulas_need_nothing_special():
    def shifted():
        with numpyro.plate("states", 2):
            moves = numpyro.sample("moves", dist.Dirichlet(jnp.ones(2)))
            rate = numpyro.sample("rate", dist.LogNormal(0, 2))
        delay = dist.TransformedDistribution(
            dist.Exponential(rate), dist.transforms.AffineTransform(5.0, 1.0)
        )
        return Arm(moves, delay, numpyro.sample("start", dist.Dirichlet(jnp.ones(2))))

    delays = 5 + np.random.default_rng(0).exponential(np.where(spells(600, leave=0.05), 10, 0.5))
    arm = tseetc.fit(Log.from_arrays(range(600), delays), Model.from_numpyro(shifted)).arms["arm"]
    assert arm.converged, arm.notes
    assert np.all(np.abs(arm.states.pays.value - [5.5, 15]) < 4 * arm.draws.emission.mean.std((0, 1)))


EVEN, NORMAL = np.full((2, 2), 0.5), dist.Normal(np.array([0.0, 1.0]), 1.0)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda: (EVEN, EVEN), "must be a tseetc.Arm, not tuple"),
        (lambda: Arm(np.ones(2), EVEN), r"transition has shape \(2,\)"),
        (lambda: Arm(EVEN, dist.Normal(0.0, 1.0)), r"batch shape \(\).*batch shape \(2,\)"),
        (lambda: Arm(EVEN, np.full((3, 2), 0.5)), "a row for each of the 2 states"),
        (lambda: Arm(EVEN * numpyro.sample("x", dist.Beta(1, 1)), NORMAL), "transition, row 1: the prob"),
        (lambda: Arm(EVEN + 0 * numpyro.sample("k", dist.Poisson(2.0)), NORMAL), "'k' is discrete"),
        (lambda: numpyro.factor("bonus", 1.0) or Arm(EVEN, NORMAL), "'bonus' is observed"),
        (lambda: Arm(EVEN, dist.Normal(np.zeros(2), numpyro.sample("s", dist.Normal()))), "invalid scale"),
        (lambda: Arm(EVEN, dist.Cauchy(np.zeros(2))), "no finite mean"),
        (lambda: Arm(EVEN, {}["missing"]), r"test_own_program.py, line \d+: KeyError"),
        (lambda states: None, "missing 1 required positional argument"),
    ],
)
def test_a_mistake_in_a_program_is_named(program, message):
    with pytest.raises(InputError, match=message):
        Model.from_numpyro(program)


@pytest.mark.parametrize(
    ("model", "reward", "message"),
    [
        (Model(emission="lognormal"), 0, "row 1: the model lognormal cannot pay 0; its rewards are above 0"),
        (Model(emission="poisson"), 2.5, "cannot pay 2.5; its rewards are whole numbers and at least 0"),
    ],
)
def test_data_outside_the_support_is_named(model, reward, message):
    with pytest.raises(InputError, match=message):
        tseetc.fit(Log.from_arrays(range(3), [3, reward, 4]), model)


@pytest.mark.parametrize("backend", ["smc:particles=32", "nuts:warmup=20,draws_per_chain=20,retries=0"])
def test_a_history_that_the_model_rules_out_is_never_a_good_fit(backend):
    def absorbing():
        fails = numpyro.sample("fails", dist.Beta(1, 1))
        return Arm(jnp.array([[1 - fails, fails], [0, 1]]), jnp.eye(2))

    arm = tseetc.fit(Log.from_arrays(range(3), [0, 1, 0]), Model.from_numpyro(absorbing), backend).arms["arm"]
    assert not arm.converged and "can show this history" in arm.notes[0]
