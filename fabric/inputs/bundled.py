"""The policies and scenarios that ship with the package."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


def bundled(folder: str, suffix: str) -> dict[str, Path]:
    """Files by name. A wheel holds the folder inside the package, a checkout beside it."""
    return dict(_listed(folder, suffix))


@cache
def _listed(folder: str, suffix: str) -> dict[str, Path]:
    inside = _PACKAGE / folder
    root = inside if inside.is_dir() else _PACKAGE.parent / folder
    return {path.stem: path for path in sorted(root.glob(f"*{suffix}"))}
