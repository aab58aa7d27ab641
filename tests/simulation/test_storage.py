import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_results import made_up_results

from tseetc import InputError
from tseetc.simulation.storage import JOURNALS, Storage, latest_results

RESULTS = made_up_results([[[1.0]]], [1], fingerprint="ours")


@given(st.lists(st.floats(allow_nan=False), max_size=3), st.integers(1, 12))
def test_a_half_written_run_is_dropped_and_spoils_no_other(values, lost_bytes):
    with tempfile.TemporaryDirectory() as folder:
        storage, journal = Storage(folder), Path(folder, JOURNALS, "journal.journal")
        storage.append("journal", {"regret": values})
        storage.append("journal", {"regret": [1.5, 2.5]})
        journal.write_bytes(journal.read_bytes()[:-lost_bytes])
        storage.append("journal", {"regret": [3.5]})
        assert list(storage.entries("journal")) == [{"regret": values}, {"regret": [3.5]}]


def test_a_run_with_a_changed_digit_is_dropped(tmp_path):
    storage, journal = Storage(tmp_path), tmp_path / JOURNALS / "journal.journal"
    storage.append("journal", [1.5])
    storage.append("journal", [2.5])
    journal.write_bytes(journal.read_bytes().replace(b"1.5", b"1.4"))
    assert list(storage.entries("journal")) == [[2.5]]


def test_experiments_that_finish_together_take_different_numbers(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: Storage(tmp_path).save(RESULTS, []), range(8)))
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"experiment-{n}.nc" for n in range(1, 9)]


def test_an_empty_file_does_not_hide_the_latest_results(tmp_path):
    saved = Storage(tmp_path).save(RESULTS, [])
    (tmp_path / "experiment-2.nc").touch()
    assert latest_results(tmp_path) == saved.path


def test_a_number_is_not_used_again_while_even_its_figure_remains(tmp_path):
    (tmp_path / "experiment-9.regret.png").touch()
    assert Storage(tmp_path).save(RESULTS, []).path.name == "experiment-10.nc"
    assert (
        Storage(tmp_path).save(RESULTS, []).path == latest_results(tmp_path) == tmp_path / "experiment-11.nc"
    )


def test_a_name_taken_during_the_experiment_loses_neither_side(tmp_path):
    storage = Storage(tmp_path / "out.nc")
    storage.append("journal", 1)
    (tmp_path / "out.nc").write_text("someone's")
    with pytest.raises(InputError, match="already holds"):
        storage.save(RESULTS, ["journal"])
    assert (tmp_path / "out.nc").read_text() == "someone's"
    assert list(Storage(tmp_path / "other.nc").entries("journal")) == [1]


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.csv", "ending in .nc"), ("file", "Cannot write"), ("file/a.nc", "Cannot write")],
)
def test_an_unusable_output_is_refused_at_once(name, message, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        Storage(tmp_path / name)
