import csv
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from made_up_results import made_up_results

from tseetc import InputError
from tseetc.io.results_file import VARIABLES
from tseetc.simulation.results import Results

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "results-v1.nc"
SMALL = made_up_results([[[1, 2], [1, 8], [1, 5]], [[0, -1], [0, -1], [0, -1]]], [5, 10], ["007", "NA"])


def test_the_summary_of_three_runs_worked_by_hand():
    assert SMALL.summary().loc["007"].to_dict() == pytest.approx(
        {
            "regret": 5,
            "regret_se": 3 / np.sqrt(3),
            "realized_regret": 10,
            "realized_regret_se": 0,
            "mean_reward": 1,
            "mean_reward_se": 0,
            "worst_regret": 8,
            "worst_run": 1,
            "fits": 12,
            "unconverged": 0,
            "seconds": 1,
        }
    )
    assert SMALL.score("NA").regret == -1


def test_the_tidy_table_has_a_row_for_each_agent_run_and_time():
    table = SMALL.table().set_index(["agent", "run", "time"])
    assert len(table) == 12
    assert table.loc["007", 1, 10].tolist() == [8, 10, 10, "Regret"]


@pytest.mark.parametrize(
    ("settings", "measure"),
    [
        ({}, "Regret"),
        ({"bayesian": True}, "Bayesian regret"),
        ({"against_bound": True}, "Regret against an upper bound"),
    ],
)
def test_every_table_names_the_kind_of_regret(settings, measure):
    results = replace(SMALL, settings={**SMALL.settings, **settings})
    assert results.summary().columns.name == measure
    assert set(results.table()["measure"]) == {measure}
    assert repr(results).startswith(f"{measure} after 10 steps")
    assert ("upper bound" in results.benchmark) == ("against_bound" in settings)


def test_a_name_is_never_exported_as_a_formula(tmp_path):
    replace(SMALL, agents=("=1+1", "a=-b")).to_csv(tmp_path / "table.csv")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert {row["agent"] for row in rows} == {"'=1+1", "a=-b"}
    assert rows[-1]["regret"] == "-1.0"


def test_only_a_sweep_has_an_exponent():
    with pytest.raises(InputError, match="needs a sweep"):
        SMALL.exponent("007")
    swept = made_up_results([[[10, 30], [20, 60]]], [100, 900], sweep=True)
    assert swept.summary().loc["agent 0", "exponent"] == pytest.approx(0.5)


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=2, max_size=2))
def test_saving_loses_nothing(names):
    with tempfile.TemporaryDirectory() as folder:
        replace(SMALL, agents=tuple(names)).save(Path(folder, "results.nc"))
        loaded = Results.load(Path(folder, "results.nc"))
    assert (loaded.agents, loaded.settings) == (tuple(names), SMALL.settings)
    for name in VARIABLES:
        np.testing.assert_array_equal(getattr(loaded, name), getattr(SMALL, name), strict=True)


@pytest.fixture
def saved(tmp_path):
    SMALL.save(tmp_path / "results.nc")
    return tmp_path / "results.nc"


def test_xarray_opens_the_file_with_its_labels(saved):
    assert xr.load_dataset(saved)["regret"].sel(agent="007", run=1, time=10) == 8


def test_a_failed_save_leaves_the_earlier_file(saved):
    with pytest.raises((TypeError, ValueError)):
        replace(SMALL, seconds=np.ones(5)).save(saved)
    assert Results.load(saved).agents == SMALL.agents
    assert list(saved.parent.iterdir()) == [saved]


def flipped(content, bit, path):
    """The results in this content with one bit flipped, or None if they are refused."""
    spoiled = bytearray(content)
    spoiled[bit // 8] ^= 1 << bit % 8
    path.write_bytes(spoiled)
    with suppress(InputError):
        return Results.load(path)


def same_numbers(first, second):
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in VARIABLES)


def test_a_flipped_bit_anywhere_is_refused_or_harmless(tmp_path):
    good, path = Results.load(VERSION_1), tmp_path / "results.nc"
    good.save(path)
    content = path.read_bytes()
    for bit in [*range(0, 8 * len(content), 61), *range(8 * len(content) - 800, 8 * len(content), 3)]:
        if loaded := flipped(content, bit, path):
            assert (loaded.agents, loaded.settings) == (good.agents, good.settings), bit
            assert same_numbers(loaded, good), bit


def test_the_first_format_has_no_checksum_but_a_lost_chunk_is_not_read_as_zeros(tmp_path):
    good, content = Results.load(VERSION_1), VERSION_1.read_bytes()
    with h5py.File(VERSION_1) as file:
        address = file["regret"].id.get_chunk_info(0).byte_offset.to_bytes(8, "little")
    index = content.rindex(b"TREE", 0, content.index(address))
    for bit in range(8 * index, 8 * (content.index(address) + 48), 7):
        loaded = flipped(content, bit, tmp_path / "results.nc")
        assert loaded is None or same_numbers(loaded, good), bit


@pytest.mark.slow
def test_damaged_text_in_the_first_format_neither_hangs_nor_renames_an_agent(tmp_path):
    good, content = Results.load(VERSION_1), VERSION_1.read_bytes()
    heap = content.index(b"GCOL")
    for bit in range(8 * heap, 8 * (heap + 2048), 13):
        if loaded := flipped(content, bit, tmp_path / "results.nc"):
            assert loaded.agents == good.agents and same_numbers(loaded, good), bit


def test_results_that_xarray_saved_again_still_open(tmp_path):
    Results.load(VERSION_1).save(tmp_path / "ours.nc")
    xr.load_dataset(tmp_path / "ours.nc").to_netcdf(tmp_path / "theirs.nc")
    assert same_numbers(Results.load(tmp_path / "theirs.nc"), Results.load(VERSION_1))


def test_a_newer_format_is_refused(saved):
    with mock.patch("tseetc.io.results_file.FORMAT_VERSION", 99):
        SMALL.save(saved)
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        Results.load(saved)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "no such file"),
        (lambda path: path.write_text("time,arm,reward"), "not a results file"),
        (lambda path: path.write_bytes(path.read_bytes()[:3000]), "damaged"),
        (lambda path: xr.Dataset({"x": 1}).to_netcdf(path), "other than results"),
    ],
)
def test_other_files_are_refused_by_name(saved, spoil, message):
    spoil(saved)
    with pytest.raises(InputError, match=rf"results\.nc.*{message}"):
        Results.load(saved)
