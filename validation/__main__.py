"""Regenerates the pages in validation/results, and their summary: python -m validation [PART ...]

A part is a package here with `section(figures: Path) -> str`.
"""

import argparse
import importlib
import re
import time
from pathlib import Path

from validation.markdown import table

FOLDER = Path(__file__).parent
PARTS = {
    "ns3": "The ns-3 RDMA model",
    "papers": "The DCQCN and TIMELY papers",
    "baselines": "DCTCP, Swift, DART, InfiniBand's control, NSCC, REPS and RCCC",
    "fabrics": "Tofu D, queue pairs and selective repeat",
    "hardware": "Collectives on real machines",
    "training": "Training steps, experts, HPL and victims on real machines",
    "learned": "RL-CC",
    "telemetry": "The HPCC and PowerTCP papers",
}
OVERVIEW = re.compile(r"^\| Against \|.*\n(\|.*\n)*", re.MULTILINE)


def write_part(folder: Path, part: str, text: str) -> None:
    """Writes the part's page, and counts its checks in the summary's table. The rest of the summary stays."""
    pages = {name: folder / "results" / f"{name}.md" for name in PARTS}
    note = f"<!-- Written by `make validation PARTS={part}`. Edit the text in validation/{part}. -->"
    pages[part].write_text(f"# {PARTS[part]}\n\n{note}\n\n{text.strip()}\n", "utf-8")
    rows = [
        [f"[{PARTS[name]}](results/{name}.md)", f"`{name}`", _tally(page.read_text("utf-8"))]
        for name, page in pages.items()
        if page.exists()
    ]
    overview = table(["Against", "Part", "Checks met"], rows).strip() + "\n"
    summary = folder / "README.md"
    summary.write_text(OVERVIEW.sub(overview, summary.read_text("utf-8")), "utf-8")


def _tally(text: str) -> str:
    """A part gives its total in bold, or a count in each row, or a verdict in each row."""
    counts = re.findall(r"\*\*(\d+) of (\d+) checks", text) or re.findall(r"\| (\d+) of (\d+) \|", text)
    counts += [(verdict == "met", 1) for verdict in re.findall(r"\| \**(met|missed)\b", text)]
    return f"{sum(int(met) for met, _ in counts)} of {sum(int(made) for _, made in counts)}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m validation", description="Regenerates validation/results.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default, all")
    chosen = parser.parse_args().parts or PARTS
    for part in set(chosen) - set(PARTS):
        parser.error(f"there is no part {part!r}; choose from {', '.join(PARTS)}")
    for part in chosen:
        started_s = time.perf_counter()
        write_part(FOLDER, part, importlib.import_module(f"validation.{part}").section(FOLDER / "results"))
        print(f"{part}: written in {time.perf_counter() - started_s:.0f} s")


if __name__ == "__main__":
    main()
