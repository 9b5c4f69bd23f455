"""Words for people to read. Names come from users' files, and must stay mere text."""

from collections.abc import Iterable

# Part of ordinary spelling: the joiners of Persian and Indic scripts, and the space of Chinese and Japanese.
_SPELLING = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}\N{IDEOGRAPHIC SPACE}"


def printable(text: object) -> str:
    """Control characters, newlines and changes of direction are spelled out, so that they steer nothing."""
    return "".join(char if char.isprintable() or char in _SPELLING else spelled_out(char) for char in str(text))


def printable_lines(message: str) -> str:
    """Lines after the first are indented, so that a newline in a name cannot begin what looks like another message."""
    first, *rest = map(printable, message.split("\n"))
    return "\n".join([first, *(line if line[:1] in ("", " ") else f"  {line}" for line in rest)])


def spelled_out(char: str) -> str:
    return ascii(char)[1:-1]


def shortened(text: str, most: int) -> str:
    """The middle goes, since names that begin alike differ at the end, which is also where a label has its caveats."""
    if len(text) <= most:
        return text
    head = max(most - 3, 2) // 2
    return f"{text[:head]}...{text[-max(most - 3 - head, 1) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(clauses: Iterable[str]) -> str:
    *firsts, last = [*clauses] or [""]
    return f"{', '.join(firsts)} and {last}" if firsts else last
