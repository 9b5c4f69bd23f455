"""Public traces, against the facts that an independent script found in them."""

import gzip
import json
from functools import cache

import pytest

from fabric.workload.traces import describe_groups, describe_trace, inspect_trace, is_trace, read_trace
from tests.workload.traces.support import play_alone, play_together, transfers

DLRM, DDP = "kineto/dlrm-8ranks", "kineto/ddp-rank0-of-2.json.gz"
# The ranks recorded, the job's size, and what each of those ranks sends.
FACTS = {
    DLRM: (range(8), 8, {"allreduce": (3, 2_485_252), "alltoall": (5, 64_448)}),
    DDP: ([0], 2, {"allreduce": (15, 306_684_384), "broadcast": (6, 638_712)}),
    "kineto/recsys-rank3-of-8.json.gz": ([3], 8, {"allreduce": (18, 1_200_223_224), "alltoall": (42, 3_865_189_408)}),
    "kineto/no-shapes-rank1-of-2.json.gz": ([1], 2, {"allreduce": (2020, None)}),
    "chakra/pytorch-2ranks": ([0, 1], 2, {"allreduce": (2, 8_589_934_592)}),
    "chakra/ddp-rank0": ([0], 1, {"allreduce": (5, 102_228_128), "broadcast": (2, 212_904)}),
    "chakra/allreduce-8": (range(8), 8, {"allreduce": (1, 1_048_576)}),
    "chakra/ring-sendrecv-8": (range(8), 8, {"send": (14, 1_835_008), "recv": (14, 1_835_008)}),
    "chakra/groups-8": (range(8), 8, {"allgather": (5, 5_242_880), "reducescatter": (5, 5_242_880)}),
    "chakra/old-no-header": ([0], 1, {"allreduce": (54, 102_011_648)}),
}


@pytest.fixture(scope="module")
def sample(shared):
    return cache(lambda name: read_trace(shared / "samples" / name))


def traffic(trace, rank):
    totals = describe_trace(trace)["per_rank"][str(rank)]
    return {kind: (each["count"], each["bytes"]) for kind, each in totals.items() if each["count"] and "bytes" in each}


def timings(file):
    """A profile's rank, the start and length of its steps, and the durations of its collectives."""
    profile = json.loads(gzip.decompress(file.read_bytes()))
    events = sorted((event for event in profile["traceEvents"] if event["ph"] == "X"), key=lambda event: event["ts"])
    steps = [event for event in events if event["name"].startswith("ProfilerStep") and "gpu" not in event["cat"]]
    durations = [event["dur"] for event in events if event["name"].startswith("ncclKernel")]
    start_us, end_us = steps[0]["ts"], steps[-1]["ts"] + steps[-1]["dur"]
    return profile["distributedInfo"]["rank"], start_us, end_us - start_us, durations


@pytest.mark.parametrize("name", FACTS)
def test_traffic(sample, name):
    ranks, world_size, expected = FACTS[name]
    trace = sample(name)
    assert (list(trace.ranks), trace.world_size) == (list(ranks), world_size)
    assert [traffic(trace, rank) for rank in ranks] == [expected] * len(ranks)


@pytest.mark.parametrize(
    ("name", "kind", "count", "time_us"),
    [
        (DLRM, "compute", 237, 1034),
        ("chakra/pytorch-2ranks", "compute", 40, 104_141),
        ("chakra/pytorch-2ranks", "gap", 1592, 9147),
        ("chakra/ddp-rank0", "compute", 1209, 292_828),
        ("chakra/old-no-header", "compute", 161, 1_082_450),
    ],
)
def test_compute(sample, name, kind, count, time_us):
    assert describe_trace(sample(name))["per_rank"]["0"][kind] == {"count": count, "time_s": time_us / 1e6}


def test_kernel_names_do_not_mislead(sample):
    trace = sample("kineto/sampled-2-of-128")
    assert trace.world_size == 128
    assert [traffic(trace, rank) for rank in (0, 1)] == [
        {"allreduce": (4, 314_195_708), "alltoall": (4, 850_250_752), "allgather": (2, 33_554_432)},
        {"allreduce": (4, 284_846_792), "alltoall": (4, 745_202_432), "allgather": (2, 33_554_432)},
    ]


def test_all_reduces_that_bypass_nccl(sample):
    trace = sample("kineto/b200-rank0-of-8.json.gz")
    totals = traffic(trace, 0)
    assert (totals["allgather"], totals["allreduce"][0], trace.groups) == ((1, 50_272), 73, {"3": tuple(range(8))})


def test_groups(sample, shared):
    assert [each.group for each in transfers(sample("chakra/pytorch-2ranks"))] == ["1", "2"]
    trace = sample("chakra/groups-8")
    assert [trace.groups[each.group] for each in trace.ranks[5] if each.group] == [(4, 5, 6, 7)] * 2
    groups = describe_groups(shared / "samples/chakra/groups-with-comments.json")["groups"]
    assert (len(groups), len(groups["0"])) == (21, 16)


@pytest.mark.parametrize(("name", "steps"), [(DLRM, 1), (DDP, 3)])
def test_recorded_collective_times_give_each_ranks_recorded_steps(sample, name, steps):
    trace = sample(name)
    assert trace.steps == steps
    for file in trace.path.iterdir() if trace.path.is_dir() else [trace.path]:
        rank, _, steps_us, durations_us = timings(file)
        assert max(play_alone(trace.ranks[rank], durations_us)) == pytest.approx(steps_us, rel=0.001)


