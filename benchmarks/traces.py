"""How fast traces are read, and in how much memory. The target is 20 MB/s, and no more memory than the file's size.

Run it as `python -m benchmarks.traces`.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from benchmarks import kineto
from benchmarks.measure import apart
from fabric.study.execute import peak_rss_bytes
from fabric.workload.traces import inspect_trace, read_trace

RANKS = 8


def write_nccl_log(folder: Path, size_bytes: int) -> None:
    """Nothing but records, which is the most work for a log's size."""
    prefixes = [f"node0:{4000 + rank}:{4000 + rank} [{rank}] NCCL INFO" for rank in range(RANKS)]
    with (folder / "job.log").open("w") as file:
        for rank, prefix in enumerate(prefixes):
            file.write(f"{prefix} comm 0x55b6aa64a9{rank}0 rank {rank} nranks {RANKS} cudaDev {rank} ")
            file.write("nvmlDev 0 busId 17000 commId 0x54fe282d32a87d85 - Init COMPLETE\n")
        for call in count():
            name = ("AllReduce", "AllGather", "ReduceScatter")[call % 3]
            buffer = 0x7F0000000000 + 4096 * call
            for rank, prefix in enumerate(prefixes):
                file.write(
                    f"{prefix} {name}: opCount {call:x} sendbuff {buffer:#x} recvbuff {buffer:#x} "
                    f"count {1024 * (1 + call % 500)} datatype 7 op 0 root 0 comm 0x55b6aa64a9{rank}0 "
                    f"[nranks={RANKS}] stream 0x55b6a98daaf0\n"
                )
            if call % 100 == 0 and file.tell() >= size_bytes:
                return


def write_goal(folder: Path, size_bytes: int) -> None:
    """A ring, in which each rank computes, then passes a message on."""
    with (folder / "job.goal").open("w") as file:
        file.write(f"num_ranks {RANKS}\n")
        for rank in range(RANKS):
            file.write(f"\nrank {rank} {{\nl0: calc 0\n")
            for step in range(size_bytes // (RANKS * 185)):
                last, calc, send, recv = (f"l{3 * step + offset}" for offset in range(4))
                file.write(
                    f"{calc}: calc {1000 + step % 977} cpu 0\n{calc} requires {last}\n"
                    f"{send}: send 524288b to {(rank + 1) % RANKS} tag {step} cpu 0 nic 0\n{send} requires {calc}\n"
                    f"{recv}: recv 524288b from {(rank - 1) % RANKS} tag {step} cpu 0 nic 0\n{recv} requires {last}\n"
                )
            file.write("}\n")


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number // 128)


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(8 * number) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(8 * number + 2) + _varint(len(data)) + data


def _attributes(**values: int | str) -> bytes:
    return b"".join(
        _field(10, _field(1, name) + _field({bool: 27, int: 9, str: 29}[type(value)], value))
        for name, value in values.items()
    )


def write_chakra(folder: Path, size_bytes: int, ranks: int = RANKS) -> None:
    """As converted from PyTorch, with about 450 bytes to a node: two operators, a kernel, and now and then NCCL."""
    tensors = _field(1, "[[2471, 2472, 0, 1048576, 4, 'cuda:0'], [2473, 2474, 0, 1048576, 4, 'cuda:0'], 1]")
    tensors += _field(2, "[[1024, 1024], [1024, 1024], []]") + _field(3, "['Tensor(float)', 'Tensor(float)', 'Int']")
    schema = "aten::add_.Tensor(Tensor self, Tensor other) -> Tensor"
    common = _field(8, tensors) + _field(9, _field(1, "[[2475, 2476, 0, 1048576, 4, 'cuda:0']]"))
    common += _attributes(fw_parent=0, seq_id=0, scope=0, tid=1, fw_tid=0, op_schema=schema)
    operator = _field(3, 4) + common + _attributes(is_cpu_op=True, stream=0)
    kernel = _field(3, 4) + common + _attributes(is_cpu_op=False, stream=7)
    allreduce = _field(3, 7) + common + _attributes(is_cpu_op=False, stream=20, comm_type=0, comm_size=2**24)
    for rank in range(ranks):
        with (folder / f"job.{rank}.et").open("wb") as file:
            file.write(b"\x07" + _field(1, "0.0.4"))
            for id in range(1, size_bytes // (ranks * 450)):
                body = allreduce if id % 300 == 0 else kernel if id % 3 == 0 else operator
                node = (
                    _field(1, id) + _field(2, f"aten::op{id % 97}") + _field(5, _varint(max(id - 1 - (id % 3 == 1), 0)))
                )
                node += _field(7, 3 + id % 400) + body + _attributes(rf_id=id)
                file.write(_varint(len(node)) + node)


def write_chakra_rank(folder: Path, size_bytes: int) -> None:
    write_chakra(folder, size_bytes, ranks=1)


def write_kineto(folder: Path, size_bytes: int) -> None:
    kineto.generate(folder / "job.json", size_bytes, kineto.MIXES["training"])


WRITERS: dict[str, Callable[[Path, int], None]] = {
    "kineto": write_kineto,
    "nccl-log": write_nccl_log,
    "goal": write_goal,
    "chakra": write_chakra,
    "chakra-one-rank": write_chakra_rank,
}
READERS: dict[str, Callable[[Path], object]] = {"inspect": inspect_trace, "replay": read_trace}


def measure(purpose: str, small: Path, large: Path) -> tuple[float, int, int]:
    """CPU seconds, and the process's peak memory before and after. The small trace loads the libraries."""
    READERS[purpose](small)
    before_bytes = peak_rss_bytes()
    started_s = time.process_time()
    READERS[purpose](large)
    elapsed_s = time.process_time() - started_s
    return elapsed_s, before_bytes, peak_rss_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", help=f"of {', '.join(WRITERS)}; by default, all")
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--for", dest="purpose", choices=READERS)
    options = parser.parse_args()
    print(f"{'format':17}{'read for':10}{'file MB':>8}{'MB/s':>7}{'peak MB':>9}{'added MB per file MB':>22}")
    for name in options.formats or WRITERS:
        with tempfile.TemporaryDirectory() as scratch:
            small, large = Path(scratch, "small"), Path(scratch, "large")
            for folder, size_bytes in ((small, 10**5), (large, options.megabytes * 10**6)):
                folder.mkdir()
                WRITERS[name](folder, size_bytes)
            file_mb = sum(file.stat().st_size for file in large.iterdir()) / 1e6
            for purpose in [options.purpose] if options.purpose else READERS:
                cpu_s, before, peak = apart(measure, purpose, small, large)
                figures = f"{file_mb:8,.0f}{file_mb / cpu_s:7.1f}{peak / 1e6:9,.0f}"
                print(f"{name:17}{purpose:10}{figures}{(peak - before) / 1e6 / file_mb:22.2f}", flush=True)


if __name__ == "__main__":
    main()
