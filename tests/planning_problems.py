"""Problems whose optimal gain is known, and strategies that make others."""

import numpy as np
from hypothesis import strategies

from tseetc.model.arm import Arm
from tseetc.problems.catalogue import channels, paper
from tseetc.problems.problem import Problem

CLEAR = [[1, 0], [0, 1]]
NOISY = [[0.8, 0.2], [0.2, 0.8]]
STILL, FLIP, STICKY = CLEAR, [[0, 1], [1, 0]], NOISY
COIN = Arm([[1]], [[0.5, 0.5]], None)


def arm(transition, emission, initial=None, when_pulled=None):
    return Arm(transition, emission, initial, when_pulled)


def problem(*arms, rewards=(0, 1), pulls=1):
    return Problem(rewards, arms, pulls)


def two_channels_gain(up, stay):
    """The closed form for two identical noiseless channels."""
    on = up / (1 - stay + up)
    return on + on * (1 - on) * abs(stay - up)


# Each is (problem, gain, the precision of that gain). The noisy ones come from value iteration on grids of
# up to 1,025 points an arm, by a separate program.
REFERENCE_GAINS = {
    "sticky channels": (channels(2, 0.2, 0.8), 0.65, 1e-12),
    "stickier channels": (channels(2, 0.1, 0.9), 0.70, 1e-12),
    "flipping channels": (channels(2, 0.8, 0.4), 0.669387755, 1e-9),
    "paper": (paper(), 9.03756, 1e-5),
    "three rewards": (
        problem(
            arm([[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.4, 0.1], [0.05, 0.35, 0.6]]),
            arm([[0.3, 0.7], [0.6, 0.4]], [[0.6, 0.3, 0.1], [0.1, 0.4, 0.5]]),
            rewards=(-10, 10, 20),
        ),
        7.1813,
        1e-4,
    ),
    "sticky and fleeting": (
        problem(
            arm([[0.95, 0.05], [0.1, 0.9]], [[0.85, 0.15], [0.1, 0.9]]),
            arm([[0.6, 0.4], [0.5, 0.5]], [[0.7, 0.3], [0.35, 0.65]]),
        ),
        0.51268,
        1e-5,
    ),
    "flipping and sticky": (
        problem(
            arm([[0.1, 0.9], [0.85, 0.15]], [[0.8, 0.2], [0.15, 0.85]]),
            arm([[0.97, 0.03], [0.04, 0.96]], [[0.75, 0.25], [0.2, 0.8]]),
        ),
        0.60478,
        1e-5,
    ),
}

# (up, stay): {chance that the channel is on: index}, from the closed forms of Liu and Zhao (2010).
REFERENCE_INDICES = {
    (0.2, 0.8): {0.25: 0.285714, 0.35: 0.449153, 0.45: 0.621421, 0.60: 0.750000, 0.75: 0.789474},
    (0.8, 0.4): {0.45: 0.473684, 0.55: 0.647059, 0.60: 0.689655, 0.70: 0.727273},
}


@strategies.composite
def arms(draw, most_states=3):
    """Arms with two rewards, often with zeros, and sometimes with a transition for pulls."""
    states = draw(strategies.integers(1, most_states))

    def rows(count, width):
        row = strategies.lists(strategies.sampled_from([0, 1, 2, 7]), min_size=width, max_size=width)
        weights = np.array([draw(row.filter(any)) for _ in range(count)])
        return weights / weights.sum(1, keepdims=True)

    when_pulled = rows(states, states) if draw(strategies.booleans()) else None
    return Arm(rows(states, states), rows(states, 2), rows(1, states)[0], when_pulled)
