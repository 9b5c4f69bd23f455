"""Finds an installed font for letters that matplotlib's own lacks."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_USUAL_FAMILY = "DejaVu Sans"
_PLACEHOLDERS = ("Last Resort", ".LastResort", "Adobe Blank")  # these claim every letter, and draw a box or nothing
_REGULAR_WEIGHT = 400


@cache
def family_with(letter: str) -> str | None:
    for families in (_known_families, _installed_families):
        if found := next((name for name, path in families().items() if ord(letter) in _letters_of(path)), None):
            return found
    return None


@cache
def _known_families() -> dict[str, str]:
    return _families()


@cache
def _installed_families() -> dict[str, str]:
    """With those that were installed after matplotlib listed them, which it does only once."""
    manager = font_manager.fontManager
    for path in sorted(set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}):
        with suppress(OSError, RuntimeError, ValueError):  # damaged, or of bitmaps
            manager.addfont(path)
    return _families()


def _families() -> dict[str, str]:
    """The file of each one's plainest face. Those that match the usual one best come first."""

    def unlikeness(font: font_manager.FontEntry) -> tuple[object, ...]:
        weight = (
            font_manager.weight_dict.get(font.weight, _REGULAR_WEIGHT) if isinstance(font.weight, str) else font.weight
        )
        is_other_format = Path(font.fname).suffix.lower() == ".otf"  # which PDFs embed less well
        plainness = font.style != "normal", abs(weight - _REGULAR_WEIGHT), font.stretch != "normal"
        return font.name != _USUAL_FAMILY, *plainness, "Sans" not in font.name, is_other_format, font.name, font.fname

    families: dict[str, str] = {}
    for font in sorted(font_manager.fontManager.ttflist, key=unlikeness):
        if not font.name.startswith(_PLACEHOLDERS):
            families.setdefault(font.name, font.fname)
    return families


@cache
def _letters_of(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):  # removed since it was listed
        return frozenset()
