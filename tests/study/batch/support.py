"""A user's folder in which every input shows in one latency, and none needs compiling."""

import time

import numpy as np
import pytest

import fabric
from tests.support import write

POLICY = """
import os
from pathlib import Path

import numpy as np
from padding import EXTRA

HEADER_BYTES = 1 + EXTRA + int(np.load(Path(__file__).resolve().with_name("weights.npy"))) + int(os.getenv("PAD", 0))
"""
SCENARIO = """
topology = {kind = "file", path = "net.txt"}
jobs = [{trace = "trace"}]
policy = "cc/padded.py"
"""


class Project:
    def __init__(self, folder):
        self.folder = folder
        for name in ("cc", "trace"):
            (folder / name).mkdir(parents=True)
        write(folder, "s.toml", SCENARIO)
        self.set()

    def set(self, own=1, helper=2, weight=4, size=1000, gbps=100):
        write(self.folder, "cc/padded.py", POLICY.replace("= 1 +", f"= {own} +"))
        write(self.folder, "cc/padding.py", f"EXTRA = {helper}\n")
        np.save(self.folder / "cc/weights.npy", weight)
        write(self.folder, "trace/all.csv", f"rank,op,peer,size\n0,send,1,{size}\n1,recv,0,{size}\n")
        write(self.folder, "net.txt", f"3 1 2\n2\n0 2 {gbps}Gbps 1us 0\n1 2 {gbps}Gbps 1us 0\n")

    def compare(self, **options):
        return fabric.compare(self.folder / "s.toml", **{"out": self.folder / "out"} | options)


def latency_s(own=1, helper=2, weight=4, size=1000, gbps=100, header=82):
    return pytest.approx(2 * ((size + header + own + helper + weight) * 8 / (gbps * 1e9) + 1e-6), rel=1e-9)


def latencies_s(comparison):
    return comparison.table["latency_max_s"].to_list()


def reused(comparison):
    return comparison.summary["cost"]["reused_runs"]


def wait_until(is_so, what):
    deadline_s = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline_s, f"waited in vain for {what}"
        time.sleep(0.05)
