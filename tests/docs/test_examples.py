"""Every example in the manual runs, and does what its page says. tests/cli follows the tutorial."""

import re
import shlex
import shutil
import tomllib
from itertools import pairwise, product

import pytest
from matplotlib import pyplot

import fabric
from tests.commands import fabricsim, printed
from tests.docs.pages import EXAMPLES, PAGES, ROOT, TUTORIAL, blocks_of, commands_of, example
from tests.support import SPINE_LEAF, flow, incast, notebook, star, torus, write
from tests.workload.traces.support import Gpu

pytestmark = pytest.mark.slow

REFERENCE = [page for page in PAGES if page != TUTORIAL]
SCENARIO = blocks_of(TUTORIAL, "toml")[0].text.replace('"8MB"', '"100kB"').replace('"500us"', '"5us"')
# The user's own files, that the examples name.
FILES = {
    **dict.fromkeys(("job.toml", "cluster.toml", "training.toml", "mine.toml", "SCENARIO"), SCENARIO),
    **dict.fromkeys(("mine.py", "my_policy.py"), example("Halve the window")),
    **dict.fromkeys(("cables.csv", "fabric.out"), example("peer_port")),
    "websearch.txt": "0 0\n10000 0.6\n1000000 1\n",
    "jobs.swf": "1 0 0 60 2 -1 -1 2 100 -1 1 1 1 1 1 1 -1 -1\n",
}
WIRE = 4178 / 4096  # bytes on the wire for each of payload
# Added to a command, so that it takes a moment. Those with None take minutes or need a cluster, and are only parsed.
SHORTENED = {
    "run": ["--set", "duration=20us"],
    "compare": ["--set", "duration=20us", "--workers", "1", "--seeds", "1"],
    "sweep": ["--set", "duration=20us", "--workers", "1", "--seeds", "1"],
    "bench": ["-b", "8", "-e", "8"],
    "policy check": ["--case", "alone"],
    "calibrate": None,
    "tune": None,
}


def examples(language):
    found = {page: blocks_of(page, language) for page in REFERENCE}
    return [pytest.param(block.text, id=f"{page} {at}") for page in found for at, block in enumerate(found[page])]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    for name in ("profiler-output", "recording"):
        (tmp_path / name).symlink_to(ROOT / "scenarios/traces/recommender")
    gpu = Gpu(0, 16)
    for kernel in ("cached_notify", "dispatch", "combine"):
        gpu.kernel(5, Gpu.NCCL, f"void deep_ep::internode::{kernel}<false>(int)")
    gpu.save(tmp_path / "profiles")
    (tmp_path / "plots").symlink_to(ROOT / "plots")
    shutil.copytree(ROOT / "validation/ns3/cases/lone_25g", tmp_path / "mix")
    (tmp_path / "mix/config-dcqcn.txt").rename(tmp_path / "mix/config.txt")
    yield tmp_path
    pyplot.close("all")


