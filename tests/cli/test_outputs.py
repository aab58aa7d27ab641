"""No command destroys a file, and none leaves half of one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import tseetc

RUN = "run --agent random --horizon 5 --runs 1 --workers 1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("log.csv", "log.png", "regret.png", "new.regret.png", "log.nc"):
        Path(name).write_text("time,arm,reward\n0,a,1\n1,a,0\n")
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "results-v1.nc", "experiment-1.nc")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def command(text, before="", **environment):
    script = f"import resource, sys; {before}\nfrom tseetc.cli.main import main; main()"
    arguments = [sys.executable, "-c", script, *text.split()]
    return subprocess.run(arguments, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fit log.csv --out log.csv", "also the input log.csv"),
        ("fit log.csv --report ./log.csv", "also the input log.csv"),
        ("fit log.csv --out experiment-1.nc", "other than a fit's draws"),
        ("fit log.csv --out same --report same", "also the name for"),
        ("validate log.png --plot log.png", "also the input"),
        ("validate log.csv --report experiment-1.nc", "other than a report"),
        ("calibrate --plot log.png", "other than a Matplotlib figure"),
        ("solve paper --plot log.png", "other than a Matplotlib figure"),
        ("demo --out .", "other than a Matplotlib figure"),
        ("plot experiment-1.nc --csv log.csv", "other than a table"),
        ("plot experiment-1.nc -o log.png", "other than a Matplotlib figure"),
        (f"{RUN} -o log.nc --overwrite", "other than an experiment's results"),
        (f"{RUN} -o new.nc", "new.regret.png"),
    ],
)
def test_a_loss_is_refused_before_any_work(text, message):
    before, done = files(), command(text, "sys.modules['jax'] = None")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert files() == before


@pytest.mark.parametrize(
    "text", ["next log.csv --out new.csv", "fit log.csv --json --out new.nc", "solve paper --plot new.png"]
)
def test_files_are_saved_though_nobody_reads_what_is_printed(text):
    closed_pipe = "import os; read, write = os.pipe(); os.close(read); os.dup2(write, 1); os.dup2(write, 2)"
    assert command(text, closed_pipe).returncode == 0
    assert Path(text.split()[-1]).stat().st_size


def test_a_fit_is_not_results_even_to_overwrite():
    assert [tseetc("fit", "log.csv", "--out", "fit.nc").status for _ in range(2)] == [0, 0]
    before = files()
    assert tseetc(*RUN.split(), "-o", "fit.nc", "--overwrite").status == 2
    assert files() == before


@pytest.mark.parametrize("text", ["fit log.csv --out fit.nc", f"{RUN} -o .", "plot . -o both.png"])
def test_a_write_that_fails_exits_with_2_and_leaves_nothing(text, tmp_path_factory):
    before, cache = files(), str(tmp_path_factory.mktemp("cache"))
    # Python would leave truncated bytecode behind, which breaks every later import.
    limit = "sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (14 * 512, 14 * 512))"
    done = command(text, f"import matplotlib.font_manager; {limit}", JAX_COMPILATION_CACHE_DIR=cache)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "File too large" in done.stderr
    assert {path: content for path, content in files().items() if path.suffix != ".journal"} == before


@pytest.mark.slow
def test_truncated_entries_of_the_cache_are_replaced_quietly(tmp_path):
    def run(workers):
        cache = {"JAX_COMPILATION_CACHE_DIR": "cache", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        return command(f"{RUN} --no-plots --workers {workers}", **cache).stderr

    run(1)
    entries = list((tmp_path / "cache").iterdir())
    assert entries
    for workers in 1, 2:
        for entry in entries:
            os.truncate(entry, 20)
        assert run(workers) == f"Saved results/experiment-{workers + 1}.nc\n"
        assert min(entry.stat().st_size for entry in entries) > 20
