"""Logs with a line of headings: sacct's, and CSV files, each of which names its columns in its own way."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from fabric.cluster.logs import sacct
from fabric.cluster.logs.cells import Notation, is_unknown
from fabric.cluster.logs.entries import Entry, Log
from fabric.inputs.errors import InputError, suggest

# In order of preference, less case, spaces and punctuation.
_USUAL = {
    "name": "jobid jobidraw id job name jobname",
    "submit": "submit submittime submissiontime submitted submittedtime submits arrival arrivaltime arrivals",
    "duration": "duration durations runtime runtimes runs elapsedraw elapsed executiontime",
    "start": "start starttime started",
    "end": "end endtime ended finishtime",
    "gpus": "gpus numgpu numgpus gpunum ngpus gpucount gpusreq gpu ranks",
    "nodes": "nnodes allocnodes nodes numnodes nodenum nodecount nodesreq",
    "processors": "ncpus alloccpus processors numprocessors processorsreq procs cpus numcpus cpunum cores",
    "estimate": "timelimit wallclockreq requestedtime estimate",
    "label": "modelname model jobname name",
    "tres": "alloctres reqtres",
}
_UNITS = ("gpus", "nodes", "processors")
_TOTALS = ("total", "totals", "grandtotal", "sum")
_MOST_TITLE_LINES = 100
_FIX = 'scheduler.log.columns can name other headings, as in columns = {submit = "queued_at"}'


class Header(NamedTuple):
    line: int  # counted from 1
    delimiter: str  # a space for columns of fixed width
    headings: list[str]  # plain
    fields: dict[str, int]  # the column of each

    @property
    def is_sacct(self) -> bool:
        return "submit" in self.headings and bool({"jobid", "jobidraw"} & set(self.headings))


def find_header(lines: Sequence[str], columns: Mapping[str, str]) -> Header | None:
    """The first line that has a time of submission, and a length or a size. Whatever stands above it is a title."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], start=1):
        is_ruled = number < len(lines) and sacct.ruled_columns(lines[number])
        for delimiter in " " if is_ruled else ",;\t|":
            headings = [_plain(cell) for cell in (line.split() if is_ruled else line.split(delimiter))]
            fields = {}
            for field, usual in _USUAL.items():
                names = [_plain(columns[field])] if field in columns else usual.split()
                if found := [headings.index(name) for name in names if name in headings]:
                    fields[field] = found[0]
            if "submit" in fields and fields.keys() & {"duration", "end", *_UNITS}:
                return Header(number, delimiter, headings, fields)
    return None


def read_table(path: Path, lines: Sequence[str], columns: Mapping[str, str]) -> Log:
    header = _checked_header(path, lines, columns)
    rows = [
        (line, {field: cells[at] for field, at in header.fields.items() if not is_unknown(cells[at])})
        for line, cells in _records(path, lines, header)
    ]
    figures = (cell for _, row in rows for field, cell in row.items() if field not in ("name", "label", "tres"))
    notation, notes = Notation(figures, header.delimiter), []
    if notation.find_days([row[field] for _, row in rows for field in ("submit", "start", "end") if field in row]):
        notes.append("The log's times look like a spreadsheet's dates, and are read as days.")
    if header.is_sacct:
        jobs = {
            (row.get("name"), row.get("submit")): (line, row) for line, row in rows if "." not in row.get("name", "")
        }
        if len(jobs) < len(rows):
            notes.append(f"{len(rows) - len(jobs):,} rows are steps of a job, or repeat one, and are not counted.")
        rows = list(jobs.values())
    entries = [_entry(f"{path}: line {line}", row, number, notation) for number, (line, row) in enumerate(rows)]
    return Log("sacct" if header.is_sacct else "csv", entries, notes)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _checked_header(path: Path, lines: Sequence[str], columns: Mapping[str, str]) -> Header:
    if (header := find_header(lines, columns)) is None:
        raise InputError(f"{path}: is not SWF, and no line has headings for a job's submit time and duration; {_FIX}")
    place, fields = f"{path}: line {header.line}", header.fields.keys()
    for field in sorted(columns.keys() - fields):
        fix = suggest(_plain(columns[field]), header.headings)
        raise InputError(f"{place}: has no column {columns[field]!r}, which columns.{field} names; {fix}")
    if "duration" not in fields and not {"start", "end"} <= fields:
        raise InputError(f"{place}: has no column of durations, nor a start and an end; {_FIX}")
    if not fields & {*_UNITS, "tres"}:
        raise InputError(f"{place}: has no column of GPUs, nodes or processors; {_FIX}")
    if named := columns.keys() & set(_UNITS):  # the user's choice of size is the only one
        return header._replace(
            fields={f: at for f, at in header.fields.items() if f in named or f not in (*_UNITS, "tres")}
        )
    return header


