"""Keeps names in figures mere text: `literal` writes one, and `settle` fixes how matplotlib will read it."""

import logging
import textwrap
from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any, ParamSpec

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.text import Text
from rich.cells import cell_len

from fabric.inputs.words import printable, shortened, spelled_out
from fabric.report.figures.fonts import family_with

_Arguments = ParamSpec("_Arguments")


def literal(text: object, width: int = 46, lines: int = 4) -> str:
    """Dollars would start mathtext, and a legend would leave out a label that is empty or begins with an underscore."""
    letters = "".join(map(_drawable, printable(text)))
    width = max(width * len(letters) // max(cell_len(letters), len(letters), 1), 1)  # a Chinese letter takes two places
    wrapped = "\n".join(textwrap.wrap(shortened(letters, width * lines), width))
    return " " * (wrapped[:1] in ("", "_")) + wrapped.replace("$", r"\$")


def settle(texts: Iterable[Text]) -> None:
    """On each text itself, since it is drawn later and under the user's settings, by which it might be run as TeX."""
    for text in texts:
        text.set(usetex=False, parse_math=True)  # without the second, the backslashes before dollars would show
        further = [family_with(letter) for letter in text.get_text() if not letter.isascii()]
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *filter(None, further)])))


def settles_its_text(plot: Callable[_Arguments, Figure]) -> Callable[_Arguments, Figure]:
    """For a function that takes `ax=`. What the user had written there is left as it is."""

    @wraps(plot)
    def settling(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Figure:
        given: Any = options.get("ax")
        if isinstance(given, Iterable):
            given = options["ax"] = list(given)  # it might be good for one pass only
        axes = [each for each in np.ravel(np.array(given, object)) if isinstance(each, Artist) and each.figure]
        others = {ax for each in axes for ax in each.figure.figure.axes} - set(axes)
        theirs = {(text, text.get_text()) for ax in axes for text in ax.findobj(Text) if text.get_text()}
        figure = plot(*arguments, **options)
        texts = [text for ax in figure.axes if ax not in others for text in ax.findobj(Text)]
        settle(text for text in texts if (text, text.get_text()) not in theirs)
        return figure

    return settling


def _drawable(letter: str) -> str:
    if letter.isascii() or family_with(letter):
        return letter
    _say_that_a_font_lacks()
    return spelled_out(letter)


@cache
def _say_that_a_font_lacks() -> None:
    logging.getLogger("fabric").warning(
        "No installed font has all the letters of a name, so figures show their codes. Install one, such as Noto Sans "
        "for that script."
    )
