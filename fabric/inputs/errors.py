"""The one error for bad input."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file, the place in it, and the likely fix."""


def suggest(word: object, known: Iterable[str]) -> str:
    """The fix for a name that is not among `known`: the nearest one, or else all of them."""
    names = list(known)
    close = difflib.get_close_matches(str(word).lower(), names, n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    shown = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return f"choose from {shown}" if names else "there are none to choose from"
