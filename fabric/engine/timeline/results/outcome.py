"""Adds what was replayed to the outcome of the engine that took the samples."""

from dataclasses import replace

import numpy as np

from fabric.engine.outcome import Outcome, Totals
from fabric.engine.timeline.results.messages import SampledMessages
from fabric.engine.timeline.results.ports import ReplayedTraffic
from fabric.engine.timeline.results.queues import whole_delays, whole_queue_times
from fabric.engine.timeline.tables import Tables
from fabric.plan.plan import Plan
from fabric.workload.trace import Kind

_MOST_OVERFILL = 0.1  # an estimate of a link's traffic may pass its rate by this share, and is then cut to it


def whole_outcome(
    plan: Plan, tables: Tables, own: Outcome, messages: SampledMessages, traffic: ReplayedTraffic
) -> Outcome:
    whole = _totals(tables, "", own.delivered_bytes, messages.part_bytes)
    ports = _port_totals(own, traffic, own.end_ps - plan.program.start_ps)
    for rows in (own.tail_data.messages, own.tail_data.collectives) if own.tail_data else ():
        messages.with_iterations(rows)
    entered = tables["vertices"].compress(tables["vertices"]["is_in"])
    entered = entered[plan.program.ops["kind"][entered["op"]] >= Kind.ALLREDUCE]
    repeats, replayed = messages.repeats(plan.warmup_ps)
    return replace(
        own,
        open_messages=messages.with_iterations(own.open_messages),
        open_collectives=np.stack([entered["op"], entered["iteration"]], axis=1).astype(np.int64),
        delivered_bytes=whole.delivered_bytes,
        unlisted_messages=whole.unlisted_messages,
        unlisted_bytes=whole.unlisted_bytes,
        on_nvlink=_totals(tables, "nvlink_", own.on_nvlink.delivered_bytes, messages.nvlink_part_bytes),
        repeats=repeats,
        packet_delays_ps=own.packet_delays_ps and whole_delays(plan, own.packet_delays_ps, repeats.messages, replayed),
        queue_times=own.queue_times and whole_queue_times(plan, own.queue_times, repeats.messages, replayed),
        counters=_counters(tables, own, ports, traffic.hops),
        ports=ports,
    )


def _totals(tables: Tables, prefix: str, delivered_bytes: int, part_bytes: int) -> Totals:
    """A part counts as the share that it stands for, so that a whole run's totals are exact."""
    patterns, samples = tables["patterns"], tables["samples"]
    is_closed, is_part = samples["finished"] == patterns["members"][samples["pattern"]], samples["share"] < 1
    if tables.progress["finished_ranks"] == tables.progress["ranks"]:
        unlisted = patterns["instances"] - np.bincount(samples["pattern"], ~is_part, len(patterns))
    else:
        parts = np.bincount(samples["pattern"], samples["share"] * (is_part & is_closed), len(patterns))
        unlisted = patterns["replayed"] + parts
    count, size_bytes = (
        round(float((unlisted * patterns[prefix + name]).sum())) for name in ("messages", "size_bytes")
    )
    size_bytes = size_bytes if is_closed.all() else max(size_bytes, part_bytes)
    return Totals(delivered_bytes - part_bytes + size_bytes, count, size_bytes)


def _port_totals(own: Outcome, traffic: ReplayedTraffic, span_ps: int) -> dict[str, np.ndarray]:
    more = traffic.counters()
    if more:
        more["drops"] += more.pop("corrupted")
    more |= {"sent_bytes": traffic.sent_bytes, "busy_ps": traffic.busy_ps}
    more = {name: traffic.shared_out(counts, own.ports[name]) for name, counts in more.items()}
    room_ps, busy_ps = np.maximum(span_ps - own.ports["busy_ps"], 0), more["busy_ps"]
    is_overfull = (busy_ps > room_ps) & (busy_ps - room_ps < _MOST_OVERFILL * span_ps)
    fitting = np.divide(room_ps, busy_ps, out=np.ones(len(room_ps)), where=is_overfull)
    more |= {"sent_bytes": more["sent_bytes"] * fitting, "busy_ps": busy_ps * fitting}
    ports = own.ports | {name: own.ports[name] + _rounded(counts) for name, counts in more.items()}
    return ports | {"paused_ps": np.minimum(ports["paused_ps"], np.maximum(own.ports["paused_ps"], span_ps))}


def _counters(tables: Tables, own: Outcome, ports: dict[str, np.ndarray], hops: float) -> dict[str, int]:
    """Those that no port counts grow with the nearest that one does."""

    def growth(*names: str) -> float:
        before, after = (sum(int(each[name].sum()) for name in names) for each in (own.ports, ports))
        return after / max(before, 1)

    counters, patterns = own.counters, tables["patterns"]
    losses = growth("drops", "trims") or growth("sent_bytes")
    factors = {"retransmits": losses, "timeouts": losses, "discarded_packets": losses, "cnps": growth("cnps_sent")}
    factors["link_retries"] = growth("sent_bytes")
    more = {name: round(counters[name] * max(factor - 1, 0)) for name, factor in factors.items()}
    more["sent_packets"] = round(float((patterns["replayed"] * patterns["packets"]).sum())) + more["retransmits"]
    more |= {"delivered_packets": more["sent_packets"] - more["discarded_packets"], "data_packet_hops": round(hops)}
    return counters | {name: counters[name] + count for name, count in more.items()}


def _rounded(counts: np.ndarray) -> np.ndarray:
    """To whole numbers that keep their sum."""
    whole = np.floor(counts)
    return whole.astype(np.int64) + np.diff(np.rint(np.cumsum(counts - whole)), prepend=0).astype(np.int64)
