"""Single files that are made from a result: a report, a timeline, a drawing."""

import os
import re
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.results.disk import is_real_file, output_path, replace_file, writing

# How each format names its maker: HTML, a timeline, PNG, SVG and PDF.
_MARK = re.compile(
    rb'name="generator" content="fabricsim"|"generator": "fabricsim"|Software\0fabricsim'
    rb"|<dc:title>fabricsim</dc:title>|/Creator \(fabricsim\)"
)
_MARKED_BYTES = 1 << 11  # at the start, but for a PDF


def write_whole(path: Path, content: str | bytes) -> None:
    path = output_path(path)
    check_file(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content.encode(errors="replace") if isinstance(content, str) else content)


def check_file(path: Path) -> None:
    """Refuse to replace anything but an empty file, or one that names fabricsim as its maker."""
    with writing(path):
        if os.path.lexists(path) and not (is_real_file(path) and _is_ours(path)):
            raise InputError(f"{path}: is not fabricsim's, and would be lost; move it away, or choose another name")


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_MARKED_BYTES)
        return not start or bool(_MARK.search(start + file.read() if start.startswith(b"%PDF") else start))
