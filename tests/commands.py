"""The command line, run in this process."""

import io
import json
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
import tomli_w

from fabric.cli.main import main


class Reply(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def fabricsim(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return Reply(stop.value.code, out.getvalue(), err.getvalue())


def printed(command, scenario, *options):
    """The page that a command shows for these keys, as one line."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenario.toml")
        path.write_text(tomli_w.dumps(scenario), encoding="utf-8")
        reply = fabricsim(command, path, *options)
    assert reply.status == 0, reply.err
    return " ".join(reply.out.split())


@cache
def listed():
    """The names that a scenario can use, by kind."""
    return fabricsim("list", "--json").json
