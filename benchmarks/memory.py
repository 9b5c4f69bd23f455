"""The memory that a run is expected to need, against what it takes. Each case leans on one part of the estimate."""

import argparse
import multiprocessing
from typing import Any

import fabric
from fabric.engine.packet.simulation import Tuning
from fabric.scenario.files import load_scenario
from fabric.study.effort import estimate_effort
from fabric.study.execute import Observer, execute, peak_rss_bytes
from fabric.study.needs import memory_needs
from fabric.study.prepare import prepare
from fabric.workload.volume import estimate_volume

_ONE_FLOW = [{"src": 0, "dst": 1, "size": 1000}]


def _star(hosts: int, **keys: Any) -> dict[str, Any]:
    return {"topology": {"kind": "star", "hosts": hosts, **keys}}


def _job(hosts: int, **keys: Any) -> dict[str, Any]:
    return _star(hosts) | {"jobs": [{"ranks": hosts, "size": 4096, **keys}]}


_ALL_TO_ALL = _job(400, collective="alltoall")
_BACKGROUND = _star(64) | {"background": [{"load": 0.1, "size": 1000, "stop": "2.5ms"}]}
_PORTS = {"topology": {"kind": "fat-tree", "k": 64}, "flows": _ONE_FLOW}
_FLOW, _HYBRID = {"engine": "flow"}, {"engine": "hybrid"}
CASES: dict[str, dict[str, Any]] = {
    "ports": _PORTS,
    "ports, flow": _PORTS | _FLOW,
    "routes": {"topology": {"kind": "rail", "servers": 2048}, "flows": _ONE_FLOW},
    "connections": _ALL_TO_ALL,
    "connections, flow": _ALL_TO_ALL | _FLOW,
    "connections, hybrid": _job(200, collective="alltoall", size="20MB") | _HYBRID | {"duration": "3ms"},
    "background": _BACKGROUND,
    "background, flow": _BACKGROUND | _FLOW,
    "halving-doubling": _job(4096, algorithm="halving-doubling"),
    "folded torus": _job(12_288, algorithm="torus", size="1GB")
    | {"topology": {"kind": "tofu", "shape": [16, 8, 8]}}
    | _FLOW,
    "model": {
        "topology": {"kind": "rail", "servers": 32},
        "jobs": [{"ranks": 256, "model": "gpt3-175b"}],
        "duration": "1us",
    },
    "jitter": _job(2, compute="1us", jitter=0.1, iterations=50_000),
    "iterations": _job(1, compute="1us", iterations=10**6),
    "every row": _job(8, iterations=5000) | {"output": {"max_rows": "all"}},
    "series": {
        "topology": {"kind": "fat-tree", "k": 8},
        "flows": [{"src": 0, "dst": 99, "size": "1MB"}],
        "output": {"series_interval": "5ns"},
    },
    "long links": _star(2, link_delay="50ms") | {"flows": [{"src": 0, "dst": 1, "size": "4GB"}], "policy": "none"},
}


def measure(name: str) -> None:
    before_bytes, model = peak_rss_bytes(), prepare(load_scenario(CASES[name]))
    volume = estimate_volume(model.program, model.fabric)
    expected_bytes = sum(need.size_bytes for need in memory_needs(model, volume, estimate_effort(model, volume)))
    taken_bytes = execute(model, Tuning(), Observer()).summary["cost"]["peak_rss_bytes"] - before_bytes
    print(
        f"{name:22}{expected_bytes / 1e6:12,.0f}{taken_bytes / 1e6:10,.0f}{expected_bytes / taken_bytes:7.2f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    names = parser.parse_args().cases
    for engine in ("packet", "flow", "hybrid"):  # so that no case counts the loading of code
        fabric.run(_star(2) | {"flows": _ONE_FLOW}, engine=engine)
    print(f"{'case':22}{'expected MB':>12}{'taken MB':>10}{'ratio':>7}", flush=True)
    for name in names:
        process = multiprocessing.get_context("fork").Process(target=measure, args=(name,))
        process.start()
        process.join()


if __name__ == "__main__":
    main()
