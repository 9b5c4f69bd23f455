"""How much sooner real jobs are answered than the packet engine could. docs/internals/performance.md has the figures.

The gain is the packet engine's time for the same hops, at its rate on the start of the same run, over all the CPU time.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import fabric
from fabric.engine.packet.engine import PacketEngine
from fabric.engine.protocol import EngineOptions, drive
from fabric.plan.plan import Plan
from fabric.plan.prepare import prepare
from fabric.scenario.files import load_scenario
from fabric.study.execute import Observer, execute

_RATE_CPU_S = 10


def packet_hops_per_s(plan: Plan) -> float:
    engine = PacketEngine(replace(plan, engine="packet"), EngineOptions(), print)
    while not engine.total("data_packet_hops"):
        engine.advance()
    hops, started_s = engine.total("data_packet_hops"), time.process_time()
    for _ in drive(engine, lambda: time.process_time() > started_s + _RATE_CPU_S):
        pass
    return (engine.total("data_packet_hops") - hops) / (time.process_time() - started_s)


def measure(name: str, path: Path, settings: dict[str, Any]) -> None:
    started_s = time.process_time()
    prepared = prepare(load_scenario(path, settings))
    summary = execute(prepared, EngineOptions(), Observer()).summary
    cpu_s, hops, hybrid = time.process_time() - started_s, summary["network"]["data_packet_hops"], summary["hybrid"]
    rate = packet_hops_per_s(prepared.plan)
    peak_gb, p99_us = summary["cost"]["peak_rss_bytes"] / 1e9, summary["fabric_messages"]["latency_s"]["p99"] * 1e6
    print(
        f"{name:28}{hops:9.1e}{rate / 1e6:8.1f}{cpu_s:7.0f}{hops / rate / cpu_s:7.0f}{peak_gb:6.1f}"
        f"{1 - hybrid['skipped_share']:10.2%}{summary['makespan_s']:11.3f}{hybrid['error']:10.2%}{p99_us:12.0f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="+", type=Path)
    parser.add_argument("--variant", action="append", help="only these; by default each one")
    parser.add_argument("--iterations", type=int, help="of the first job")
    options = parser.parse_args()
    more = {"jobs.0.iterations": options.iterations} if options.iterations else {}
    print(f"{'':28}{'hops':>9}{'M/s':>8}{'CPU s':>7}{'gain':>7}{'GB':>6}{'measured':>10}{'makespan':>11}", end="")
    print(f"{'interval':>10}{'p99 msg us':>12}")
    for path in options.scenarios:
        scenario = fabric.load(path)
        assert isinstance(scenario, fabric.Scenario)
        for variant, settings in (scenario.variants or {"": {}}).items():
            if not options.variant or variant in options.variant:
                measure(f"{path.stem} {variant}", path, settings | more)


if __name__ == "__main__":
    main()
