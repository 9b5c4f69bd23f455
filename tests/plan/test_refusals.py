"""What is past a limit or too large for the memory is refused by its key, and the page gives the code's limits."""

import os
import resource
from pathlib import Path

import pytest

import fabric
from fabric.engine.packet.state import MAX_TIMER_CALLS
from fabric.inputs import files, limits, text, units
from fabric.inputs import limits as memory
from fabric.inputs.limits import memory_budget
from fabric.inputs.table import MAX_TITLE_LINES
from fabric.plan import limits as flow_limits
from fabric.plan import thresholds, wires
from fabric.scenario import scenario as scenario_keys
from fabric.scenario import spelling, values
from fabric.study.batch.runner import MAX_WORKERS
from fabric.study.cases import MAX_RUNS, MAX_SEEDS
from fabric.study.execute import MAX_THREADS, Observer
from fabric.study.run import check
from fabric.topology.fabric import MAX_HOSTS, MAX_LINKS
from fabric.workload.traces import common
from fabric.workload.traces.common import MAX_UNBROKEN_CHARACTERS
from fabric.workload.traces.layers import table as layer_table
from fabric.workload.validate import MAX_DEPENDENCIES
from tests.support import flow, star, torus

MB = 10**6
STORED = {"kind": "spine-leaf", "leaves": 2, "hosts_per_leaf": 2, "storage": {"targets": 1}}


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Writes the files that describe a machine."""
    monkeypatch.setattr(memory, "_SYSTEM", tmp_path)

    def write_files(cgroups, limits_by_file, held_pages=0):
        own = {"proc/self/cgroup": cgroups, "proc/self/statm": f"{held_pages} {held_pages} 0 0 0 {held_pages} 0"}
        for name, content in (own | {f"sys/fs/cgroup/{file}": most for file, most in limits_by_file.items()}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write_files


@pytest.mark.parametrize(
    ("cgroups", "limits_by_file"),
    [
        ("0::/", {"memory.max": 90 * MB}),
        ("0::/slurm/job_7/step_0", {"slurm/job_7/memory.max": 90 * MB, "slurm/job_7/step_0/memory.max": "max"}),
        ("0::/a/b", {"a/memory.max": 99 * MB, "a/b/memory.max": 90 * MB, "c/memory.max": 1}),
        ("5:cpu,cpuacct:/x\n4:memory:/docker/abc\n0::/", {"memory/memory.limit_in_bytes": 90 * MB}),
        (
            "4:hugetlb,memory:/slurm/job:7",
            {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/slurm/job:7/memory.limit_in_bytes": 90 * MB},
        ),
    ],
)
def test_the_tightest_cgroup_counts_less_what_is_held(system, cgroups, limits_by_file):
    system(cgroups, limits_by_file, held_pages=100)
    assert memory_budget() == (90 * MB - 100 * os.sysconf("SC_PAGE_SIZE"), "this job's or container's memory limit")


@pytest.mark.parametrize(("kind", "flag"), [(resource.RLIMIT_AS, "-v"), (resource.RLIMIT_DATA, "-d"), (None, None)])
def test_a_ulimit_counts_and_else_the_machine(system, monkeypatch, kind, flag):
    system("", {})
    monkeypatch.setattr(resource, "getrlimit", lambda asked: (90 * MB if asked == kind else resource.RLIM_INFINITY, 0))
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), "this machine's memory"
    assert memory_budget() == ((90 * MB, f"the memory limit of ulimit {flag}") if flag else physical)


def one_flow(topology, size=1, **keys):
    return {"topology": topology, "flows": [flow(0, 1, size)], **keys}


def one_job(hosts, top=None, **keys):
    work = {} if "model" in keys else {"size": 1}
    return {"topology": star(hosts), "jobs": [{"ranks": hosts} | work | keys]} | (top or {})


def cluster(arrivals, **keys):
    arrivals = {"jobs": 3, "over": "365d", "ranks": [2], "duration": "1h"} | arrivals
    return {"topology": STORED, "engine": "flow", "scheduler": {"arrivals": arrivals, **keys}}


FLAPS = {"switch": "switch0", "at": "1us", "until": "2us", "every": "3us", "times": 10_000}
HUGE_SERVER = {"name": "dgx-h100", "gpus": 1024, "nvswitch": False}
LOAD = {"load": 1, "size": 1000}
FLOW = {"engine": "flow"}
PAST_A_LIMIT = [
    (one_flow({"kind": "fat-tree", "k": 1000}), "topology: 250,000,000 hosts"),
    (one_flow(torus(10**6, 10**6)), "topology: .* hosts"),
    (one_flow({"kind": "rail", "servers": 1000, "server": HUGE_SERVER}), "524,800,000 links"),
    (one_flow(star(300), faults=[FLAPS]), "faults.0: 12,000,000 changes"),
    (one_flow(star(2, link_rate="1kbps"), "1TB"), "flows.0.size: .* 30 days"),
    (one_job(2, compute="1d", iterations=100), "jobs.0.iterations: .* 30 days"),
    (
        one_job(2, {"topology": torus(10**6), "engine": "packet"}, ranks=10**6, size="1GB"),
        "jobs.0.size: .* would take days",
    ),
    (one_job(64, jitter=0.1, iterations=10**7), "jobs.0.iterations: 640,000,000 iterations of all ranks"),
    (one_job(20_000, FLOW, collective="alltoall"), "jobs.0.ranks: 399,980,000 connections"),
    ({"topology": star(64), "background": [LOAD | {"stop": "1h"}]}, "background.0.load: .* flows"),
    (cluster({"jobs": 10**7}), "scheduler.arrivals.jobs: 10,000,000 jobs"),
    (cluster({"duration": "1e6d"}), "100 years"),
    (cluster({"duration": "900d"}, checkpoint={"every": "1ps", "size": 1}), "checkpoints"),
]
ALL_TO_ALL = one_job(1000, collective="alltoall")
TOO_LARGE = [
    (one_flow({"kind": "fat-tree", "k": 64}), "topology: 65,536 hosts"),
    (
        one_flow({"kind": "fat-tree", "k": 24}, faults=[{"host": 2 + n, "at": f"{n}us"} for n in range(400)]),
        "faults: the routes round 400",
    ),
    (one_flow(star(100), faults=[FLAPS]), "faults.0: 4,000,000 changes"),
    (ALL_TO_ALL, "jobs.0.ranks: 999,000 connections"),
    (ALL_TO_ALL | FLOW, "jobs.0.ranks: 999,000 connections"),
    (ALL_TO_ALL | {"engine": "hybrid"}, "jobs.0.ranks: 999,000 connections"),
    (ALL_TO_ALL | {"scheduler": {}}, "job job0: jobs.0.ranks: 999,000 connections"),
    (one_job(1000, ranks=10**6, ranks_per_host=1000), "jobs.0.ranks: 1,000,000 ranks"),
    (one_job(8192, algorithm="halving-doubling"), "jobs.0.algorithm: 425,984 steps"),
    (one_job(2, iterations=10**6), "jobs.0.iterations: [0-9,]+ collectives"),
    (one_job(8, {"output": {"max_rows": "all"}}, iterations=10**4), "output.max_rows: 1,120,000 rows"),
    (one_job(64, jitter=0.1, iterations=10**5), "jobs.0.iterations: 6,400,000 iterations of all ranks"),
    (one_job(1024, model="gpt3-175b"), "jobs.0.model: .* operations"),
    ({"topology": star(8), "background": [LOAD | {"stop": "1ms"}] * 2}, "background.0.load: 200,000 flows"),
    (cluster({"jobs": 10**5}), "scheduler.arrivals.jobs: 100,000 jobs"),
]
FITTING = [
    one_job(8, {"duration": "1ms", "output": {"max_rows": "all"}}, iterations=10**7),
    one_job(1000, {"duration": "10us"}, collective="alltoall", algorithm="auto", size="1GB"),
    one_flow(star(8), "1kB", output={"series_interval": "1ns"}),
    one_flow(star(2, link_delay="40ms"), "100GB", network={"mtu": 256, "window": "1MB"}),
    {"topology": star(1000), "flows": [{"src": src, "dst": 999, "stop": "100s"} for src in range(999)]},
]


@pytest.mark.parametrize(("scenario", "words"), PAST_A_LIMIT)
def test_past_a_limit(scenario, words):
    with pytest.raises(fabric.InputError, match=words) as refusal:
        check(fabric.load(scenario), Observer())
    assert "need about" not in str(refusal.value)


@pytest.mark.parametrize(("scenario", "words"), TOO_LARGE)
def test_too_large_for_a_small_container(system, scenario, words):
    system("0::/", {"memory.max": 100 * MB})
    with pytest.raises(fabric.InputError, match=rf"{words}.* need about .* container's memory limit leaves 100 MB; \w"):
        check(fabric.load(scenario), Observer())


@pytest.mark.parametrize("scenario", FITTING)
def test_what_only_looks_large_is_accepted(system, scenario):
    system("0::/", {"memory.max": 300 * MB})
    check(fabric.load(scenario), Observer())


def power(count):
    exponent = len(str(count)) - 1
    return f"10^{exponent}" if count == 10**exponent and exponent > 6 else f"{count:,}"


def test_the_page_gives_every_limit_as_the_code_has_it():
    counts = {
        "Hosts": MAX_HOSTS,
        "Links": MAX_LINKS,
        "Switches, where routes are tables": limits.MAX_ROUTED_SWITCHES,
        "Changes that faults make to ports": limits.MAX_PORT_CHANGES,
        "Ranks, in all jobs": limits.MAX_RUN_RANKS,
        "Background flows": limits.MAX_FLOWS,
        "Operations, on all ranks": limits.MAX_RUN_OPERATIONS,
        "Steps of one algorithm, on all ranks": limits.MAX_PASSES,
        "Connections": limits.MAX_CONNECTIONS,
        "Collectives": limits.MAX_COLLECTIVES,
        "Packets": limits.MAX_PACKETS,
        "Messages, and operations over all iterations": limits.MAX_MESSAGES,
        "Faults": scenario_keys._MAX_FAULTS,
        "Dependencies of a trace": MAX_DEPENDENCIES,
        "Seeds": MAX_SEEDS,
        "Runs": MAX_RUNS,
        "Workers": MAX_WORKERS,
        "Threads of a run": MAX_THREADS,
        "A line of a topology or of measurements": text.MAX_LINE_CHARACTERS,
        "Jobs": limits.MAX_CLUSTER_JOBS,
        "Checkpoints": limits.MAX_CHECKPOINTS,
        "A count, such as `iterations`": values.MAX_COUNT,
        "Ranks of a trace": common.MAX_RANKS,
        "Operations that a short trace may expand to": common.MAX_OPERATIONS,
        "Members of all a trace's groups": common.MAX_MEMBERSHIPS,
        "Pipeline stages of a layer table": layer_table._MAX_STAGES,
        "A line of a log or of GOAL": MAX_UNBROKEN_CHARACTERS,
        "Lines of title above a header": MAX_TITLE_LINES,
        "Calls in a row of timers that restart each other": MAX_TIMER_CALLS,
        "A packet, in bytes": wires._MAX_PACKET_BYTES,
        "Nesting of TOML, XML and JSON": text.MAX_NESTING,
        "Nesting of a scenario's keys": spelling.MAX_NESTING,
    }
    expected = {name: power(count) for name, count in counts.items()} | {
        "A link's delay": units.format_time(limits.MAX_LINK_DELAY_PS / units.PS_PER_S),
        "A job's arrival plus its length": f"{limits.MAX_CLUSTER_YEARS} years",
        "A packet's time along a path": f"{wires._MAX_PATH_S // 86_400} day",
        "A port's headroom or credit": units.format_size(thresholds._MAX_LANE_BYTES),
        "Bytes, on the flow engine": f"{flow_limits._MAX_TOTAL_BYTES // 10**15:,} PB",
        "A size": units.format_size(units.MAX_SIZE_BYTES),
        "A rate": f"{units.format_rate(units.MIN_RATE_BPS)} to {units.format_rate(units.MAX_RATE_BPS)}",
        "Simulated time": f"{units.MAX_TIME_PS // (86_400 * units.PS_PER_S)} days",
        "A file that is read whole": units.format_size(files.MAX_TEXT_BYTES),
        "A file that is read piece by piece, decompressed": units.format_size(files.MAX_UNZIPPED_BYTES),
        "Expansion of a compressed file": f"{files.MAX_EXPANSION} times",
    }
    lines = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text().partition("## Memory")[0].splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:3]] for line in lines if line.startswith("| ")]
    assert {name: limit for name, limit in rows if limit != "Limit"} == expected
