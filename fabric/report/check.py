"""What `policy check` writes: its summary, its runs, and a figure with a row for each case."""

from pathlib import Path

from fabric.report.figures.check import check_png
from fabric.results.stored import saving
from fabric.study.batch.results import write_run
from fabric.workbench.battery import REFERENCE, Check

PLOT_FILE = "check.png"


def save_check(check: Check, folder: Path) -> None:
    with saving(folder, check.summary) as draft:
        (draft / PLOT_FILE).write_bytes(check_png(check))
        (draft / "runs").mkdir()
        for case, pair in check.runs.items():
            for run, name in zip(pair, run_folders(case), strict=True):
                write_run(run, draft / "runs" / name)


def run_folders(case: str) -> tuple[str, str]:
    """The policy's, and the reference's. Neither is named by the user."""
    return case, f"{case}-{REFERENCE}"
