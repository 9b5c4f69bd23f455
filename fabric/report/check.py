"""What `policy check` writes: its summary, its runs, and a figure with a row for each case."""

import json
from pathlib import Path

from fabric.report.figures.check import draw_check
from fabric.results.folders import fresh_folder
from fabric.results.result import SUMMARY_FILE
from fabric.workbench.battery import Check

PLOT_FILE = "check.png"


def save_check(check: Check, folder: Path) -> None:
    with fresh_folder(folder) as draft:
        (draft / SUMMARY_FILE).write_text(json.dumps(check.summary, indent=2) + "\n")
        draw_check(check).savefig(draft / PLOT_FILE, dpi=110)
        with fresh_folder(draft / "runs") as runs:
            for case, (own, reference) in check.runs.items():
                own.save(runs / case)
                reference.save(runs / f"{case}-{check.summary['reference']}")
