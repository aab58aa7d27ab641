"""``tseetc demo``."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from tseetc.cli.checks import print_check
from tseetc.cli.options import Seed
from tseetc.cli.output import console
from tseetc.io.kinds import FIGURE
from tseetc.io.outputs import check_outputs, writing


def demo(
    out: Annotated[Path, Option(help="The folder for the two plots.")] = Path("tseetc-demo"),
    seed: Seed = 0,
) -> None:
    """See the method work: the exact posterior against NUTS, then TSEETC's regret."""
    with writing(out):
        out.expanduser().mkdir(parents=True, exist_ok=True)
    check_outputs((out / "posteriors.png", FIGURE), (out / "regret.png", FIGURE))
    console.print("1. Two independent ways to the posterior of one hidden Markov arm", style="bold")

    from tseetc.cli.results_view import print_results
    from tseetc.model.conjugate import SLIDES_EPSILON
    from tseetc.model.settings import Model
    from tseetc.plots.posterior import plot_posteriors
    from tseetc.plots.regret import regret_figure
    from tseetc.plots.style import save_figure
    from tseetc.simulation.experiment import run
    from tseetc.validation.cross_check import cross_check
    from tseetc.validation.datasets import example_log

    check = cross_check(example_log(seed=seed), Model(epsilon=SLIDES_EPSILON), ["exact", "nuts"], seed)
    console.print("In brackets: the distance from the exact posterior, in Monte Carlo standard errors.")
    print_check(check)
    save_figure(plot_posteriors(check), out / "posteriors.png")

    console.print("\n2. Learning to play two arms whose states are never seen", style="bold")
    results = run("paper", ["tseetc", "bayes-ucb", "sw-ucb", "random"], horizon=50_000, runs=8, seed=seed)
    print_results(results)
    save_figure(regret_figure(results), out / "regret.png")

    console.print(f"\nSaved {out / 'posteriors.png'} and {out / 'regret.png'}")
    console.print("Next: `tseetc fit LOG` on a log of your own, or `tseetc run` for the whole experiment.")
    raise Exit(0 if check.passed else 1)
