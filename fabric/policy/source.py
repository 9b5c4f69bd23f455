"""Runs a policy's Python, and reports what goes wrong there by file and line."""

import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.inputs.files import read_text


def run_file(path: Path) -> types.ModuleType:
    source = read_text(path)
    module = types.ModuleType(f"_fabric_policy_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    with blamed_on(path, "loading the policy"), _importing_from(path.absolute().parent):
        try:
            code = compile(source, str(path), "exec")
        except SyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.msg}; the policy is not valid Python") from None
        exec(code, vars(module))
    return module


@contextmanager
def blamed_on(path: Path, doing: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: {doing} raised {type(error).__name__}: {error}") from None


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Helpers beside the file can be imported. They are then forgotten: the next policy may have others so named."""
    before = set(sys.modules)
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in set(sys.modules) - before:
            top = name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if top not in before and (file == folder / f"{top}.py" or file.is_relative_to(folder / top)):
                del sys.modules[name]
