"""A run's tables, as data frames."""

from typing import Any

import numpy as np
import polars as pl

from fabric.engine.core.collecting import is_in_fabric
from fabric.engine.outcome import StateSamples
from fabric.engine.packet.tails.slowest import COLLECTIVE_PARTS, MESSAGE_PARTS
from fabric.inputs.units import PS_PER_S
from fabric.jit.records import NEVER, NONE
from fabric.results.record import RunRecord
from fabric.workload.trace import Kind

_STATE_COLUMNS = pl.Schema(
    {"time_s": float, "policy": str, "field": str, "value": float, "job": str, "flow": int, "tag": str}
    | {"connection": int, "src": int, "dst": int, "host": int, "node": str, "port": int, "peer": str}
)


def messages(run: RunRecord) -> pl.DataFrame:
    rows, ops = run.messages, run.program.ops
    posted_ps, is_acknowledged = rows["posted_ps"], rows["acknowledged_ps"] != NEVER
    ranks = ops["rank"][rows["op"]]
    return _frame(
        **_senders(run, ranks),
        operation=_names([kind.label for kind in Kind], ops["kind"][rows["op"]]),
        iteration=rows["iteration"],
        src=run.program.ranks["host"][ranks],
        dst=rows["dst"],
        size_bytes=rows["size_bytes"],
        posted_s=posted_ps / PS_PER_S,
        arrived_s=_seconds(rows["arrived_ps"]),
        acknowledged_s=_seconds(rows["acknowledged_ps"]),
        latency_s=_seconds(rows["arrived_ps"], posted_ps),
        fct_s=_seconds(rows["acknowledged_ps"], posted_ps),
        slowdown=np.where(
            is_acknowledged, (rows["acknowledged_ps"] - posted_ps) / np.maximum(rows["alone_ps"], 1), np.nan
        ),
        in_fabric=is_in_fabric(run.program.schedules.homes, rows),
    )


def collectives(run: RunRecord) -> pl.DataFrame:
    columns = run.collectives
    return _frame(
        job=_job_names(run, columns["job"]),
        iteration=columns["iteration"],
        collective=_names([kind.label for kind in Kind], columns["kind"]),
        ranks=columns["ranks"],
        size_bytes=columns["size_bytes"],
        **_times(columns),
    )


def iterations(run: RunRecord) -> pl.DataFrame:
    columns = run.iterations
    exposed_s = columns["exposed_ps"] / PS_PER_S
    return _frame(
        job=_job_names(run, columns["job"]), iteration=columns["iteration"], **_times(columns), exposed_comm_s=exposed_s
    )


def spans(run: RunRecord) -> pl.DataFrame:
    program, columns = run.program, run.spans.columns(run.outcome.end_ps)
    distinct, which = np.unique(columns["op"], return_inverse=True)
    ops, homes = program.ops[columns["op"]], program.schedules.homes["first_host"][program.ranks["host"]]
    in_fabric = [
        at != NONE and np.ptp(homes[program.ops["rank"][program.members[at : at + count]]]) > 0
        for at, count in program.ops[distinct][["members_at", "members"]].tolist()
    ]
    jobs = program.ranks["job"][ops["rank"]]
    return _frame(
        job=_job_names(run, jobs),
        rank=ops["rank"] - np.array([job.first_rank for job in program.jobs], np.int64)[jobs],
        iteration=columns["iteration"],
        operation=_names([kind.label for kind in Kind], ops["kind"]),
        in_fabric=np.array(in_fabric, bool)[which],
        **_times(columns),
    )


def jobs(run: RunRecord) -> pl.DataFrame:
    program = run.program
    times = (
        "arrival_s",
        "start_s",
        "end_s",
        "turnaround_s",
        "mean_iteration_s",
        "exposed_comm_s",
        "recorded_step_s",
        "replayed_step_s",
    )
    schema: dict[str, Any] = {"name": pl.String, "ranks": pl.Int64, "hosts": pl.List(pl.Int64)} | dict.fromkeys(
        times, pl.Float64
    )
    rows = [
        job
        | {
            "mean_iteration_s": job["iteration_s"]["mean"],
            "hosts": program.ranks["host"][plan.first_rank :][: plan.ranks].tolist(),
        }
        for job, plan in zip(run.summary["jobs"], program.jobs, strict=True)
    ]
    return pl.DataFrame([[row[name] for name in schema] for row in rows], schema, orient="row")


