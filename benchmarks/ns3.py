"""The packet engine beside the ns-3 RDMA model, on that model's own configs. See docs/internals/performance.md."""

import argparse
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import Contest, Figures, figures_of, run_apart, run_peer, seeds

_TOLERANCE = 0.25  # a makespan is set by the unluckiest flow, and the two mark at random


def run_model(program: Path, config: Path, flows: int) -> Figures:
    with tempfile.TemporaryDirectory() as name:
        folder = shutil.copytree(config.parent, Path(name) / "case", copy_function=shutil.copyfile)
        folder.chmod(0o700)
        _, cpu_s, peak_bytes = run_peer([program.absolute(), config.name], folder)
        (written,) = re.findall(r"^FCT_OUTPUT_FILE\s+(\S+)", config.read_text(), re.MULTILINE)
        start_s, fct_s = np.loadtxt(folder / written, usecols=(5, 6), ndmin=2).T / 1e9
    if len(fct_s) != flows:
        sys.exit(f"ns-3 finished {len(fct_s)} of the {flows} flows of {config}")
    return Figures(cpu_s, peak_bytes, (start_s + fct_s).max() - start_s.min(), fct_s.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the model's `third`, or a script that starts it")
    parser.add_argument("configs", type=Path, nargs="+", help="each beside its topology and flow files")
    parser.add_argument("--seeds", type=int, default=3, help="of our side, whose median counts")
    options = parser.parse_args()
    contest = Contest("ns-3", _TOLERANCE)
    for config in options.configs:
        runs = run_apart(partial(str, config), seeds(options.seeds))
        peer = run_model(options.program, config, runs[0]["messages"]["count"])
        contest.add(f"{config.parent.name} {config.stem.removeprefix('config-')}", figures_of(runs), peer)
    contest.conclude()


if __name__ == "__main__":
    main()
