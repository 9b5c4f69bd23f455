import gzip
import os
import random
from pathlib import Path
from unicodedata import normalize

import pytest

from fabric.inputs import files
from fabric.inputs.errors import InputError
from fabric.inputs.files import read_chunks, read_head, read_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", [*ENCODINGS, "cp1252"])
def test_text_however_it_was_saved(tmp_path, encoding, compress):
    (tmp_path / "file").write_bytes(compress("10 \xb5s\r\nb\rc\n".encode(encoding)))
    assert read_text(tmp_path / "file") == "10 \xb5s\nb\nc\n"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_chunks_do_not_split_characters(tmp_path, encoding):
    text = "ab" + "\N{EURO SIGN}\N{GRINNING FACE}" * 30_000
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert "".join(read_chunks(tmp_path / "file")) == text
    head = read_head(tmp_path / "file")
    assert head.startswith(text[:1000])
    assert len(head) < len(text)


@pytest.mark.parametrize("read", [read_text, read_head, lambda path: list(read_chunks(path))])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "no such file"),
        ("", "is a folder"),
        ("cut", "cut off"),
        ("pipe", "a pipe or a device"),
        ("/dev/zero", "a pipe or a device"),
        ("a\0b", "no file can have such a name"),
        ("book", "save the sheet as CSV"),
    ],
)
def test_files_that_cannot_be_read(tmp_path, read, name, message):
    (tmp_path / "cut").write_bytes(gzip.compress(b"some text")[:-10])
    (tmp_path / "book").write_bytes(b"PK\x03\x04")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("read", [read_text, lambda path: sum(map(len, read_chunks(path)))])
def test_a_gzip_bomb_is_refused_and_a_repetitive_log_is_not(tmp_path, read):
    (path := tmp_path / "file").write_bytes(gzip.compress(b"\n" * 10**6) * 20_000)  # 20 GB
    with pytest.raises(InputError, match="400 times its size"):
        read(path)
    path.write_bytes(gzip.compress(random.Random(1).randbytes(50).hex().encode() * 120_000))
    assert read(path)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_only_a_file_that_is_read_whole_must_be_small(tmp_path, monkeypatch, compress):
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 1000)
    (path := tmp_path / "file").write_bytes(compress(b"x" * 1001))
    assert "".join(read_chunks(path)) == "x" * 1001
    with pytest.raises(InputError, match="over the limit of 1 kB"):
        read_text(path)


def test_a_file_of_holes_is_refused_at_once(tmp_path):
    (path := tmp_path / "file").touch()
    os.truncate(path, 9 * 10**8)
    with pytest.raises(InputError, match="zero bytes"):
        read_text(path)


@pytest.mark.parametrize(("saved", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_path_however_it_is_spelled(tmp_path, saved, typed):
    (folder := tmp_path / normalize(saved, "r\xe9seau 2")).mkdir()
    (folder / normalize(typed, "c\xe2bles")).write_text("found")
    assert read_text(tmp_path / normalize(typed, "r\xe9seau 2/c\xe2bles")) == "found"
    assert read_text(Path(f"{folder}\\c\xe2bles")) == "found"
