import gzip

import pytest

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
@pytest.mark.parametrize(("name", "message"), [("absent", "no such file"), ("", "is a folder"), ("cut", "cut off")])
def test_files_that_cannot_be_read(tmp_path, read, name, message):
    (tmp_path / "cut").write_bytes(gzip.compress(b"some text")[:-10])
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)
