"""What `bench` and `calibrate` print."""

from itertools import groupby
from statistics import fmean
from typing import Any

from rich.console import Console, Group
from rich.text import Text

from fabric.inputs.units import time_text
from fabric.report.cells import describe_in_force
from fabric.report.page import Table
from fabric.report.terminal import WIDTH, bullets, grid, stack, text, toml_to_paste

_COLUMNS = "{:>14} {:>12} {:>9} {:>9}"
_BPS_PER_GB_PER_S = 8e9

_USES = {
    "checked": "Rows marked checked had no part in the fit, and so test it.",
    "outlier": "An outlier took much longer than larger sizes did, and is left out.",
}
_VERDICTS = {
    "no effect": "no effect on these sizes, near the value shown",
    "loose": "other values fit about as well, so use the settings only as a whole",
}

_EXTRAPOLATED = "* Extrapolated from two smaller sizes."


def bench_page(table: dict[str, Any]) -> Group:
    rows = table["rows"]
    title = f"{table['collective']} on {table['ranks']} ranks: algorithm {table['algorithm']}, policy {table['policy']}"
    headings = ("size", "time", "algbw", "busbw"), ("(B)", "(us)", "(GB/s)", "(GB/s)")
    notes = [f"Avg bus bandwidth: {fmean(row['busbw_bps'] for row in rows) / _BPS_PER_GB_PER_S:.2f}"] if rows else []
    if table["status"] != "completed":
        notes += [f"Unfinished ({table['status']}).", *table.get("waiting", [])]
    if any(row["is_extrapolated"] for row in rows):
        notes.append(_EXTRAPOLATED)
    methods = [(method, next(alike)) for method, alike in groupby(rows, lambda row: row["method"])]
    notes += [f"From {row['size_bytes']:,} B: {method}." for method, row in methods if method]
    lines = ["#", *("#" + _COLUMNS.format(*words)[1:] for words in headings), *map(_line, rows), "#"]
    comments = [line for note in [*notes, *table["assumptions"]] for line in _comment(note)]
    heading = [line for each in (title, *describe_in_force(table)) for line in _comment(each)]
    return Group(*heading, *map(text, lines), *comments)


def _line(row: dict[str, Any]) -> str:
    rates = (f"{row[key] / _BPS_PER_GB_PER_S:.2f}" for key in ("algbw_bps", "busbw_bps"))
    return _COLUMNS.format(row["size_bytes"], f"{row['time_s'] * 1e6:.2f}", *rates) + " *" * row["is_extrapolated"]


def calibration_page(found: dict[str, Any]) -> Group:
    title = text(f"{found['collective']} on {found['ranks']} ranks: simulated against measured", "bold")
    if found["status"] != "completed":
        return stack(title, bullets(f"Unfinished ({found['status']})", found["waiting"]))
    rows, parameters = found["rows"], found["parameters"]
    totals = [
        [f"{name} miss", "", "", *(f"{found['residuals'][when][name]:.1%}" for when in ("before", "after")), ""]
        for name in ("mean", "max")
    ]
    legend = [words for use, words in _USES.items() if any(row["use"] == use for row in rows)]
    if any(row["is_extrapolated"] for row in rows):
        legend.append(_EXTRAPOLATED)
    headings = ["size (B)", "measured (us)", "after (us)", "before", "after", ""]
    unknown = [
        f"{names}: {words}."
        for verdict, words in _VERDICTS.items()
        if (names := ", ".join(_name(each) for each in parameters if each["verdict"] == verdict))
    ]
    return stack(
        title,
        Group(grid(Table(headings, [*map(_row, rows), *totals]), None), *(text(words, "dim") for words in legend)),
        grid(Table(["parameter", "before", "after", "error", ""], list(map(_parameter, parameters)))),
        bullets("Not determined by the data", unknown),
        bullets("Warnings", found["warnings"]),
        bullets("Assumptions", found["assumptions"]),
        _to_paste(found),
    )


def step_page(found: dict[str, Any]) -> Group:
    rows = [
        [
            when,
            f"{found[when]:.4g}",
            time_text(found[f"{when}_s"]),
            f"{found[f'{when}_s'] / found['measured_s'] - 1:+.1%}",
        ]
        for when in ("before", "after")
    ]
    return stack(
        text(f"Job {found['job']}: simulated against a measured step of {time_text(found['measured_s'])}", "bold"),
        grid(Table(["", _name(found), "step", "miss"], rows)),
        text(f"Put {_name(found)} = {found['after']:g} in the model, or use --set {found['key']}={found['after']:g}"),
    )


def _row(row: dict[str, Any]) -> list[str]:
    return [
        f"{row['size_bytes']:,}{'*' * row['is_extrapolated']}",
        *(f"{row[key] * 1e6:,.1f}" for key in ("measured_s", "after_s")),
        *(f"{row[key]:+.1%}" for key in ("residual_before", "residual_after")),
        row["use"],
    ]


def _name(parameter: dict[str, Any]) -> str:
    return parameter["key"].rpartition(".")[2]


def _parameter(each: dict[str, Any]) -> list[str]:
    error = (
        "-"
        if each["relative_error"] is None
        else "over 100%"
        if each["relative_error"] > 1
        else f"{each['relative_error']:.0%}"
    )
    return [_name(each), str(each["before"]), str(each["after"]), error, each["verdict"]]


def _to_paste(found: dict[str, Any]) -> Group:
    if not found["settings"]:
        return Group(text("No better settings were found, so there is nothing to change.", "bold"))
    title = "Paste this at the end of the scenario, and remove its own server key"
    return toml_to_paste(title, {"topology": {"server": found["server"]}})


def _comment(words: str) -> list[Text]:
    """Lines that all begin with #, however long the words are."""
    first, *rest = (line.plain.rstrip() for line in text(words).wrap(Console(), WIDTH - len("#   ")))
    return [text(f"# {first}"), *(text(f"#   {line}") for line in rest)]
