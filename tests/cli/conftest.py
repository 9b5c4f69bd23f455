import pytest

from tests.commands import fabricsim

TINY = """
[topology]
kind = "star"
hosts = 4

[[flows]]
src = 0
dst = 1
size = 4096
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with tiny.toml in it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.toml").write_text(TINY)
    return tmp_path


@pytest.fixture
def cli(folder):
    """The command line, in that folder."""

    return fabricsim
