"""S1 and S2: Swift holds its target, and survives an incast of more flows than the path has packets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import fabric
from validation import figures
from validation.findings import Finding, above, below, markdown, near
from validation.series import ACK_BYTES, DATA_HEADER_BYTES, carried_gbps, jain_index, queue_kb, simulate

GBPS, PACKET_BYTES = 50, 4096 + DATA_HEADER_BYTES
BASE_RTT_US = 4 + 2 * 8e-3 * (PACKET_BYTES + ACK_BYTES) / GBPS
TARGETS_US = 15, 20, 25, 30, 40, 50, 60, 70
INCAST_MS = 400

TARGETS_SETUP = f"""
    Kumar et al., SIGCOMM 2020, in hardware: 10 hosts each send 10 flows to one at {GBPS} Gb/s, with scaling off. We
    assume one switch, 1 us links and 4096 B payloads, and measure the last quarter of 40 ms. The round trip is the
    empty path's, {BASE_RTT_US:.1f} us, and the mean queue. Throughput includes headers.
"""
INCAST_SETUP = f"""
    The same paper: 5,000 flows into one host, here from 50 hosts, with no flow control and selective repeat. The
    paper's round trip without windows under a packet gives the size of the queue, 12.5 MB, so that figure is no check.
    Its values for flow scaling are not published, and move the round trip; we keep the defaults. The second half of
    {INCAST_MS} ms is measured. Throughput counts each packet once, with its header.
"""


def many_flows(hosts: int, flows_each: int) -> dict[str, Any]:
    return {
        "topology": {"kind": "star", "hosts": hosts + 1, "link_rate": f"{GBPS}Gbps"},
        "flows": [{"src": src, "dst": 0} for src in range(1, hosts + 1) for _ in range(flows_each)],
    }


def rtt_us(queues_kb: np.ndarray) -> float:
    return BASE_RTT_US + float(queues_kb.mean()) * 8 / GBPS


def at_target(target_us: int, duration_ms: int = 40, **params: Any) -> tuple[float, float]:
    """The mean round trip in us, and the throughput in Gb/s."""
    policy = {"name": "swift", "swift": {"base_target": f"{target_us}us", "scaling_range": "0s", **params}}
    result = simulate(duration_ms, 1, **many_flows(10, 10), policy=policy)
    return rtt_us(queue_kb(result).late), carried_gbps(result).level


def judge_target(target_us: int, ours_us: float, gbps: float, cause: str = "") -> list[Finding]:
    findings = [near(f"Round trip, target {target_us} us", target_us, ours_us, "us", 0.15, cause)]
    if target_us >= 25:
        findings.append(above(f"Throughput, target {target_us} us", "full", gbps, "Gb/s", 0.98 * GBPS))
    return findings


def targets(folder: Path) -> str:
    measured = [at_target(target_us) for target_us in TARGETS_US]
    small_us = [at_target(target_us, additive_packets=0.1)[0] for target_us in TARGETS_US]
    step = f"""
        The paper does not give its additive step. The default, one packet, is a common guess, and is large when
        100 flows share 20 to 100 packets. With `additive_packets = 0.1`, the round trip is at most
        {np.abs(np.divide(small_us, TARGETS_US) - 1).max():.0%} off any target.
    """
    findings = [one for us, ours in zip(TARGETS_US, measured, strict=True) for one in judge_target(us, *ours, step)]
    figure, (left, right) = figures.panels(1, 2, "Target (us)", "Mean round trip (us)")
    for ax, ours in zip((left, right), np.transpose(measured), strict=True):
        ax.plot(TARGETS_US, ours, "o-", color=figures.ORANGE, label="Packet engine")
    left.plot(TARGETS_US, small_us, "s-", color=figures.BLUE, label="With a step of 0.1")
    left.plot(TARGETS_US, TARGETS_US, ":", color=figures.BLACK, label="The target")
    right.set(ylabel="Throughput (Gb/s)", ylim=(0, 52))
    picture = figures.save(figure, folder, "swift-targets", "Swift's round trip and throughput by its target")
    return markdown("S1: Swift's target", TARGETS_SETUP, findings, picture)


@dataclass(frozen=True)
class Incast:
    gbps: float
    loss_percent: float
    rtt_us: float
    jain_index: float


def in_incast(
    flows_each: int = 100, duration_ms: int = INCAST_MS, queue_limit: str = "12.5MB", **params: Any
) -> Incast:
    """Counters run from time zero, so a run that stops half-way is taken from the whole."""
    keys = many_flows(50, flows_each) | {
        "policy": {"name": "swift", "swift": params},
        "network": {"flow_control": "none", "recovery": "selective", "queue_limit": queue_limit},
    }
    half_ms = duration_ms / 2
    half = fabric.run(keys | {"duration": f"{half_ms}ms"})
    by_flow = {"series_interval": f"{half_ms}ms", "max_rows": "all"}
    whole = fabric.run(keys | {"duration": f"{duration_ms}ms", "output": by_flow})
    fine = fabric.run(keys | {"duration": f"{duration_ms}ms", "output": {"series_interval": "20us"}})
    sent, drops, delivered = (
        whole.summary["network"][key] - half.summary["network"][key]
        for key in ("sent_packets", "drops", "delivered_packets")
    )
    late = whole.rate_series.filter(pl.col("time_s") > 0)
    rates = np.bincount(late["flow"].to_numpy(), late["goodput_bps"].to_numpy(), 50 * flows_each)
    queues_kb = queue_kb(fine).values
    gbps = delivered * PACKET_BYTES * 8e-6 / half_ms
    return Incast(gbps, 100 * drops / sent, rtt_us(queues_kb[len(queues_kb) // 2 :]), jain_index(rates))


def incast(folder: Path) -> str:
    paced, whole_packets = in_incast(), in_incast(min_packets=1)
    small = in_incast(additive_packets=0.01)
    step = f"""
        With the default step, one ACK under the target takes a window from a few hundredths of a packet to a whole
        one. With `additive_packets = 0.01`, the round trip is {small.rtt_us:.0f} us and the index
        {small.jain_index:.2f}. A flow sends only about 60 packets in the time measured, and the index rises with that
        time; the paper's is not known to us.
    """
    recovery = """
        Here a flow whose one packet is lost stays silent for a timeout, which is longer than the full queue's round
        trip and doubles, and only lost packets are sent again. So the link stays full of new data. We do not know the
        paper's timeouts, or what else held its goodput down.
    """
    findings = [
        near("Throughput", 49.5, paced.gbps, "Gb/s", 0.02),
        below("Loss", "0.0003%", paced.loss_percent, "%", 0.01),
        near("Mean round trip", 110, paced.rtt_us, "us", 0.25, step),
        near("Jain's index", 0.91, paced.jain_index, "", 0.1, step),
        near("Throughput, no window under a packet", 8.7, whole_packets.gbps, "Gb/s", 0.25, recovery),
        near("Loss, no window under a packet", 28.7, whole_packets.loss_percent, "%", 0.25, recovery),
    ]
    return markdown("S2: Swift in a 5,000-to-1 incast", INCAST_SETUP, findings)
