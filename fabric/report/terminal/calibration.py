"""What `fabricsim calibrate` prints."""

from typing import Any

from rich.console import Group

from fabric.report.terminal.parts import EXTRAPOLATED, bullets, page, table, text, toml_to_paste

_USES = {
    "checked": "Rows marked checked had no part in the fit, and so test it.",
    "outlier": "An outlier took much longer than larger sizes did, and is left out.",
}
_VERDICTS = {
    "no effect": "no effect on these sizes, near the value shown",
    "loose": "other values fit about as well, so use the settings only as a whole",
}


def calibration_page(found: dict[str, Any]) -> Group:
    title = text(f"{found['collective']} on {found['ranks']} ranks: simulated against measured", "bold")
    if found["status"] != "completed":
        return page(title, bullets(f"Unfinished ({found['status']})", found["waiting"]))
    rows, parameters = found["rows"], found["parameters"]
    totals = [
        [f"{name} miss", "", "", *(f"{found['residuals'][when][name]:.1%}" for when in ("before", "after")), ""]
        for name in ("mean", "max")
    ]
    legend = [words for use, words in _USES.items() if any(row["use"] == use for row in rows)]
    if any(row["is_extrapolated"] for row in rows):
        legend.append(EXTRAPOLATED)
    headings = ["size (B)", "measured (us)", "after (us)", "before", "after", ""]
    unknown = [
        f"{names}: {words}."
        for verdict, words in _VERDICTS.items()
        if (names := ", ".join(_name(each) for each in parameters if each["verdict"] == verdict))
    ]
    return page(
        title,
        Group(table(headings, [*map(_row, rows), *totals]), *(text(words, "dim") for words in legend)),
        table(["parameter", "before", "after", "error", ""], list(map(_parameter, parameters))),
        bullets("Not determined by the data", unknown),
        bullets("Warnings", found["warnings"]),
        bullets("Assumptions", found["assumptions"]),
        _to_paste(found),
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