def test_dlrm_with_its_waiting_taken_out_gives_the_recorded_step(sample):
    """The waits for other ranks must come back from the dependencies alone."""
    trace = sample(DLRM)
    ranks, starts_us, _, recorded_us = zip(*map(timings, trace.path.iterdir()), strict=True)
    fastest_us = [min(each) for each in zip(*recorded_us, strict=True)]
    as_recorded = {rank: start_us - max(starts_us) for rank, start_us in zip(ranks, starts_us, strict=True)}
    step_us = trace.recorded_step_s * 1e6
    assert play_together(trace, fastest_us.__getitem__, as_recorded) == pytest.approx(step_us, rel=0.002)
    # Started together, the early ranks lose the head start that hid their slower hosts.
    assert step_us < play_together(trace, fastest_us.__getitem__) < 1.1 * step_us


def test_pytorch_2ranks_alternates_compute_and_communication(sample):
    trace = sample("chakra/pytorch-2ranks")
    free_us = play_together(trace, lambda _: 0)
    assert 104_141 <= free_us <= 104_141 + 9147
    assert play_together(trace, lambda _: 19_899) == pytest.approx(free_us + 2 * 19_899)
    assert trace.recorded_step_s * 1e6 == pytest.approx(free_us + 2 * 19_899, rel=0.01)


def test_the_ring_of_sends_finishes(sample):
    assert play_together(sample("chakra/ring-sendrecv-8"), lambda _: 100) == 14 * 100 + 7 * 7


@pytest.mark.parametrize(
    ("name", "ranks", "layers", "compute_ns", "written"),
    [
        ("astra-text/Resnet50_DataParallel.txt", None, 54, 1_095_314, {"ALLREDUCE": (54, 102_011_648)}),
        (
            "astra-text/DLRM_HybridParallel.txt",
            None,
            8,
            51_678,
            {"ALLREDUCE": (7, 3_191_808), "ALLTOALL": (2, 196_608)},
        ),
        ("astra-text/Transformer_HybridParallel.txt", None, 57, 548_942_542, {"ALLGATHER": (8, 887_422_976)}),
        ("simai-workload/microAllReduce.txt", 8, 2, 1_112_004, {"ALLREDUCE": (2, 83_886_080)}),
        ("simai-workload/all_reduce.txt", None, 19, 57, {"ALLREDUCE": (19, 2_147_479_552)}),
        ("simai-workload/gpt13b_tp8_sp.txt", None, 172, 363_836_033, {"ALLGATHER": (161, 6_604_062_720)}),
        (
            "simai-workload/workload_analytical.txt",
            9216,
            1789,
            4_542_795_477,
            {"ALLTOALL_EP": (768, 77_309_411_328), "REDUCESCATTER": (793, 92_588_605_440)},
        ),
    ],
)
def test_layer_tables(shared, name, ranks, layers, compute_ns, written):
    found = inspect_trace(shared / "samples" / name)
    assert (found["world_size"], found["layers"]) == (ranks, layers)
    assert found["per_rank"]["0"]["compute"]["time_s"] == compute_ns / 1e9
    assert {key: tuple(found["as_written"][key].values()) for key in written} == written


@pytest.mark.parametrize(
    ("name", "ranks", "sends", "dependencies"),
    [
        ("binary_tree_32", 32, (31, 31), (26, 0)),
        ("dissemination_16", 16, (64, 64), (48, 0)),
        ("non_blocking", 2, (1, 4), (5, 1)),
    ],
)
def test_schedules(shared, name, ranks, sends, dependencies):
    found = inspect_trace(shared / f"samples/goal/{name}.goal")
    assert (found["ranks"], tuple(found["all_ranks"]["send"].values())) == (ranks, sends)
    assert tuple(found["dependencies"].values()) == dependencies


def test_two_ranks_in_one_process(sample):
    trace = sample("nccl-log/allreduce-1process-2ranks.log.gz")
    assert [traffic(trace, rank) for rank in trace.ranks] == [{"allreduce": (495, 772_716_625_920)}] * 2


def test_an_interleaved_log(sample, shared):
    name = "nccl-log/allgather-2nodes-4ranks.log.gz"
    found = inspect_trace(shared / "samples" / name)
    whole = [(1188, 13_018_985_280), (1186, 13_018_722_144), (1197, 13_019_118_912), (1197, 13_019_118_912)]
    assert [tuple(each["allgather"].values()) for each in found["per_rank"].values()] == whole
    assert found["records"] == {"begun": 4787, "whole": 4768, "empty": 542}
    # Mended, every rank is like the two whose lines are whole, less their 137 empty calls.
    assert [traffic(sample(name), rank) for rank in range(4)] == [{"allgather": (1197 - 137, 13_019_118_912)}] * 4


def test_details(sample, shared):
    def details(name):
        return describe_trace(sample(name))["details"]["0"]

    assert (details("chakra/ddp-rank0")["nodes"], details("chakra/ddp-rank0")["skipped_records"]) == (3664, 14)
    assert details("kineto/b200-rank0-of-8.json.gz")["allgather_output_bytes"] == 402_176
    [own_group] = details("chakra/groups-8")["by_group"].values()
    assert own_group["allgather"] == own_group["reducescatter"] == {"count": 1, "bytes": 1_048_576}
    found = describe_groups(shared / "samples/chakra/groups-with-comments.json")
    assert (found["count"], found["ranks"]) == (21, 16)


def test_other_kinds_of_file_are_no_traces(shared):
    traces = ("kineto", "chakra", "nccl-log", "astra-text", "simai-workload", "goal")
    folders = [folder for folder in (shared / "samples").iterdir() if folder.name not in traces]
    others = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    assert others
    assert [file.name for file in others if is_trace(file)] == []
