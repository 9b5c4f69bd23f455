"""How fast a PyTorch profiler trace of a given size is read, and in how much memory."""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import apart
from fabric.study.execute import peak_rss_bytes
from fabric.workload.trace import Kind
from fabric.workload.traces import read_trace

# Operators for each kernel. Public profiles have 2.5 to 5; with none, every byte is about work that must be kept.
MIXES = {"training": 3, "gpu-only": 0}
KERNELS_PER_STEP, KERNELS_PER_ALLREDUCE = 1000, 100
KERNEL = "void at::native::vectorized_elementwise_kernel<4, at::native::Functor%d<float>, std::array<char*, 3ul> >(int)"
SHAPES = {"Input type": ["float", "float"], "Input Dims": [[64, 256, 56, 56], [256]], "Concrete Inputs": ["", ""]}
LAUNCH = {"queued": 0, "device": 0, "context": 1, "registers per thread": 32, "shared memory": 0, "blocks per SM": 5.9}
LAUNCH_SHAPE = {"warps per SM": 23.7, "grid": [784, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 37}
ALLREDUCE = {"Collective name": "allreduce", "In msg nelems": 6553600, "dtype": "Float", "Group size": 8}

Event = dict[str, Any]


def span(category: str, name: str, thread: int, start_us: float, duration_us: float, args: Event) -> Event:
    place = {"pid": 0 if category == "kernel" else 4242, "tid": thread}
    times = {"ts": round(start_us, 3), "dur": round(duration_us, 3)}
    return {"ph": "X", "cat": category, "name": name} | place | times | {"args": args}


def step_events(step: int, operators: int, rng: random.Random) -> Iterator[Event]:
    """A step in which the host sets the pace, so that each kernel becomes three operations of the graph."""
    step_us = 4.2e12 + step * KERNELS_PER_STEP * 100
    yield span("user_annotation", f"ProfilerStep#{step}", 4242, step_us, KERNELS_PER_STEP * 100, {})
    for index in range(KERNELS_PER_STEP):
        number, now_us = step * KERNELS_PER_STEP + index, step_us + index * 100 + rng.uniform(0, 10)
        ids = {"External id": number, "correlation": number}
        name, stream, args = KERNEL % (index % 50), 7, ids | LAUNCH | LAUNCH_SHAPE
        if index % KERNELS_PER_ALLREDUCE == 0:
            name, stream, args = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)", 20, args | ALLREDUCE
            yield span("cpu_op", "record_param_comms", 4242, now_us, 30, ALLREDUCE)
        for depth in range(operators):
            yield span("cpu_op", "aten::add", 4242, now_us + depth, 30 - 2 * depth, {"External id": number} | SHAPES)
        yield span("cuda_runtime", "cudaLaunchKernel", 4242, now_us + 10, rng.uniform(4, 8), ids | {"cbid": 211})
        yield span("kernel", name, stream, now_us + rng.uniform(20, 25), rng.uniform(2, 60), args | {"stream": stream})
        for phase, thread in (("s", 4242), ("f", stream)):
            yield {"ph": phase, "id": number, "pid": 0, "tid": thread, "ts": round(now_us, 3), "cat": "ac2g"}


def generate(file: Path, size_bytes: float, operators: int) -> int:
    """Writes whole steps, an event to a line, until the file is that large. Returns their number."""
    rng, steps = random.Random(1), 0
    with file.open("w") as out:
        out.write('{"distributedInfo": {"rank": 0, "world_size": 8}, "traceEvents": [\n')
        while out.tell() < size_bytes:
            out.write(",\n" * bool(steps) + ",\n".join(map(json.dumps, step_events(steps, operators, rng))))
            steps += 1
        out.write("\n]}")
    return steps


def measure(file: Path) -> tuple[Counter[Kind], float, int]:
    """What was read, the CPU seconds that it took, and the peak memory of the whole process."""
    started_s = time.process_time()
    trace = read_trace(file)
    cpu_s, peak_bytes = time.process_time() - started_s, peak_rss_bytes()
    return Counter(operation.kind for operation in trace.ranks[0]), cpu_s, peak_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--mix", choices=MIXES, action="append", help="both by default")
    options = parser.parse_args()
    print("Target: 1,000 MB within 1,000 MB of memory, at 20 MB/s")
    print(f"{'mix':10}{'file MB':>9}{'operations':>12}{'CPU s':>8}{'MB/s':>7}{'peak MB':>9}")
    for mix in options.mix or MIXES:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "trace.json"
            steps = generate(file, options.megabytes * 1e6, MIXES[mix])
            size_mb = file.stat().st_size / 1e6
            counts, cpu_s, peak_bytes = apart(measure, file)
        if counts[Kind.COMPUTE] + counts[Kind.ALLREDUCE] != steps * KERNELS_PER_STEP:
            raise SystemExit(f"{mix}: wrote {steps * KERNELS_PER_STEP} kernels, and read {counts}")
        print(f"{mix:10}{size_mb:9,.0f}{counts.total():12,}{cpu_s:8.1f}{size_mb / cpu_s:7.1f}{peak_bytes / 1e6:9,.0f}")


if __name__ == "__main__":
    main()
