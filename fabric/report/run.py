"""The page of one run, from its summary."""

import math
from typing import Any

from fabric.inputs.units import format_size, time_text
from fabric.inputs.words import counted
from fabric.report.cells import (
    ENDLESS_HEADINGS,
    SIZE_HEADINGS,
    STATS_HEADINGS,
    assumptions_of,
    describe_in_force,
    endless_cells,
    goodput_cells,
    ratio_text,
    size_cells,
    size_text,
    stats_cells,
    with_footnote,
)
from fabric.report.page import Page, Section, Table
from fabric.report.run_findings import cluster_findings_of, findings_of, warnings_of
from fabric.results.shown import STEP_PARTS, censored_latency, has_only_endless_flows, has_stalled, message_groups
from fabric.study.labels import Summary, policy_label

JOBS, MESSAGES, NETWORK, TAIL, STATE = "Jobs", "Messages", "Network", "Why the tail is long", "Recorded state"
_COUNTERS = {"pauses": "pauses", "marks": "ECN marks", "cnps": "CNPs", "drops": "drops", "retransmits": "retransmits"}
_SCHEDULED_TIMES = {"wait_s": "wait", "run_s": "run", "turnaround_s": "turnaround", "exposed_comm_s": "exposed comm."}


def run_page(run: Summary) -> Page:
    is_scheduled = "scheduler" in run
    return Page(
        title=f"{run['name'] or 'Run'}: {run['status']} after {time_text(run['makespan_s'])} of simulated time",
        setting=[_setting(run), *describe_in_force(run)],
        warnings=list(warnings_of(run)),
        findings=list(cluster_findings_of(run)) if is_scheduled else findings_of(run),
        sections={"What waits on what": Section(list(run["waiting"]))}
        | (_scheduled_sections(run) if is_scheduled else _sections(run))
        | {"Assumptions": Section(assumptions_of([run]))},
        footer=_cost(run),
    )


def _setting(run: Summary) -> str:
    parts = [] if run["engine"] == "flow" else [f"Policy {policy_label(run['policy'], run)}"]
    parts += [counted(run["network"]["hosts"], "host"), f"{run['engine']} engine", f"seed {run['seed']}"]
    if scheduler := run.get("scheduler"):
        parts += [f"queue {scheduler['queue']}", f"placement {scheduler['placement']}"]
    return ", ".join(parts)


def _sections(run: Summary) -> dict[str, Section]:
    return {
        JOBS: with_footnote(
            _jobs(run["jobs"]), _steps(run["jobs"]), _collectives(run["collectives"]["by_job_and_size"])
        ),
        MESSAGES: with_footnote(*_messages(run), *_tags(run)),
        NETWORK: Section(tables=[_network(run)]),
        TAIL: Section(list(run["tail"]["findings"]) if "tail" in run else []),
        STATE: Section(),
    }


def _jobs(jobs: list[dict[str, Any]]) -> Table:
    steps = ["recorded", "replayed"] if any(job["recorded_step_s"] for job in jobs) else []
    rows = []
    for job in sorted(jobs, key=lambda job: -math.inf if job["turnaround_s"] is None else -job["turnaround_s"]):
        ending = ["stalled" if has_stalled(job) else "unfinished", "-"]
        if job["turnaround_s"] is not None:
            ending = [time_text(job["turnaround_s"]), time_text(job["exposed_comm_s"])]
        step_times = [time_text(job[f"{step}_step_s"]) for step in steps]
        rows.append([job["name"], f"{job['ranks']:,}", time_text(job["iteration_s"]["mean"]), *ending, *step_times])
    headings = ["Job", "ranks", "mean iteration", "turnaround", "exposed comm.", *(f"{step} step" for step in steps)]
    return Table(headings, rows)


def _steps(jobs: list[dict[str, Any]]) -> Table:
    slowest_first = sorted((job for job in jobs if job.get("step")), key=lambda job: -sum(job["step"].values()))
    rows = [[job["name"], *(time_text(job["step"][part]) for part in STEP_PARTS)] for job in slowest_first]
    return Table(["Mean iteration", *STEP_PARTS.values()], rows)


def _collectives(kinds: list[dict[str, Any]]) -> Table:
    rows = [
        [f"{kind['job']} {kind['collective']} {format_size(kind['size_bytes'])}", *stats_cells(kind["time_s"])]
        for kind in sorted(kinds, key=lambda kind: -kind["time_s"]["count"] * (kind["time_s"]["mean"] or 0))
    ]
    return Table(["Collective", *STATS_HEADINGS], rows)


