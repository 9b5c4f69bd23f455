"""The packet engine beside htsim, on htsim's connection matrices. docs/internals/performance.md has the method."""

import argparse
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.matrices import MatrixFlow, read_matrix, scenario_of
from benchmarks.measure import Contest, Figures, figures_of, run_apart, run_peer, seeds
from fabric.inputs.files import read_text

_OPTIONS = (
    "-strat ecmp_host -paths 1 -queue_type lossless_input -host_queue_type prio -linkspeed 200000 "
    "-mtu 4096 -q 2000 -pfc_thresholds 12 15 -hop_latency 1 -seed 13 -end 1000000"
)
_TOLERANCE = 0.25  # a makespan is set by the worst ECMP collision, and the two hash differently


def run_htsim(program: Path, matrix: Path, hosts: int, flows: list[MatrixFlow], folder: Path) -> Figures:
    (folder / "flows.cm").write_text(read_text(matrix))
    command = [str(program.absolute()), "-tm", "flows.cm", "-nodes", str(hosts), *_OPTIONS.split()]
    printed, cpu_s, peak_bytes = run_peer(command, folder)
    ends_s = np.array(re.findall(r"finished at ([\d.e+]+)", printed), float) / 1e6
    if len(ends_s) != len(flows):
        sys.exit(f"htsim finished {len(ends_s)} of the {len(flows)} flows of {matrix}")
    # It does not say when a flow that awaits a trigger began.
    return Figures(cpu_s, peak_bytes, ends_s.max(), np.nan if any(flow.awaits for flow in flows) else ends_s.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="htsim_roce")
    parser.add_argument("matrices", type=Path, nargs="+", help=".cm files, which may be compressed")
    parser.add_argument("--seeds", type=int, default=3, help="of our side, whose median counts")
    options = parser.parse_args()
    print("htsim's triggers are receive dependencies here.")
    contest = Contest("htsim", _TOLERANCE)
    for matrix in options.matrices:
        hosts, flows = read_matrix(matrix)
        with tempfile.TemporaryDirectory() as name:
            ours = figures_of(run_apart(partial(scenario_of, hosts, flows, Path(name)), seeds(options.seeds)))
            contest.add(matrix.name.split(".")[0], ours, run_htsim(options.program, matrix, hosts, flows, Path(name)))
    contest.conclude()


if __name__ == "__main__":
    main()
