"""What `policy check` writes: its summary, its runs, and a figure with a row for each case."""

import json
from pathlib import Path

from fabric.report.figures.check import check_png
from fabric.results.folders import fresh_folder
from fabric.results.result import SUMMARY_FILE
from fabric.workbench.battery import REFERENCE, Check

PLOT_FILE = "check.png"


def save_check(check: Check, folder: Path) -> None:
    with fresh_folder(folder) as draft:
        (draft / SUMMARY_FILE).write_text(json.dumps(check.summary, indent=2) + "\n")
        (draft / PLOT_FILE).write_bytes(check_png(check))
        with fresh_folder(draft / "runs") as runs:
            for case, pair in check.runs.items():
                for run, name in zip(pair, run_folders(case), strict=True):
                    run.save(runs / name)


def run_folders(case: str) -> tuple[str, str]:
    """The policy's, and the reference's. Neither is named by the user."""
    return case, f"{case}-{REFERENCE}"
