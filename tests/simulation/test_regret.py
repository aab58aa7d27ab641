import numpy as np
import pytest
from numpyro.distributions import Normal
from scipy import stats

import tseetc
from tseetc import Arm, InputError, LimitError, Model, Problem
from tseetc.agents.names import as_agent
from tseetc.problems.catalogue import load_problem
from tseetc.simulation.control_variate import controlled_rewards
from tseetc.simulation.regret import check, simulate

CHANNEL = Arm([[0.9, 0.1], [0.1, 0.9]], np.eye(2), None)
CHANNELS = Problem([0, 1], [CHANNEL, CHANNEL])
PAPER = load_problem("paper")


class StayOrSwitch:
    def reset(self, task, rng):
        self.arm = 0

    def choose(self, time):
        return self.arm

    def observe(self, time, arm, reward):
        self.arm = arm if reward else 1 - arm


def runs(problem, agent, horizon, count):
    """The low-variance and the realised regret of each run, and the first run."""
    played = [simulate(problem, as_agent(agent), horizon=horizon, run=run) for run in range(count)]
    regrets = np.array([(each.regret[0], each.gain * horizon - each.reward[0]) for each in played])
    return *regrets.T, played[0]


def standard_error(values):
    return values.std(ddof=1) / np.sqrt(len(values))


def test_staying_after_a_1_and_switching_after_a_0_earns_the_optimum():
    regret, realised, first = runs(CHANNELS, StayOrSwitch(), 5000, 30)
    assert first.gain == pytest.approx(0.70, abs=1e-4)
    assert not first.is_bound
    assert abs(realised.mean()) < 4 * standard_error(realised)
    assert np.abs(regret).max() < 5
    assert realised.min() < 0, "luck is not clipped"


def test_random_pulls_on_those_channels_lose_a_fifth_a_step():
    regret, _, _ = runs(CHANNELS, "random", 20_000, 30)
    assert abs(regret.mean() - 0.2 * 20_000) < 4 * standard_error(regret)


@pytest.mark.parametrize(
    ("problem", "agent"),
    [
        (PAPER, "random"),
        (PAPER, "oracle:planner=myopic"),
        (load_problem("fatigue"), "random"),
        (load_problem("channels:arms=3", pulls=2), "random"),
        (load_problem("channels:arms=12", pulls=5), "random"),
    ],
)
def test_low_variance_and_realised_regret_agree(problem, agent):
    regret, realised, _ = runs(problem, agent, 20_000, 40)
    assert abs((regret - realised).mean()) < 4 * standard_error(regret - realised)


def test_that_agreement_fails_under_the_beliefs_of_other_arms(monkeypatch):
    forgetful = PAPER.stacked()._replace(transition=np.full((2, 2, 2), 0.5))
    monkeypatch.setattr(
        "tseetc.simulation.regret.controlled_rewards",
        lambda trace, arms, *rest: controlled_rewards(trace, forgetful, *rest),
    )
    regret, realised, _ = runs(PAPER, "oracle", 20_000, 40)
    assert abs((regret - realised).mean()) > 8 * standard_error(regret - realised)


def test_the_oracle_earns_the_gain_and_its_regret_has_far_less_variance():
    regret, realised, first = runs(PAPER, "oracle", 50_000, 40)
    assert first.gain - first.gain_slack - 1e-5 <= 9.03756 <= first.gain + 1e-5
    error = 4 * standard_error(realised)
    assert -error < realised.mean() < 50_000 * first.gain_slack + error
    assert regret.std() < realised.std() / 100
    assert abs(regret.mean()) < 20


def test_regret_against_a_bound_says_so():
    assert simulate(load_problem("channels:arms=12", pulls=5), as_agent("random"), horizon=10).is_bound


def test_curves_are_read_at_the_times_asked_for():
    curve = simulate(PAPER, as_agent("random"), horizon=9000, times=np.array([1, 8500, 9000]))
    short = simulate(PAPER, as_agent("random"), horizon=8500)
    assert (curve.regret[1], curve.reward[1]) == (short.regret[0], short.reward[0])


def test_only_the_oracle_is_told_the_true_arms():
    class Spy(StayOrSwitch):
        def reset(self, task, rng):
            raise LookupError(task.truth)

    with pytest.raises(LookupError, match="None"):
        simulate(PAPER, as_agent(Spy()), horizon=1)


def test_what_would_fail_is_refused_before_it_starts():
    with pytest.raises(InputError, match="not the problem's"):
        check(PAPER, as_agent("random"), horizon=10, model=Model(2, [0, 1]))
    with pytest.raises(LimitError, match="horizon"):
        check(PAPER, as_agent("random"), horizon=10**12)
    for agent in ("tseetc:backend=exact", "thompson:backend=exact"):
        with pytest.raises(LimitError, match="exact"):
            check(PAPER, as_agent(agent), horizon=50_000)
    check(PAPER, as_agent("tseetc:backend=exact,explore=4"), horizon=100)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["oracle", "sw-ucb"])
def test_on_a_normal_problem_low_variance_and_realised_regret_agree(agent):
    arm = Arm([[0.9, 0.1], [0.2, 0.8]], Normal(np.array([-1.0, 2.0]), np.array([1.0, 2.0])))
    results = tseetc.run(Problem(None, [arm, arm]), agent, horizon=10_000, runs=30, workers=1)
    differences = results.regret[0, :, -1] - results.realized_regret[0, :, -1]
    assert abs(differences.mean()) < 4 * stats.sem(differences) < 0.2 * results.regret[0, :, -1].mean()
