"""Under default settings the answer is the data's: not the floor's, the prior's or the bins'."""

import numpy as np
import pytest
from command_line import tseetc as command
from hypothesis import given, settings
from hypothesis import strategies as st
from own_models import write_log

import tseetc
from tseetc import InputError, Log, Model, Session

STEPS = np.arange(5000)
JACKPOT = {"a": 1000.0 * (STEPS % 125 == 60), "b": np.full(5000, 5.0)}
CLICKS = {"a": STEPS[:4000] % 1000 == 500, "b": STEPS[:4000] % 125 == 60}
SPELLS = {"a": np.arange(6000) // 1000 % 2}
NOTHING, MANY = {"a": np.zeros(5000)}, ("--rewards", ",".join(map(str, range(99))))


@pytest.fixture
def file(tmp_path):
    def file(arms):
        times = np.concatenate([np.arange(len(rewards)) for rewards in arms.values()])
        names = np.repeat(list(arms), [len(rewards) for rewards in arms.values()])
        return write_log(
            tmp_path / "log.csv", Log.from_arrays(times, np.concatenate(list(arms.values())), names)
        )

    return file


def expected(output):
    assert output.status == 0, output.err
    return {name: arm["expected_reward"] for name, arm in output.json["arms"].items()}


@pytest.mark.slow
def test_a_steady_arm_is_not_credited_with_anothers_jackpot(file):
    advice = command("next", file(JACKPOT), "--json")
    assert expected(advice) == pytest.approx({"a": 8, "b": 5}, rel=0.2) and advice.json["pull"] == ["a"]


def test_rare_clicks_are_not_lifted(file):
    assert expected(command("fit", file(CLICKS), "--json")) == pytest.approx(
        {"a": 0.001, "b": 0.008}, abs=1e-3
    )


@pytest.mark.slow
def test_many_declared_values_do_not_swamp_the_data(file):
    assert expected(command("next", file(NOTHING), *MANY, "--json"))["a"] < 0.2
    hundred = ",".join(map(str, range(100)))
    assert expected(command("fit", file({"a": STEPS % 2}), "--rewards", hundred, "--json"))["a"] < 1.2


def test_spells_may_last_longer_than_a_hundred_steps(file):
    lasts = command("fit", file(SPELLS), "--json").json["arms"]["a"]["states"]["lasts"]
    assert all(lower < 1000 < upper for lower, upper in zip(lasts["lower"], lasts["upper"], strict=True))
    assert min(lasts["value"]) > 600


@pytest.mark.slow
@pytest.mark.parametrize(("arms", "options"), [(JACKPOT, ()), (CLICKS, ()), (SPELLS, ()), (NOTHING, MANY)])
def test_a_floor_that_decides_the_answer_is_noted(file, arms, options):
    fitted = command("fit", file(arms), "--epsilon", 0.01, *options, "--json").json["arms"]
    assert all(any("presses on the floor" in note for note in arm["notes"]) for arm in fitted.values())


def test_a_floor_far_from_the_posterior_is_not():
    assert not tseetc.fit(tseetc.example_log(2000), Model(epsilon=0.01)).arms["example"].notes


@pytest.mark.slow
def test_a_well_known_reward_is_not_called_the_priors(file):
    coin = np.random.default_rng(0).random(20_000) < 0.3
    assert "prior" not in command("next", file({"a": coin})).out
    assert "mostly the prior's" in command("next", file({"a": coin[:6]})).out


@pytest.mark.slow
def test_bins_earn_their_measurements(file):
    rng = np.random.default_rng(0)
    arms = {"a": rng.normal(30, 1, 400), "b": np.where(rng.random(400) < 0.41, 200.0, 3.0)}
    path = file(arms)
    advice = command("next", path, "--bins", "10,50", "--json")
    assert advice.json["pull"] == ["b"] and advice.json["bins"] == [10, 50]
    assert expected(advice) == pytest.approx({name: each.mean() for name, each in arms.items()}, rel=0.15)
    assert "200 above 50" in command("fit", path, "--bins", "10,50").out
    replay = command("backtest", path, "--bins", "10,50", "--agent", "random", "--runs", 1, "--json").json
    assert replay["best_fixed_reward"] == pytest.approx(arms["b"].mean())
    steady = command(
        "backtest",
        path,
        "--bins",
        "10,50",
        "--arms",
        "a",
        "--values",
        "5,20,90",
        "--agent",
        "random",
        "--json",
    )
    assert steady.json["agents"]["random"]["mean_reward"] == pytest.approx(arms["a"].mean())


def test_a_session_freezes_what_its_bins_earn(file, tmp_path):
    session = Session(log=tseetc.read_log(file({"a": [1.0, 3.0, 20.0, 90.0]}), bins=[10, 50]), agent="random")
    session.tell("a", measurement=9)
    session.save(tmp_path / "saved")
    loaded = Session.load(tmp_path / "saved")
    loaded.tell("a", measurement=1000)
    assert loaded.log.rewards.tolist() == [2, 2, 20, 90, 2, 90]


@pytest.mark.parametrize(
    "options",
    [
        ("--bins", 100),
        ("--bins", "100,200", "--values", "20,150,300"),
        pytest.param(("--emission", "lognormal"), marks=pytest.mark.slow),
    ],
)
def test_minimize_chooses_the_fast_arm_and_keeps_the_sign(file, options):
    noise = np.random.default_rng(0).lognormal(0, 0.1, 120)
    path = file({"fast": 20 * noise, "slow": 300 * noise})
    advice = command("next", path, *options, "--minimize", "--json")
    assert advice.json["pull"] == ["fast"] and 0 < expected(advice)["fast"] < expected(advice)["slow"]
    replay = command("backtest", path, *options, "--minimize", "--runs", 1, "--json").json
    assert replay["best_fixed_arms"] == ["fast"] and replay["agents"]["random"]["advantage"]["upper"] < 0
    assert "nan" not in command("backtest", path, *options, "--minimize", "--runs", 1).out
    assert (
        0
        <= min(agent["mean_reward"] for agent in replay["agents"].values())
        < replay["agents"]["random"]["mean_reward"] / 2
    )


def test_minimize_turns_solve_and_run_round(tmp_path):
    arms = "".join(
        f"[[arms]]\ntransition = [[1]]\nemission = [[{1 - high}, {high}]]\n" for high in (0.25, 0.75)
    )
    (tmp_path / "costs.toml").write_text(f"rewards = [10, 50]\n{arms}")
    solved = tseetc.solve(tmp_path / "costs.toml", steps=100, minimize=True)
    assert (solved.gain_lower, solved.gain_upper, solved.simulated.mean) == pytest.approx([20] * 3, abs=0.01)
    results = tseetc.run(tmp_path / "costs.toml", ["oracle", "random"], 2000, 4, minimize=True, workers=1)
    assert results.score("oracle").regret == pytest.approx(0, abs=1) and results.gain == pytest.approx(20)
    random = results.score("random")
    assert (
        random.realized_regret == pytest.approx(20_000, abs=4 * 20 * np.sqrt(2000 / 4))
        and random.mean_reward > 28
    )


def test_a_log_of_one_value_is_refused_until_the_others_are_listed(file):
    path = file({"a": np.ones(20)})
    refused = command("next", path)
    assert refused.status == 2 and "Every reward" in refused.err and "--rewards" in refused.err
    assert command("next", path, "--rewards", "0,1").status == 0
    with pytest.raises(InputError, match="Every reward"):
        Session(log=tseetc.read_log(path))


def test_measurements_are_not_taken_for_categories(file):
    refused = command("fit", file({"a": np.arange(90) / 7}))
    assert refused.status == 2 and all(
        option in refused.err for option in ("--emission", "--bins", "--rewards")
    )


def test_a_failed_fit_exits_with_1_and_next_tries_harder(file, monkeypatch):
    path, weak = file({"a": STEPS[:400] // 9 % 2}), ("--backend", "smc:particles=8")
    assert command("fit", path, *weak).status == 1
    advice = command("next", path, *weak, "--json")
    assert advice.status == 0 and advice.json["arms"]["a"]["converged"]
    monkeypatch.setattr("tseetc.inference.diagnostics.MIN_EFFECTIVE_SIZE", 10**9)
    monkeypatch.setattr("tseetc.online.recommend.Auto", lambda: tseetc.SMC(16))
    doubtful = command("next", path, *weak)
    assert doubtful.status == 0 and doubtful.out.startswith("Doubt: Do not trust the figures for a")


def test_the_built_in_problems_state_the_slides_floor():
    assert {
        tseetc.load_problem(name).model.epsilon for name in ("paper", "bayes", "fatigue", "channels")
    } == {0.01}
    assert (
        tseetc.Problem([0, 1], [tseetc.Arm([[1]], [[0.999, 0.001]])]).model.epsilon == Model().epsilon == 1e-9
    )


@pytest.mark.slow
@settings(max_examples=8)
@given(
    values=st.lists(st.integers(-1000, 1000), min_size=2, max_size=12, unique=True),
    scale=st.sampled_from([1e-6, 1, 1e7]),
    rarity=st.sampled_from([1, 1e-1, 1e-2, 1e-3]),
    states=st.sampled_from([1, 2]),
    seed=st.integers(0, 2**32),
)
def test_an_arm_without_memory_is_expected_to_pay_its_mean(values, scale, rarity, states, seed):
    values = scale * np.array(values[: 12 if states == 1 else 4])
    chances = np.array([1, *[rarity] * (len(values) - 1)])
    rewards = np.random.default_rng(seed).choice(values, 4000, p=chances / chances.sum())
    if states == 2 and rarity < 0.1:
        rewards[-20:] = values[0]
    arm = tseetc.fit(Log.from_arrays(range(4000), rewards), Model(states, values)).arms["arm"]
    # Sampling error, and the weight of a few prior observations for each state.
    allowed = 4 * rewards.std() / np.sqrt(4000) + 4 * states * np.ptp(values) / 4000
    assert abs(arm.expected_reward - rewards.mean()) < allowed
