"""How every figure is made and saved. Nothing here needs a display or changes matplotlib's settings."""

import io
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from PIL import ExifTags, Image

from tseetc.errors import InputError
from tseetc.io.kinds import FIGURE
from tseetc.io.outputs import write_output

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's palette, which readers with any common colour blindness can tell apart."""

# Journals refuse Type 3 fonts, which are matplotlib's default. 42 is TrueType.
_SAVING = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}
# Matplotlib signs the other formats itself, which is how a later figure knows what it may replace.
_SIGNED_BY_PILLOW = ("avif", "gif", "jpeg", "jpg", "tif", "tiff", "webp")


def new_figure(width: float = 7.0, height: float = 4.2) -> Figure:
    """A figure, sized in inches, that pyplot does not track: it opens no window and needs no closing."""
    return Figure(figsize=(width, height), layout="constrained")


def literal(text: object) -> str:
    """A user's text as a label that matplotlib will not read as mathematics, or hide from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def figure_format(path: str | Path) -> str:
    """The format that a file's suffix names. Call it before long work, to refuse a wrong name early."""
    suffix = Path(path).suffix.removeprefix(".").lower()
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path}: a figure's name must end in a known format, such as .png, .pdf or .svg.")
    return suffix


def render_figure(figure: Figure, file_format: str = "png", dpi: float = 130) -> bytes:
    """A figure as the bytes of a file."""
    buffer, exif = io.BytesIO(), Image.Exif()
    exif[ExifTags.Base.Software] = "Matplotlib"
    signature = {"pil_kwargs": {"exif": exif, "comment": "Matplotlib"}}
    options: dict[str, Any] = signature if file_format in _SIGNED_BY_PILLOW else {}
    with matplotlib.rc_context(_SAVING):  # type: ignore[arg-type]
        figure.savefig(buffer, format=file_format, dpi=dpi, bbox_inches="tight", **options)
    return buffer.getvalue()


def save_figure(figure: Figure, path: str | Path, dpi: float = 130) -> None:
    """Write a figure in the format that the file's suffix names. It replaces only another figure.

    Args:
        figure: Any Matplotlib figure.
        path: Its name, which ends in a format such as ``.png``, ``.pdf`` or ``.svg``.
        dpi: Dots to the inch.

    Raises:
        InputError: For an unknown format, or a file of another kind at that path.

    Examples:
        >>> import tseetc
        >>> tseetc.save_figure(tseetc.plot_policy(tseetc.solve("paper")).figure, "policy.pdf")
    """
    write_output(path, FIGURE, render_figure(figure, figure_format(path), dpi))
