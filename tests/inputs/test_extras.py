import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from fabric.inputs import extras
from fabric.inputs.errors import InputError

DECLARED = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", sorted(DECLARED.keys() - {"dev"}))
@pytest.mark.parametrize("has_pip", [True, False])
def test_the_command_installs_what_the_project_declares_into_this_python(extra, has_pip, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    monkeypatch.setattr(extras, "find_spec", lambda name: has_pip or None)
    with pytest.raises(InputError, match="No module named 'absent'") as refusal:
        extras.import_extra("absent", extra)
    start = (
        [sys.executable, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", sys.executable]
    )
    assert shlex.split(str(refusal.value).partition("install it with: ")[2]) == [*start, *DECLARED[extra]]
