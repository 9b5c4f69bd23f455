"""Reads a profile's JSON a batch of events at a time, however it is laid out.

numpy finds where the events end, and msgspec parses those that have arrived whole.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from fabric.inputs.errors import InputError
from fabric.inputs.files import read_chunks
from fabric.inputs.text import MAX_NESTING

# What the use of a value of the wrong kind can raise.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, msgspec.DecodeError)

_T = TypeVar("_T")
_NULL = msgspec.Raw(b"null")
_BLOCK_CHARACTERS = 1 << 18
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_IN_TOP_OBJECT, _IN_EVENTS = 1, 2  # depths of nesting
_BETWEEN_EVENTS = b", \t\r\n"
# The profiler writes its JSON by hand: rates divided by zero stay bare, and names are not always escaped.
_STRING_OR_BARE_WORD = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*"?)|-?(?:inf|nan|Infinity|NaN)\b|N/A', re.DOTALL)
_ESCAPE_OR_STRAY = re.compile(rb'(\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})|[\\\x00-\x1f]')


class Event(msgspec.Struct, gc=False):
    """An entry of `traceEvents`, not yet checked. Most events' `args` are never needed, so they stay text."""

    ph: Any = None
    cat: Any = None
    name: Any = None
    pid: Any = None
    tid: Any = None
    ts: msgspec.Raw = _NULL  # text, since a float would round a time that counts from 1970
    dur: Any = None
    args: msgspec.Raw = _NULL


class Header(msgspec.Struct, rename="camel"):
    """What stands before or after the events."""

    distributed_info: Any = None
    base_time_nanoseconds: Any = 0


_EVENTS = msgspec.json.Decoder(list[Event])
_HEADER = msgspec.json.Decoder(Header)


def explain(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it has no {error}"
    return str(error) if isinstance(error, ValueError | msgspec.DecodeError) else "a value has the wrong type"


class Document:
    """One pass over a file. `header` is known once `batches()` has run out."""

    def __init__(self, file: Path) -> None:
        self.header = Header()
        self._file = file
        self._around_events: list[bytes] = []

    def batches(self) -> Iterator[list[Event]]:
        count, last = 0, None
        try:
            for text in self._runs():
                for batch in _parsed(text):
                    yield batch
                    count, last = count + len(batch), batch[-1]
            self.header = _decoded(_HEADER, b"".join(self._around_events))
        except InputError as error:
            raise InputError(f"{error}{_progress(count, last)}") from None
        except MALFORMED as error:
            reason = re.sub(r" \(byte \d+\)| - at `.*", "", explain(error))  # those places count from the batch
            raise InputError(
                f"{self._file}: the JSON is cut off or damaged ({reason}); export or copy it again"
                f"{_progress(count, last)}"
            ) from None

    def _runs(self) -> Iterator[bytes]:
        """Runs of whole events, with commas between them. The rest of the text is set aside."""
        nesting = _Nesting()
        unfinished: list[bytes] | None = None  # None outside the list of events
        for block in _blocks(self._file):
            places, depths = nesting.brackets(block)
            if depths.max(initial=0) > MAX_NESTING:
                raise ValueError(f"it is nested over {MAX_NESTING} deep")
            start = 0
            if unfinished is None:
                opened = places[depths == _IN_EVENTS] + 1
                start = next((key.end() for key in _EVENTS_KEY.finditer(block) if key.end() in opened), -1)
                self._around_events.append(block if start < 0 else block[:start])
                if start < 0:
                    continue
                unfinished, places, depths = [], places[places >= start], depths[places >= start]
            if len(closed := places[depths == _IN_TOP_OBJECT]):
                yield b"".join((*unfinished, block[start : closed[0]]))
                self._around_events.append(block[closed[0] :])
                unfinished = None
            elif len(ends := places[depths == _IN_EVENTS] + 1):
                yield b"".join((*unfinished, block[start : ends[-1]]))
                unfinished = [block[ends[-1] :]]
            else:
                unfinished.append(block[start:])


class _Nesting:
    """Follows strings and brackets from one block to the next."""

    def __init__(self) -> None:
        self._depth = self._in_string = 0

    def brackets(self, block: bytes) -> tuple[np.ndarray, np.ndarray]:
        """The places of the brackets and braces that are outside strings, and the depth after each."""
        if b"\\" in block:
            block = block.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
        text = np.frombuffer(block, np.uint8)
        quotes = np.packbits(text == ord('"'), bitorder="little")  # eight places to a byte, to count them sooner
        quotes_so_far = np.cumsum(np.bitwise_count(quotes), dtype=np.uint8)  # only odd or even matters
        folded = text | 0x20  # turns brackets, and nothing else, into braces
        places = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
        quotes_before = quotes_so_far[places >> 3] - np.bitwise_count(quotes[places >> 3] >> (places & 7))
        places = places[quotes_before % 2 == self._in_string]
        depths = self._depth + np.cumsum(np.where(folded[places] == ord("{"), 1, -1))
        self._in_string ^= int(quotes_so_far[-1]) % 2 if block else 0
        self._depth = int(depths[-1]) if len(depths) else self._depth
        return places, depths


def _blocks(file: Path) -> Iterator[bytes]:
    """The text as UTF-8, in blocks that end after a comma, so that none ends inside an escape or before a value."""
    held: list[str] = []
    characters = 0
    try:
        for chunk in read_chunks(file):
            characters += len(chunk)
            if characters >= _BLOCK_CHARACTERS and (end := chunk.rfind(",") + 1):
                yield "".join((*held, chunk[:end])).encode()
                held, characters, chunk = [], 0, chunk[end:]
            held.append(chunk)
    except InputError:
        yield "".join(held).encode()  # so that the message can say how far the file goes
        raise
    yield "".join(held).encode()


def _parsed(text: bytes) -> Iterator[list[Event]]:
    """The events of a run. If one is damaged, those before it come first, which shows where it is."""
    if not (text := text.strip(_BETWEEN_EVENTS)):
        return
    try:
        yield _decoded(_EVENTS, b"[%b]" % text)
    except MALFORMED:
        places, depths = _Nesting().brackets(text)
        for start, end in pairwise([0, *places[depths == 0] + 1]):
            yield _decoded(_EVENTS, b"[%b]" % text[start:end].lstrip(_BETWEEN_EVENTS))
        raise


def _decoded(decoder: msgspec.json.Decoder[_T], text: bytes) -> _T:
    try:
        return decoder.decode(text)
    except msgspec.DecodeError:
        return decoder.decode(_STRING_OR_BARE_WORD.sub(_valid_value, text))


def _valid_value(match: re.Match[bytes]) -> bytes:
    if not (string := match[1]):
        return b"null"
    return _ESCAPE_OR_STRAY.sub(lambda escape: escape[1] or b" ", string)


def _progress(count: int, last: Event | None) -> str:
    return (
        f". It can be read up to event {count:,}, {str(last.name)[:80]} at ts {bytes(last.ts).decode()[:30]}"
        if last
        else ""
    )