def _records(path: Path, lines: Sequence[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """A cell for each heading, of every row but blank ones, comments, totals and repeats of the header."""
    width, is_raw = len(header.headings), header.is_sacct and header.delimiter == "|"
    for line, given in _split(path, lines, header):
        cells = [cell.strip() for cell in given]
        is_repeat = (
            bool(cells) and _plain(cells[0]) == header.headings[0] and list(map(_plain, cells)) == header.headings
        )
        if is_repeat or not "".join(cells).strip("-:` ") or _plain(cells[0]) in _TOTALS:
            continue
        if is_raw and len(cells) > width:
            cells = sacct.rejoined(cells, header.headings) or cells
        if any(cells[width:]):
            raise InputError(
                f"{path}: line {line}: has {len(cells)} values under {width} headings; "
                f"put quotes round a value that holds {header.delimiter!r}, or remove it"
            )
        if len(cells) <= max(at for field, at in header.fields.items() if field not in ("estimate", "label")):
            raise InputError(f"{path}: line {line}: has {len(cells)} values under {width} headings; mend or remove it")
        yield line, [cell for cell, _ in zip_longest(cells[:width], header.headings, fillvalue="")]


def _split(path: Path, lines: Sequence[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    body = ["" if line.lstrip().startswith("#") else line for line in lines[header.line :]]
    if header.delimiter == " ":
        spans = sacct.ruled_columns(body[0])
        yield from enumerate(([line[span] for span in spans] for line in body), start=header.line + 1)
        return
    is_unquoted = header.delimiter == "|" and '"' not in lines[header.line - 1]
    quoting: Any = csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL
    reader = csv.reader(
        (f"{line}\n" for line in body), delimiter=header.delimiter, quoting=quoting, skipinitialspace=True
    )
    line = header.line + 1
    try:
        for cells in reader:
            if sum(cell.count("\n") for cell in cells) > reader.line_num + header.line - line:
                raise InputError(f"{path}: line {line}: a quote is never closed; close or remove it")
            yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}: line {line}: {error}; look for a quote that is never closed") from None


def _entry(place: str, row: dict[str, str], number: int, notation: Notation) -> Entry:
    def read(field: str, parse: Callable[[str], float]) -> float | None:
        try:
            return parse(row[field]) if field in row else None
        except ValueError as error:
            raise InputError(f"{place}: {field}: {error}") from None

    duration_s = read("duration", notation.length_s)
    if duration_s is None and row.keys() >= {"start", "end"}:
        duration_s = (read("end", notation.moment_s) or 0) - (read("start", notation.moment_s) or 0)
    counts = {unit: int(read(unit, notation.count) or 0) for unit in _UNITS}
    counts["gpus"] = counts["gpus"] or sacct.gpus_in(row.get("tres", ""))
    unit = next((unit for unit in _UNITS if counts[unit]), "gpus")
    estimate_s = read("estimate", notation.length_s)
    return Entry(
        row.get("name", str(number)),
        read("submit", notation.moment_s),
        max(duration_s or 0, 0),
        counts[unit],
        unit,
        estimate_s if estimate_s and estimate_s > 0 else None,
        row.get("label", ""),
    )