def ports(run: RunRecord) -> pl.DataFrame:
    totals = run.outcome.ports
    return _frame(
        **_port_names(run, np.arange(len(run.fabric.ports))),
        rate_bps=run.fabric.ports.rate_bps,
        sent_bytes=totals["sent_bytes"],
        utilization=totals["busy_ps"] / max(run.makespan_ps, 1),
        **{name: totals[name] for name in ("max_queue_bytes", "marks", "drops")},
        pauses_sent=totals["pauses"],
        paused_s=totals["paused_ps"] / PS_PER_S,
        **{name: totals[name] for name in ("cnps_sent", "cnps_received")},
    )


def port_series(run: RunRecord) -> pl.DataFrame:
    """A port has no row for a bin in which it was idle."""
    table = run.outcome.series.ports
    bins, port = np.nonzero(table["sent_bytes"] | table["peak_bytes"] | table["paused_ps"])
    cells = table[bins, port]
    return _frame(
        **_bin_times(run, bins),
        **_port_names(run, port),
        max_queue_bytes=cells["peak_bytes"],
        sent_bytes=cells["sent_bytes"],
        paused_s=cells["paused_ps"] / PS_PER_S,
    )


def queue_distribution(run: RunRecord) -> pl.DataFrame:
    columns = run.queue_distribution
    return _frame(**_ports_or_nulls(run, columns["port"]), queue_bytes=columns["queue_bytes"], share=columns["share"])


def rate_series(run: RunRecord) -> pl.DataFrame:
    """A rank or flow has no row for a bin in which no ACK came."""
    series = run.outcome.series
    bins, column = np.nonzero((series.rates["lowest_rate_bps"] > 0) | (series.rates["acked_bytes"] > 0))
    cells, ranks, times = series.rates[bins, column], series.watched_ranks[column], _bin_times(run, bins)
    return _frame(
        **times,
        **_senders(run, ranks),
        src=run.program.ranks["host"][ranks],
        rate_bps=np.where(cells["lowest_rate_bps"] > 0, cells["lowest_rate_bps"], np.nan),
        goodput_bps=8 * cells["acked_bytes"] / times["interval_s"],
    )


def tag_series(run: RunRecord) -> pl.DataFrame:
    """A tag has a row for every bin from the start of its first flow to the end of its last."""
    columns = run.goodput.series()
    times, tags = _bin_times(run, columns.pop("bin")), _names(run.goodput.tags, columns.pop("tag"))
    return _frame(**times, tag=tags, **columns)


def state_series(run: RunRecord) -> pl.DataFrame:
    """A row for each bin in which a hook ran, with the value that the last of them left."""
    parts = [_state_rows(run, samples) for samples in run.outcome.states]
    table = pl.concat([pl.DataFrame(schema=_STATE_COLUMNS), *parts], how="diagonal_relaxed")
    return table.sort("field", "policy", "connection", "host", "node", "port", "time_s")


def tail_messages(run: RunRecord) -> pl.DataFrame:
    assert run.outcome.tail_data
    rows = run.outcome.tail_data.messages
    ops = run.program.ops[rows["op"]]
    return _frame(
        **_senders(run, ops["rank"]),
        operation=_names([kind.label for kind in Kind], ops["kind"]),
        iteration=rows["iteration"],
        src=run.program.ranks["host"][ops["rank"]],
        dst=rows["dst"],
        size_bytes=rows["size_bytes"],
        posted_s=rows["start_ps"] / PS_PER_S,
        latency_s=rows["time_ps"] / PS_PER_S,
        **_parts(run, rows, MESSAGE_PARTS),
    )


def tail_collectives(run: RunRecord) -> pl.DataFrame:
    assert run.outcome.tail_data
    rows = run.outcome.tail_data.collectives
    return _frame(
        job=_job_names(run, rows["owner"]),
        iteration=rows["iteration"],
        collective=_names([kind.label for kind in Kind], run.program.ops["kind"][rows["op"]]),
        ranks=rows["ranks"],
        size_bytes=rows["size_bytes"],
        **_times(rows),
        **_parts(run, rows, COLLECTIVE_PARTS),
    )


