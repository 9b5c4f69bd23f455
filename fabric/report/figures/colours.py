"""Each policy's colour and dashes, the same in every figure."""

import zlib
from collections.abc import Iterable

Dash = str | tuple[int, tuple[float, ...]]

_LONG, _TWO_DOTS, _LONG_DOT = (0, (8, 2)), (0, (5, 1.2, 1, 1.2, 1, 1.2)), (0, (10, 1.5, 1.5, 1.5))
_DASHES: tuple[Dash, ...] = ("-", "--", "-.", ":", _LONG, _TWO_DOTS, _LONG_DOT)
# From Okabe and Ito's palette, and Tol's. No thirteen colours all look different to everyone, so any two that can be
# confused have different dashes; which also tell apart the lines that lie on each other, and suit print.
BUILT_IN: dict[str, tuple[str, Dash]] = {
    "dcqcn": ("#0072B2", "-"),
    "timely": ("#D55E00", "-."),
    "pfc": ("#009E73", "--"),
    "none": ("#000000", ":"),
    "hpcc": ("#E69F00", "-"),
    "powertcp": ("#882255", _LONG),
    "swift": ("#56B4E9", "-."),
    "dctcp": ("#CC79A7", _TWO_DOTS),
    "dart": ("#332288", "--"),
    "ibcc": ("#999933", _LONG),
    "nscc": ("#117733", _TWO_DOTS),
    "rlcc": ("#AA4499", _LONG_DOT),
    "fixed": ("#888888", ":"),
}
_SPARE_COLOURS = ("#CC3311", "#EE3377", "#44AA99", "#6699CC", "#663333", "#997700")


def styles_of(policies: Iterable[str]) -> dict[str, tuple[str, Dash]]:
    """A user's policy takes its colour from its name, so that it keeps it from figure to figure if it can."""
    styles = dict(BUILT_IN)
    for policy in sorted(set(policies) - styles.keys()):
        first = zlib.crc32(policy.encode(errors="replace")) % len(_SPARE_COLOURS)
        colours = _SPARE_COLOURS[first:] + _SPARE_COLOURS[:first]
        taken = [colour for colour, _ in styles.values()]
        styles[policy] = min(colours, key=taken.count), "-"
    return styles


def other_dash(dash: Dash, earlier_lines: int) -> Dash:
    """For a colour that is on the axes already, as when one policy is drawn for several scenarios."""
    return _DASHES[(_DASHES.index(dash) + earlier_lines) % len(_DASHES)]
