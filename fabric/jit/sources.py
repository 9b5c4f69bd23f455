"""Names compiled code by the source files that it came from."""

import hashlib
import os
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^(?:from|import) (fabric\.[\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
# Compiled code calls nothing in these, so only the numbers that a module imports from them count.
_EDGES = ("fabric.inputs.", "fabric.scenario.")


def digest_of_module(name: str) -> str:
    """A hash of the module's source and that of every module of ours that it imports, directly or not."""
    if name not in _digests:
        sources: dict[str, tuple[str, list[float]]] = {}
        waiting = [name]
        while waiting:
            module = waiting.pop()
            if module not in sources:
                path = _PACKAGE.joinpath(*module.split(".")[1:])
                path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
                _named.add(str(path))
                check_unchanged({str(path)})
                text = path.read_bytes().decode()
                sources[module] = text, list(_numbers_imported_by(text))
                waiting += _imported_by(text)
        _digests[name] = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()
    return _digests[name]


def check_unchanged(paths: set[str] | None = None) -> None:
    """After an edit or an upgrade, what Python has loaded and what would be compiled may not fit each other."""
    for path in paths or _named:
        if _stamp(path) != _stamps.get(path):
            raise RuntimeError(f"{path} has changed since fabricsim was imported; start Python again")


def _imported_by(source: str) -> Iterator[str]:
    for module, names in _IMPORT.findall(source):
        if not module.startswith(_EDGES):
            yield module
            for name in re.findall(r"\w+", names):
                if os.sep.join([str(_PACKAGE), *module.split(".")[1:], f"{name}.py"]) in _stamps:  # noqa: PTH118
                    yield f"{module}.{name}"


def _numbers_imported_by(source: str) -> Iterator[float]:
    for module, names in _IMPORT.findall(source):
        for name in re.findall(r"\b[A-Z_0-9]+\b", names) if module.startswith(_EDGES) else ():
            if isinstance(value := getattr(import_module(module), name, None), int | float):
                yield value


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (thrice as quick, and this is on every start)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _stamp_all() -> dict[str, tuple[int, int] | None]:
    paths = (f"{folder}{os.sep}{name}" for folder, _, names in os.walk(_PACKAGE) for name in names)
    return {path: _stamp(path) for path in paths if path.endswith(".py")}


_stamps = _stamp_all()
_named: set[str] = set()  # the files of every digest so far
_digests: dict[str, str] = {}
