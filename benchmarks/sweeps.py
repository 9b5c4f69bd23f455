"""Two workers against one, on this machine's cores and through Dask; and what resuming and comparing cost."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

TARGET = 1.7
SWEEP = ["sweep", "demo", "--vary", "topology.spines=2,4", "--policy", "dcqcn", "--policy", "timely"]
POINTS = 4
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Timed(NamedTuple):
    wall_s: float  # of the whole command, from starting Python to the last file
    summary: dict[str, Any]

    @property
    def results(self) -> list[dict[str, Any]]:
        return [run | {"cost": None} for run in self.summary["runs"]]


def timed(*arguments: object) -> Timed:
    started_s = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "fabric", *map(str, arguments), "--json"], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return Timed(time.perf_counter() - started_s, json.loads(done.stdout))


@contextmanager
def dask_cluster(workers: int, folder: Path) -> Iterator[str]:
    from distributed import Client

    file = folder / f"scheduler{workers}.json"
    with ExitStack() as running:
        for role in (["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * workers):
            command = [sys.executable, "-m", "dask", *role, *LOOPBACK, "--scheduler-file", str(file)]
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | {"TMPDIR": str(folder)})
            running.callback(running.enter_context(process).terminate)
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(workers, timeout=120)
        yield json.loads(file.read_text())["address"]


def report(title: str, one: Timed, two: Timed) -> None:
    print(
        f"{title}: {one.wall_s:.1f} s on one worker, {two.wall_s:.1f} s on two: "
        f"{one.wall_s / two.wall_s:.2f} times (target {TARGET}); same results: {one.results == two.results}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help=f"each makes {POINTS} runs of a few seconds")
    seeds = parser.parse_args().seeds
    sweep = [*SWEEP, "--seeds", seeds]
    small = ["incast", "--policy", "dcqcn", "--set", "duration=100us"]
    timed("compare", *small, "--policy", "timely")  # compiles whatever is not in the cache
    alone, four = timed("run", *small), timed("compare", *small, "--seeds", 4)
    print(f"One tiny run: {alone.wall_s:.2f} s; a comparison of {len(four.results)}: {four.wall_s:.2f} s", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        one, two = (timed(*sweep, "--workers", count, "--out", folder / f"local{count}") for count in (1, 2))
        report(f"{POINTS * seeds} runs, local", one, two)
        again = timed(*sweep, "--out", folder / "local2")
        print(f"Again, reusing {again.summary['cost']['reused_runs']} runs: {again.wall_s:.1f} s", flush=True)
        on_dask = []
        for count in (1, 2):
            with dask_cluster(count, folder) as address:
                on_dask.append(timed(*sweep, "--scheduler", address, "--out", folder / f"dask{count}"))
        report(f"{POINTS * seeds} runs, Dask", *on_dask)
        print(f"Dask's results are the local ones: {on_dask[0].results == one.results}")


if __name__ == "__main__":
    main()
