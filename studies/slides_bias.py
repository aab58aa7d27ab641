"""Where each backend settles as the data grow. Writes docs/figures/slides-bias.png and prints its figures.

The arm stays with probability 0.9 and pays its state with probability 0.8.
"""

from pathlib import Path

import numpy as np

from tseetc import History, Model
from tseetc.inference.arm_fit import Credible
from tseetc.inference.fit import fit_histories
from tseetc.inference.slides import Slides, StoredBeliefs
from tseetc.model.filtering import filter_states
from tseetc.plots.style import COLORS, new_figure, save_figure
from tseetc.validation.datasets import STICKY_ARM, observe

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "slides-bias.png"
SIZES = (100, 300, 1000, 3000, 10_000, 30_000)
MATRICES = {"transition": "chance of staying", "emission": "chance of paying the state"}


class SlidesGivenTheTruth(Slides):
    """The printed rule at its best: every belief is filtered under the true parameters."""

    def update(self, rng: np.random.Generator, posterior: StoredBeliefs, history: History) -> StoredBeliefs:
        return StoredBeliefs(posterior.model, history, filter_states(STICKY_ARM, history))


BACKENDS = {
    "exact": ("exact", SIZES[:2], COLORS[6]),
    "smc": ("smc", SIZES, COLORS[0]),
    "nuts": ("nuts", SIZES, COLORS[2]),
    "gibbs": ("gibbs", SIZES, COLORS[5]),
    "slides": ("slides", SIZES, COLORS[1]),
    "slides, given true beliefs": (SlidesGivenTheTruth(), SIZES, COLORS[4]),
}


def estimates(backend: str | Slides, history: History) -> Credible:
    """The mean of the diagonal of each matrix."""
    arm = fit_histories({"sticky": history}, Model(rewards=[0, 1]), backend).arms["sticky"]
    if not arm.converged:
        print(f"{arm.backend} on {history.size:,} observations: {' '.join(arm.notes)}")
    diagonals = [np.trace(getattr(arm.draws, name), axis1=-2, axis2=-1) / 2 for name in MATRICES]
    return Credible.of(np.stack(diagonals, axis=-1))


def main() -> None:
    history = observe(np.random.default_rng(0), STICKY_ARM, [np.arange(SIZES[-1])])
    figure = new_figure(9, 4)
    panels = figure.subplots(1, 2, sharey=True)
    print("| Backend | Observations | Chance of staying (0.9) | Chance of paying the state (0.8) |")
    print("|---|---|---|---|")
    for index, (name, (backend, sizes, color)) in enumerate(BACKENDS.items()):
        found = np.array([estimates(backend, history.head(size)) for size in sizes])
        beside = np.multiply(sizes, 1.07 ** (index - 2.5))
        for panel, (mean, lower, upper) in zip(panels, found.T, strict=True):
            panel.errorbar(
                beside, mean, (mean - lower, upper - mean), fmt="o-", ms=4, lw=1, color=color, label=name
            )
        shown = " | ".join("{:.3f} ({:.3f} to {:.3f})".format(*part) for part in found[-1].T)
        print(f"| {name} | {sizes[-1]:,} | {shown} |")
    for panel, (name, title) in zip(panels, MATRICES.items(), strict=True):
        panel.axhline(getattr(STICKY_ARM, name)[0, 0], color="gray", linestyle="--", lw=1, label="truth")
        panel.set(xscale="log", xlabel="observations", title=title.capitalize())
    panels[0].set_ylabel("posterior mean and 90% interval")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
    save_figure(figure, FIGURE, dpi=100)


if __name__ == "__main__":
    main()
