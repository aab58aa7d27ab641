"""Draws docs/figures/planning.png. Run it from the repository's root as ``python studies/policies.py``."""

from tseetc import plot_policy, solve
from tseetc.model.arm import Arm
from tseetc.plots.style import new_figure, save_figure
from tseetc.problems.problem import Problem

if __name__ == "__main__":
    flipping = Arm([[0.1, 0.9], [0.85, 0.15]], [[0.8, 0.2], [0.15, 0.85]], None)
    sticky = Arm([[0.97, 0.03], [0.04, 0.96]], [[0.75, 0.25], [0.2, 0.8]], None)
    figure = new_figure(10.5, 4)
    regions, curves = figure.subplots(1, 2)
    plot_policy(solve(Problem((0, 1), (flipping, sticky), name="Flipping and sticky")), regions)
    plot_policy(solve("channels:arms=6"), curves)
    save_figure(figure, "docs/figures/planning.png", dpi=90)
