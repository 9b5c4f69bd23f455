"""Single files that are made from a result. Each names fabricsim as its maker, which tells it from a user's."""

import re
from pathlib import Path

from fabric.results.disk import is_real_file

REPORT_FILE, TIMELINE_FILE = DERIVED_FILES = "report.html", "timeline.json"  # those that an output folder may hold

# In HTML, a timeline, PNG, SVG and PDF.
_MARK = re.compile(
    rb'name="generator" content="fabricsim"|"generator": "fabricsim"|Software\0fabricsim'
    rb"|<dc:title>fabricsim</dc:title>|/Creator \(fabricsim\)"
)
_MARKED_BYTES = 1 << 11  # at the start, but for a PDF


def is_replaceable(path: Path) -> bool:
    """It is ours, or empty."""
    if not is_real_file(path):
        return False
    with path.open("rb") as file:
        start = file.read(_MARKED_BYTES)
        return not start or bool(_MARK.search(start + file.read() if start.startswith(b"%PDF") else start))