def queue_shares(run: RunRecord) -> pl.DataFrame:
    assert run.outcome.tail_data
    flows = run.outcome.tail_data.flows
    rows = {name: column[np.lexsort([-flows["share"], flows["port"]])] for name, column in flows.items()}
    return _frame(
        **_port_names(run, rows["port"]),
        **_senders(run, rows["rank"]),
        src=run.program.ranks["host"][rows["rank"]],
        dst=rows["dst"],
        share=rows["share"],
    )


def pause_trees(run: RunRecord) -> pl.DataFrame:
    assert run.outcome.tail_data
    rows = run.outcome.tail_data.pauses
    roots = {f"root_{name}": column for name, column in _port_names(run, rows["root"]).items()}
    return _frame(**roots, **_port_names(run, rows["port"]), paused_s=rows["paused_ps"] / PS_PER_S)


def _parts(run: RunRecord, rows: dict[str, np.ndarray], parts: tuple[str, ...]) -> dict[str, Any]:
    """With the port that is to blame, or nulls."""
    return {f"{part}_s": rows[f"{part}_ps"] / PS_PER_S for part in parts} | _ports_or_nulls(run, rows["port"])


def _ports_or_nulls(run: RunRecord, ports: np.ndarray) -> dict[str, Any]:
    missing = np.flatnonzero(ports < 0)
    return {name: pl.Series(column).scatter(missing, None) for name, column in _port_names(run, ports).items()}


def _state_rows(run: RunRecord, samples: StateSamples) -> pl.DataFrame:
    places: dict[str, Any] = dict(samples.places)
    if "rank" in places:
        places |= _senders(run, places.pop("rank"))
    if "port" in places:
        places |= _port_names(run, places["port"])
    rows = _frame(time_s=samples.time_ps / PS_PER_S, value=samples.values.astype(np.float64), **places)
    return rows.with_columns(policy=pl.lit(samples.policy), field=pl.lit(samples.name))


def _frame(**columns: Any) -> pl.DataFrame:
    return pl.DataFrame(columns, nan_to_null=True).cast({pl.Int32: pl.Int64})


def _names(names: Any, indices: np.ndarray) -> pl.Series:
    """Null where the index is negative."""
    return pl.Series([*names, None], dtype=pl.String).gather(np.maximum(indices.astype(np.int64), -1))


def _job_names(run: RunRecord, jobs: np.ndarray) -> pl.Series:
    return _names([job.name for job in run.program.jobs], jobs)


def _senders(run: RunRecord, ranks: np.ndarray) -> dict[str, Any]:
    jobs = run.program.ranks["job"][ranks]
    flows = pl.Series(-1 - jobs, dtype=pl.Int64).scatter(np.flatnonzero(jobs >= 0), None)
    return {"job": _job_names(run, jobs), "flow": flows, "tag": _names(run.program.flow_tags, -1 - jobs)}


def _port_names(run: RunRecord, port: np.ndarray) -> dict[str, Any]:
    fabric = run.fabric
    node = fabric.ports.node[port]
    return {
        "node": _names(fabric.names, node),
        "port": port - fabric.ports.first[node],
        "peer": _names(fabric.names, fabric.ports.peer_node[port]),
    }


def _seconds(time_ps: np.ndarray, since_ps: np.ndarray | int = 0) -> np.ndarray:
    return np.where(time_ps == NEVER, np.nan, (time_ps - since_ps) / PS_PER_S)


def _times(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    start_ps, end_ps = columns["start_ps"], columns["end_ps"]
    return {"start_s": _seconds(start_ps), "end_s": _seconds(end_ps), "time_s": _seconds(end_ps, start_ps)}


def _bin_times(run: RunRecord, bins: np.ndarray) -> dict[str, np.ndarray]:
    series = run.outcome.series
    start_ps = series.start_ps + bins * series.bin_ps
    return {"time_s": start_ps / PS_PER_S, "interval_s": np.full(len(bins), series.bin_ps / PS_PER_S)}
