import itertools
import shutil
from pathlib import Path
from unittest import mock

import pytest
import xarray
from matplotlib.figure import Figure

import tseetc
from tseetc.errors import InputError
from tseetc.io import kinds
from tseetc.io.kinds import Kind
from tseetc.io.outputs import check_outputs, write_output

FIXTURES = Path(__file__).parents[1] / "fixtures"
ANY = Kind("anything", lambda path: True)


@pytest.fixture(scope="module")
def writers():
    results = tseetc.Results.load(FIXTURES / "results-v1.nc")
    fit = tseetc.fit(tseetc.Log.from_arrays([0, 1], [0, 1]), backend="exact")

    def report(path):
        with mock.patch("tseetc.plots.report._details", return_value=[]):  # drawing is slow
            tseetc.write_report(fit, path)

    return {
        "results": results.save,
        "table": results.to_csv,
        "fit": fit.save,
        "report": report,
        "figure": lambda path: tseetc.save_figure(Figure(), path),
        "session": lambda path: tseetc.Session(fit.model, ["a"], agent="random").save(path),
    }


def test_each_writer_replaces_its_own_kind_and_no_other(writers, tmp_path):
    others = {
        "log": lambda path: path.write_text("time,arm,reward\n0,a,1\n"),
        "page": lambda path: path.write_text("<!DOCTYPE html>\n<html>tseetc</html>"),
        "netcdf": lambda path: xarray.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf"),
        "archive": lambda path: shutil.move(shutil.make_archive(path, "zip", FIXTURES), path),
    }
    for first, second in itertools.product(writers | others, writers):
        path = tmp_path / f"{first}-{second}.png"
        (writers | others)[first](path)
        before, inode = path.read_bytes(), path.stat().st_ino
        if first == second:
            writers[second](path)
            assert path.stat().st_ino != inode
        else:
            with pytest.raises(InputError, match=rf"{path.name}: it already holds something other than"):
                writers[second](path)
            assert path.read_bytes() == before
    assert not list(tmp_path.glob(".*"))


def test_files_of_the_first_formats_are_known():
    assert kinds.RESULTS.recognises(FIXTURES / "results-v1.nc")
    assert kinds.SESSION.recognises(FIXTURES / "session-v1.npz")


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg", "svgz", "eps", "jpg", "tif", "webp"])
def test_a_figure_of_any_format_can_be_drawn_again(suffix, tmp_path):
    figure = Figure()
    figure.subplots().plot([0, 1])
    for _ in range(2):
        tseetc.save_figure(figure, tmp_path / f"figure.{suffix}")


def test_a_figure_replaces_no_photograph_and_no_paper_that_holds_a_figure(tmp_path):
    from PIL import Image

    Image.new("RGB", (9, 9)).save(tmp_path / "photograph.png")
    (tmp_path / "paper.pdf").write_text(
        "%PDF-1.5\n1 0 obj <</Producer (Matplotlib pdf backend v3.10.0)>> endobj\n"
        "2 0 obj <</Producer (pdfTeX)>> endobj\nxref\n"
    )
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match="other than a Matplotlib figure"):
            tseetc.save_figure(Figure(), path)


@pytest.mark.parametrize("name", ["input", "folder/../input", "~/input", "soft", "hard", "here/input"])
def test_an_input_is_known_under_any_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("input").write_text("kept")
    Path("folder").mkdir()
    Path("soft").symlink_to("input")
    Path("hard").hardlink_to("input")
    Path("here").symlink_to(".")
    check_outputs((name, ANY), (None, ANY), inputs=[None, "other"])
    with pytest.raises(InputError, match="also the input"):
        check_outputs((name, ANY), inputs=[tmp_path / "input"])


def test_two_outputs_cannot_share_a_name(tmp_path):
    (tmp_path / "link").symlink_to("new")
    with pytest.raises(InputError, match="also the name for a fit's draws"):
        check_outputs((tmp_path / "new", kinds.FIT), (tmp_path / "link", kinds.REPORT))


def test_an_empty_file_is_replaced(tmp_path):
    (tmp_path / "empty").touch()
    write_output(tmp_path / "empty", kinds.FIT, b"new")
    assert (tmp_path / "empty").read_text() == "new"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), mock.patch("os.fsync", side_effect=KeyboardInterrupt):
        write_output(path, ANY, b"new")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_keeps_the_link_and_the_permissions(tmp_path):
    path, link = tmp_path / "private.txt", tmp_path / "link.txt"
    path.touch(0o600)
    link.symlink_to(path)
    write_output(link, ANY, b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


@pytest.mark.parametrize("name", ["", "absent/file.txt", "long" * 100])
def test_a_place_that_cannot_be_written_is_named(tmp_path, name):
    with pytest.raises(InputError, match="Cannot write"):
        check_outputs((tmp_path / name, ANY))
    with pytest.raises(InputError, match="Cannot write"):
        write_output(tmp_path / name, ANY, b"")
