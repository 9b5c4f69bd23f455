"""Opens users' files, however they were saved."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fabric.inputs.errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 16
# UTF-32 first: its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    """The file's bytes, unzipped if need be. Failures while reading become an `InputError` too."""
    try:
        with path.open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == _GZIP_MAGIC else raw
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise InputError(f"{path}: is a folder; name a file in it") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip data is cut off or damaged; copy the file again") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None


def encoding_of(start: bytes) -> str:
    """The encoding that a file's first bytes show; UTF-8 if they show none."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    if len(start) >= 4 and (start[0] == start[2] == 0) != (start[1] == start[3] == 0):
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return "utf-8"


def read_text(path: Path) -> str:
    """The file's text, with every line ending as a newline."""
    with open_bytes(path) as stream:
        data = stream.read()
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # what Windows programs save as "ANSI"
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_chunks(path: Path) -> Iterator[str]:
    """The text of a file too large to hold, piece by piece. Bytes that are no characters are replaced."""
    with open_bytes(path) as stream:
        data = stream.read(_CHUNK_BYTES)
        decoder = codecs.getincrementaldecoder(encoding_of(data))(errors="replace")
        while data:
            yield decoder.decode(data)
            data = stream.read(_CHUNK_BYTES)
        yield decoder.decode(b"", final=True)


def read_head(path: Path) -> str:
    """The start of the file's text: enough to recognise a format by."""
    with open_bytes(path) as stream:
        data = stream.read(_CHUNK_BYTES)
    return data.decode(encoding_of(data), errors="replace")
