"""The one error for bad input."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the file, the place in it, and the likely fix."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the file or key in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None


def suggest(word: object, known: Iterable[str]) -> str:
    """The fix for a name that is not among `known`: the nearest one, or else all of them."""
    names = list(known)
    close = [name for name in names if name.startswith(f"{word}_")]  # a name less its unit
    close += difflib.get_close_matches(str(word).lower(), names, n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    shown = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return f"choose from {shown}" if names else "there are none to choose from"
