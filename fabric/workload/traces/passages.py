"""Reads a large text file in runs of whole lines."""

from collections.abc import Iterator
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.inputs.files import read_chunks

MAX_LINE_CHARACTERS = 2**26


def read_passages(file: Path, least_characters: int = 0) -> Iterator[str]:
    """Each ends in a newline."""
    held: list[str] = []
    held_characters = 0
    for chunk in read_chunks(file):
        end = chunk.rfind("\n") + 1 or chunk.rfind("\r", 0, -1) + 1
        held_characters += len(chunk)
        if end and held_characters >= least_characters:
            yield _with_newlines("".join([*held, chunk[:end]]))
            held, held_characters = [chunk[end:]], 0
        elif held_characters > least_characters + MAX_LINE_CHARACTERS:
            raise InputError(
                f"{file}: has a line of over {MAX_LINE_CHARACTERS:,} characters; remove it, or copy the file again"
            )
        else:
            held.append(chunk)
    if rest := _with_newlines("".join(held).rstrip("\x1a")):  # DOS tools end a file with that character
        yield rest.removesuffix("\n") + "\n"


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