def completed(keys, **settings):
    """With a fabric and traffic, where the example shows only a part of a scenario."""
    hosts = sum(job.get("ranks", 0) for job in keys.get("jobs", []))
    keys = {"topology": SPINE_LEAF | {"leaves": max(4, hosts // 4)}} | keys
    if not keys.keys() & {"jobs", "flows", "background", "scheduler"}:
        keys["flows"] = incast(1, "100kB")
    result = fabric.run(keys, settings=settings)
    assert result.summary["status"] == "completed" and result.summary["makespan_s"] > 0
    return result


@pytest.mark.parametrize("text", examples("toml"))
def test_a_scenario(text):
    keys = tomllib.loads(text)
    summary = completed(keys, **({} if "scheduler" in keys else {"duration": "20us"})).summary
    assert [note for note in summary["assumptions"] if "is unused" in note] == []


@pytest.mark.parametrize("text", examples("csv"))
def test_a_table(text, folder):
    (folder / "table.csv").write_text(text)
    is_trace = "allreduce" in text
    completed({"jobs": [{"trace": "table.csv"}]} if is_trace else {"topology": {"kind": "file", "path": "table.csv"}})


@pytest.mark.parametrize("text", examples("python"))
def test_a_python_file(text, folder):
    (folder / "example.py").write_text(text)
    if "def place(" in text:
        completed({"jobs": [{"ranks": 2, "size": "1kB", "placement": "example.py"}], "scheduler": {}})
    elif "def allreduce(" in text:
        completed({"jobs": [{"ranks": 4, "size": "1MB", "algorithm": "example.py"}]})
    elif re.search(r"^def on_", text, re.MULTILINE):
        completed({"topology": star(5), "flows": incast(4, "1MB"), "policy": "example.py"})
    elif "from torch" in text:
        compile(text, "example.py", "exec")
        pytest.skip("it goes inside the user's own training loop, so only its syntax is checked")
    else:
        assert "fabric" in notebook()(text)


@pytest.mark.parametrize("page", [page for page in REFERENCE if commands_of(page)])
def test_the_commands(page, folder):
    for command in commands_of(page):
        arguments = shlex.split(command, comments=True)[1:]
        extra = next((extra for name, extra in SHORTENED.items() if command.startswith(f"fabricsim {name} ")), [])
        if "[" in command:
            continue  # a synopsis
        if arguments[:2] == ["policy", "new"]:
            (folder / f"{arguments[2]}.py").unlink(missing_ok=True)
        if "mix/config.txt" in arguments:
            extra = []  # it is short, and its flows start late
        is_only_parsed = extra is None or "--scheduler" in arguments
        reply = fabricsim(*arguments, *(["--help"] if is_only_parsed else extra))
        assert reply.status == 0 and reply.out, (command, reply.err)
        if is_only_parsed:
            continue
        for option, value in pairwise(arguments):
            if option == "--policy":
                assert value.removesuffix(".py") in reply.out, command
            elif option == "--draw":
                assert (folder / value).read_bytes().startswith(b"\x89PNG"), command
            elif option == "--out":
                assert fabric.load(value).summary["status"] == "completed", command
            elif option == "report":
                assert "<img" in (folder / value / "report.html").read_text("utf-8"), command


def keys_of(words):
    return tomllib.loads(example(words))


def ring_s(ranks, size_bytes, rate_bps=100e9):
    return 2 * (ranks - 1) / ranks * size_bytes * WIRE * 8 / rate_bps


def test_the_fixed_rate_includes_the_headers():
    result = completed({"policy": {"name": "fixed", "fixed": {"rate": "25Gbps"}}, "flows": incast(1, "10MB")})
    assert result.summary["makespan_s"] == pytest.approx(10e6 * WIRE * 8 / 25e9, rel=0.005)


def test_one_threshold_holds_dctcps_queue_there():
    keys = keys_of('kmin = "300kB"') | {"topology": star(3), "flows": incast(2, "50MB")}
    series = completed(keys).port_series.filter(peer="host2")
    settled = series.filter(series["time_s"].is_between(4e-3, 7e-3))
    assert settled["max_queue_bytes"].median() == pytest.approx(300e3, rel=0.1)


def test_the_placement_fills_leaves_from_the_top_and_waits_for_a_whole_one(folder):
    job = {
        "ranks": 3,
        "size": 0,
        "compute": "1s",
        "placement": write(folder, "top.py", example("def place")),
    }
    jobs = completed({"jobs": [job] * 5, "scheduler": {}}).jobs
    assert jobs["hosts"].to_list()[:4] == [[first, first + 1, first + 2] for first in (12, 8, 4, 0)]
    assert jobs["start_s"].to_list() == pytest.approx([0, 0, 0, 0, 1], abs=1e-3)


def test_the_algorithm_sends_half_each_way_round(folder):
    job = {"ranks": 4, "size": "40MB", "algorithm": write(folder, "both.py", example("def allreduce"))}
    result = completed({"topology": torus(4), "jobs": [job], "policy": "pfc"})
    sent = result.messages.filter(src=0).select("dst", "size_bytes").group_by("dst").sum()
    assert dict(sent.rows()) == {1: 30e6, 3: 30e6}
    assert result.summary["makespan_s"] == pytest.approx(ring_s(4, 20e6), rel=0.04)  # ACKs share the links


def test_the_spreadsheets_table_has_its_units_and_decimal_commas(folder):
    trace = write(folder, "step.csv", example("Size (MB)"))
    collectives = completed({"jobs": [{"trace": trace}], "engine": "flow"}).collectives
    assert collectives.select("ranks", "size_bytes", "start_s").rows() == [(8, 1_234_500_000, pytest.approx(1.5e-3))]


def test_the_traces_first_allreduce_overlaps_the_next_row(folder):
    trace = write(folder, "step.csv", example("overlaps the next row"))
    result = completed({"topology": star(8), "jobs": [{"trace": trace}], "policy": "pfc"})
    assert result.collectives["start_s"].min() == pytest.approx(5e-3)
    assert result.summary["makespan_s"] == pytest.approx(5e-3 + 2 * ring_s(8, 25e6) + 1e-3, rel=0.02)


def test_the_cabling_table_gives_its_names_and_rates():
    result = completed(keys_of('path = "cables.csv"') | {"flows": [flow("gpu01", "gpu02", 4096)]})
    assert result.messages["latency_s"].to_list() == [pytest.approx(2 * (4178 * 8 / 400e9 + 1e-6))]


def test_part_of_a_preset_has_its_servers_and_nics():
    result = completed(keys_of("server.nics"))
    cables = result.ports.filter(result.ports["peer"].str.starts_with("leaf"), result.ports["sent_bytes"] > 0)
    assert result.summary["jobs"][0]["ranks"] == 8 * 8
    assert cables["node"].str.starts_with("spine").not_().sum() == 8 * 2


def test_a_tier_without_ecn_marks_nothing():
    keys = keys_of("tiers.spine") | {"topology": SPINE_LEAF | {"spines": 1}, "policy": "dcqcn"}
    ports = completed(keys | {"flows": [flow(src, 15, "2MB") for src in (0, 1, 4, 8, 12)]}).ports
    (spine,) = ports.filter(node="spine0", peer="leaf3").iter_rows(named=True)
    assert spine["max_queue_bytes"] > 400e3 and spine["marks"] == 0 < ports["marks"].sum()


def test_the_faults_slow_a_host_and_silence_a_link_three_times():
    keys = keys_of("[[faults]]")
    assert completed(keys).summary["makespan_s"] > ring_s(8, 32e6, 40e9)
    across = {"jobs": [], "flows": [flow(0, 4, "40MB")], "policy": "pfc", "network": {"reroute_delay": "0s"}}
    series = completed(keys | across, **{"output.series_interval": "50us", "topology.spines": 1}).port_series
    beyond = series.filter(series["sent_bytes"] > 0, node="spine0", peer="leaf1")
    idle_us = set(range(0, 3500, 50)) - {round(time_s * 1e6) for time_s in beyond["time_s"]}
    assert idle_us == {down + later for down in (1000, 1500, 2000) for later in (50, 100, 150)}


def test_the_marking_rule_marks_every_other_packet_of_a_long_queue():
    policy = str(EXAMPLES / "marking.py")
    summary = completed({"topology": star(3), "flows": incast(2, 1000 * 4096), "policy": policy}).summary
    assert 990 < summary["network"]["marks"] <= 1000  # of 2,000; the first and the last few leave a short queue


def test_a_job_and_a_class_run_their_own_policies():
    keys = keys_of("classes.storage") | {"flows": [flow(8, 9, "1MB", traffic_class="storage")]}
    summary = completed(keys, duration="20us").summary
    assert set(summary["policy"].split("+")) == {"mine", "timely"} and summary["jobs"][0]["policy"] == "mine"


def test_the_recorded_state_has_the_fields_that_were_named():
    series = fabric.run("incast", policy="dcqcn", settings={"output.record": ["alpha", "rate_bps"]}).state_series
    alphas, rates_bps = (series.filter(field=name)["value"] for name in ("alpha", "rate_bps"))
    assert 0 <= alphas.min() < alphas.max() <= 1 and rates_bps.min() < 100e9 / 8 < rates_bps.max() <= 100e9


def test_the_scenario_sends_its_rings_and_its_checkpoint_in_each_variant():
    table = fabric.compare(keys_of("variants.tapered")).table
    assert table["variant"].to_list() == ["tapered", "full-bisection"]
    assert set(table["delivered_bytes"]) == {3 * 2 * 15 * 16e6 + 10e6}
    assert table["turnaround_s"].min() > 3 * (1e-3 + ring_s(16, 16e6))


def test_the_python_interface_gives_what_it_prints(folder):
    names = notebook()(example("fabric.SpineLeaf"))
    assert (names["result"].summary["policy"], names["result"].messages.height) == ("timely", 16 * 15)
    assert sorted(names["comparison"].table.select("policy", "seed").rows()) == list(product(["dcqcn", "pfc"], [1, 2]))
    assert (folder / "tail.png").read_bytes().startswith(b"\x89PNG")


def test_the_sweep_has_a_row_for_each_run_and_loads_the_same():
    table = notebook()(example("fabric.sweep"))["sweep"].table
    assert sorted(table.select("network.mtu", "policy").rows()) == list(product([1024, 4096], ["dcqcn", "pfc"]))
    assert fabric.load("out/mtu").table.equals(table)
    small, large = table.filter(policy="pfc").sort("network.mtu")["turnaround_s"]
    assert small > large > ring_s(4, 1e6)  # more headers


def test_the_rule_of_thumb_finishes_the_incast():
    summary = notebook()(example("env.reset"))["info"]["summary"]
    assert summary["messages"]["delivered_bytes"] == 9 * 10e6
    assert summary["makespan_s"] > 8 * 10e6 * WIRE * 8 / 100e9


def test_a_replay_shows_the_recorded_step_beside_its_own(folder):
    keys = keys_of('trace = "recording"')
    keys["jobs"][0]["trace"] = str(folder / "recording")
    assert re.search(r"recorded.*replayed", printed("run", keys), re.IGNORECASE)


def test_the_background_offers_its_load_in_the_sizes_of_its_file(folder):
    write(folder, "websearch.txt", example("1000000  1"))
    mean_bytes = 0.6 * 10_000 / 2 + 0.4 * (10_000 + 1_000_000) / 2
    assert fabricsim("inspect", "websearch.txt", "--json").json["mean_bytes"] == pytest.approx(mean_bytes)
    sizes = completed(keys_of("[[background]]")).messages["size_bytes"].to_numpy()
    assert abs(sizes.sum() - 0.3 * 16 * 100e9 / 8 * 10e-3) < 4 * (sizes**2).sum() ** 0.5  # four standard errors
