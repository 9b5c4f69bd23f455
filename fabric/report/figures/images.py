"""Figures as the bytes of image files, the same whatever the user's matplotlibrc says."""

import io
from contextlib import AbstractContextManager
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.text import Text

from fabric.report.figures.lettering import settle
from fabric.report.figures.style import TRUETYPE

# Each names its maker, so that it may be replaced; and has no date, so that equal runs give equal bytes.
_METADATA: dict[str, Any] = {
    "png": {"Software": "fabricsim"},
    "svg": {"Creator": "fabricsim", "Date": None},
    "pdf": {"Creator": "fabricsim", "CreationDate": None},
}
FORMATS = tuple(_METADATA)


def plain_style(settings: dict[str, Any] | None = None) -> AbstractContextManager[None]:
    """For drawing a figure that goes straight to a file."""
    return style.context(["default", TRUETYPE | {"svg.hashsalt": "fabricsim"} | (settings or {})])


def image(figure: Figure, form: str, dpi: float = 200) -> bytes:
    """`dpi` is of a PNG, and of the dense parts of other formats."""
    data = io.BytesIO()
    with plain_style():
        settle(figure.findobj(Text))
        figure.savefig(data, format=form, dpi=dpi, metadata=_METADATA[form])
    figure.set_layout_engine("none")  # it is laid out now, and that is the slow part
    return data.getvalue()
