"""Runs a policy's Python, and reports what goes wrong there by file and line."""

import ast
import linecache
import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.inputs.files import read_text
from fabric.scenario.cells import line_in_cell


def run_file(path: Path) -> types.ModuleType:
    source = read_text(path)
    module = types.ModuleType(f"_fabric_policy_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    # Tracebacks, pdb and the review then see the text that ran, however it was saved and whatever it becomes.
    linecache.cache[str(path)] = len(source), None, [f"{line}\n" for line in source.split("\n")], str(path)
    with blamed_on(path, "loading the policy"), _importing_from(path.absolute().parent):
        try:
            code = compile(source, str(path), "exec", dont_inherit=True)
        except SyntaxError as error:
            raise mistake(path, error.lineno or 1, f"{error.msg}; the policy is not valid Python") from None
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
        words = f"{doing} raised {type(error).__name__}: {error}"
        raise (mistake(path, lines[-1] or 1, words) if lines else InputError(f"{path}: {words}")) from None


def mistake(file: str | Path, line: int, words: str) -> InputError:
    """An error that names a line and shows it."""
    in_cell = line_in_cell(Path(file), line)
    place = f"the cell of {Path(file).stem}, line {in_cell}" if in_cell else f"{file}, line {line}"
    return InputError(f"{place}: {words}\n    {linecache.getline(str(file), line).strip()}".rstrip())


def syntax_of(function: types.FunctionType) -> ast.FunctionDef | None:
    """None for a lambda, or a function with no source."""
    code = function.__code__
    for node in ast.walk(syntax_of_file(code.co_filename)):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name and first_line(node) == code.co_firstlineno:
            return node
    return None


def syntax_of_file(file: str) -> ast.Module:
    linecache.checkcache(file)
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # edited since it was imported
        return ast.Module([], [])


def first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Helpers beside the file can be imported. They are then forgotten: the next policy may have others so named."""
    before = set(sys.modules)
    sys.path.append(str(folder))
    try:
        yield
    finally:
        del sys.path[-1 - sys.path[::-1].index(str(folder))]  # ours, and not an earlier entry for the same folder
        for name in set(sys.modules) - before:
            top = name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if top not in before and (file == folder / f"{top}.py" or file.is_relative_to(folder / top)):
                del sys.modules[name]