def _messages(run: Summary) -> list[Table]:
    tables = []
    if flows := run.get("endless_flows"):
        row = ["endless flows", f"{flows['count']:,}", *endless_cells(flows)]
        tables.append(Table(["Goodput", "flows", *ENDLESS_HEADINGS], [row]))
    groups = {} if has_only_endless_flows(run) else message_groups(run)
    for title, group in groups.items():
        censored = group.get("censored_latency_s")
        rows = [
            ["to arrival", *stats_cells(group["latency_s"])],
            *([["with unfinished", *stats_cells(censored)]] if censored else []),
            ["to the ACK", *stats_cells(group["fct_s"])],
            ["slowdown", *stats_cells(group["slowdown"], ratio_text)],
        ]
        tables.append(Table([title, *STATS_HEADINGS], rows))
    if groups and (delay := run.get("packet_delay_s")) and delay["count"]:
        tables.append(Table(["Packets", *STATS_HEADINGS], [["time in queues", *stats_cells(delay)]]))
    return tables


def _tags(run: Summary) -> list[Table]:
    tags = sorted(run["tags"], key=lambda tag: -(censored_latency(tag)["max"] or 0))
    latencies = [] if has_only_endless_flows(run) else [[tag["tag"], *stats_cells(tag["latency_s"])] for tag in tags]
    streams = [tag for tag in tags if tag["count"] > 1 or tag["completed"] < tag["count"] or run.get("endless_flows")]
    goodputs = [[tag["tag"], f"{tag['count']:,}", *goodput_cells(tag)] for tag in streams]
    return [
        Table(["Latency by tag", *STATS_HEADINGS], latencies),
        Table(["Goodput by tag", "flows", "together", "Jain's index"], goodputs),
    ]


def _network(run: Summary) -> Table:
    network = run["network"]
    figures = {
        "delivered": format_size(run["messages"]["delivered_bytes"]),
        "busiest link": f"{network['max_link_utilization']:.1%}",
    }
    if run["engine"] != "flow":  # whose zeros would mean only that it does not look
        figures["longest queue"] = format_size(network["max_queue_bytes"])
        figures |= {heading: f"{network[key]:,}" for key, heading in _COUNTERS.items()}
    return Table(list(figures), [list(figures.values())], text_columns=0)


def _scheduled_sections(run: Summary) -> dict[str, Section]:
    own, sampling = run["scheduler"], run["scheduler"]["sampling"]
    times = [[label, *stats_cells(own[key])] for key, label in _SCHEDULED_TIMES.items()]
    times.append(["slowdown", *stats_cells(own["slowdown"], _fine_ratio)])
    pairs = [
        [f"{pair['culprit']} delayed {pair['victim']}", time_text(pair["delay_s"]), f"{pair['share_of_run']:.1%}"]
        for pair in own["interference"]
    ]
    counts = "All jobs" if "unfinished" in own else "Completed jobs"
    samples = {"simulated": time_text(sampling["simulated_s"])}
    samples |= {key: f"{sampling[key]:,}" for key in ("samples", "reuses", "changes")}
    return {
        JOBS: with_footnote(Table([counts, *STATS_HEADINGS], times), _by_size(own), _scheduled_jobs(run["jobs"])),
        "Interference": Section(tables=[Table(["Who delayed whom", "by", "of its run"], pairs)]),
        "Sampling": Section(tables=[Table(list(samples), [list(samples.values())], text_columns=0)]),
    }


def _by_size(own: dict[str, Any]) -> Table:
    rows = [
        [
            size_text(size),
            f"{size['jobs']:,}",
            *size_cells(size),
            _fine_ratio(size["slowdown"]) if size["slowdown"] else "-",
        ]
        for size in own.get("by_size", [])
    ]
    return Table(["Ranks", "jobs", *SIZE_HEADINGS, "slowdown"], rows * (len(rows) > 1))


def _scheduled_jobs(jobs: list[dict[str, Any]]) -> Table:
    rows = []
    for job in sorted(jobs, key=lambda job: -(job["slowdown"] or 0)):
        ending = ["unfinished", "-"]
        if job["end_s"] is not None:
            ending = [time_text(job["turnaround_s"]), _fine_ratio(job["slowdown"])]
        times = [time_text(job["wait_s"]), time_text(job["run_s"]), *ending]
        rows.append([job["name"], f"{job['ranks']:,}", *times, f"{job['gpu_utilization']:.0%}", f"{job['failures']:,}"])
    return Table(["Job", "ranks", "wait", "run", "turnaround", "slowdown", "computing", "failures"], rows)


def _fine_ratio(ratio: float) -> str:
    return f"{ratio:,.3f}x"


def _cost(run: Summary) -> str:
    cost = run["cost"]
    return (
        f"Cost: {counted(run['network']['data_packet_hops'], 'packet hop')} in {cost['engine_wall_s']:.2f} s; "
        f"CPU {cost['engine_cpu_s']:.2f} s, set-up {cost['setup_cpu_s']:.2f} s; "
        f"{cost['peak_rss_bytes'] / 1e6:,.0f} MB"
    )
