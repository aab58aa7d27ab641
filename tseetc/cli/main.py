"""The ``tseetc`` command."""

import atexit
import gc
import os
import pkgutil
import sys
import warnings

import typer

from tseetc.cli.output import messages, unfailing
from tseetc.compilation_cache import use_cache
from tseetc.errors import InputError

COMMANDS = {
    "demo": "demo:demo",
    "fit": "fit:fit",
    "next": "next:next_arm",
    "backtest": "backtest:backtest",
    "validate": "validate:validate",
    "calibrate": "calibrate:calibrate",
    "solve": "solve:solve",
    "run": "run:run",
    "plot": "plot:plot",
}

app = typer.Typer(
    help="Restless bandits with hidden states: from a log with gaps to a posterior to a decision.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
for name, place in COMMANDS.items():
    app.command(name)(pkgutil.resolve_name(f"tseetc.cli.{place}"))


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exit with 0, with 1 if a check fails, or with 2 for bad input or an exceeded limit."""
    # JAX would claim most of a GPU's memory, and leave little to the workers.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "false")
    # The libraries load many objects, and searching those for garbage takes a quarter of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout, sys.stderr = unfailing(sys.stdout), unfailing(sys.stderr)
    try:
        with warnings.catch_warnings():
            use_cache()
            app(arguments, prog_name="tseetc")
    except (InputError, OSError) as error:
        messages.print(f"Error: {error}")
        sys.exit(2)
