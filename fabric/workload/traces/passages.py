"""Reads a large text file in runs of whole lines."""

from collections.abc import Iterator
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.inputs.files import read_chunks
from fabric.inputs.text import tidied

MAX_UNBROKEN_CHARACTERS = 2**26


def read_passages(file: Path, least_characters: int = 0) -> Iterator[str]:
    """Each ends in a newline."""
    held: list[str] = []
    held_characters = 0
    for chunk in read_chunks(file):
        end = chunk.rfind("\n") + 1 or chunk.rfind("\r", 0, -1) + 1
        held_characters += len(chunk)
        if end and held_characters >= least_characters:
            yield tidied("".join([*held, chunk[:end]]))
            held, held_characters = [chunk[end:]], 0
        elif held_characters > least_characters + MAX_UNBROKEN_CHARACTERS:
            raise InputError(
                f"{file}: has a line of over {MAX_UNBROKEN_CHARACTERS:,} characters; remove it, or copy the file again"
            )
        else:
            held.append(chunk)
    if rest := tidied("".join(held)):
        yield rest.removesuffix("\n") + "\n"
