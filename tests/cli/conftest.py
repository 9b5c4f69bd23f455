import json
from typing import NamedTuple

import pytest

from fabric.cli.main import main

TINY = """
[topology]
kind = "star"
hosts = 4

[[flows]]
src = 0
dst = 1
size = 4096
"""


class Reply(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with tiny.toml in it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.toml").write_text(TINY)
    return tmp_path


@pytest.fixture
def cli(folder, capsys):
    """Runs the command in this process."""

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Reply(stop.value.code, *capsys.readouterr())

    return call
