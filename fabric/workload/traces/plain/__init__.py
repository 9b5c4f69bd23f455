"""The CSV trace that anyone can write. docs/reference/formats.md defines the format."""

from pathlib import Path

from fabric.inputs.errors import InputError, located
from fabric.inputs.table import Columns, Table, columns_named, find_header
from fabric.inputs.text import lines_of, read_lines
from fabric.workload.trace import Trace
from fabric.workload.traces.common import only_file
from fabric.workload.traces.plain.cells import BLANKS, read_cells
from fabric.workload.traces.plain.ranks import Ranks


def recognises(_file: Path, head: str) -> bool:
    return find_header(lines_of(head), _columns_in) is not None


def read(path: Path, files: list[Path]) -> Trace:
    file = only_file(path, files, "a CSV trace")
    lines = read_lines(file)
    with located(file):
        if (header := find_header(lines, _columns_in)) is None:
            raise InputError("has no header; start it with a line that names the columns rank and op")
        table = Table(lines, header, figures=("size", "duration"))
        table.refuse_other_columns(BLANKS)
        ranks = Ranks(*read_cells(table))
        operations = ranks.operations()
    return Trace(path, "csv", len(operations), operations, ranks.groups)


def _columns_in(headings: list[str]) -> Columns | None:
    columns = columns_named(headings, BLANKS)
    return columns if columns.keys() >= {"rank", "op"} else None
