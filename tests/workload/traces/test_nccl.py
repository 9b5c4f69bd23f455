import random

import pytest

from fabric import InputError
from fabric.workload.trace import Kind
from fabric.workload.traces import inspect_trace, read_trace
from tests.support import run, star
from tests.workload.traces.support import play_together, transfers


def writer(gpu):
    """Two GPUs to a host, with the same process ids and pointers on every host."""
    return f"node{gpu // 2}:{70 + gpu % 2}:99 [{gpu % 2}] NCCL INFO"


def init(gpus, comm=1, origin=None):
    origin = f" commId 0x{comm}{gpus[0]}" if origin is None else origin
    return [
        f"{writer(gpu)} ncclCommInitRank comm 0xc{comm} rank {rank} nranks {len(gpus)} cudaDev {gpu % 2} "
        f"busId 1000{origin} - Init {stage}"
        for stage in ("START", "COMPLETE")
        for rank, gpu in enumerate(gpus)
    ]


def call(gpu, name="AllReduce", count=100, root=0, comm=1, size=2, launch=0, datatype=7, stream=None):
    return (
        f"{writer(gpu)} {name}: opCount {launch:x} sendbuff (nil) recvbuff 0x7f00 count {count} datatype {datatype} "
        f"op 0 root {root} comm 0xc{comm} [nranks={size}] stream 0x5{stream or comm}"
    )


@pytest.fixture
def log(tmp_path):
    def write(*lines):
        (tmp_path / "job.log").write_text("\n".join(lines))
        return tmp_path / "job.log"

    return write


@pytest.mark.parametrize(
    ("name", "datatype", "input_bytes"),
    [
        ("AllReduce", 7, 400),
        ("AllGather", 9, 200),
        ("ReduceScatter", 8, 3200),
        ("AlltoAll", 10, 400),
        ("Reduce", 2, 400),
    ],
)
def test_sizes(log, name, datatype, input_bytes):
    trace = read_trace(log(*init(range(4)), call(3, name, size=4, datatype=datatype)))
    assert [(each.kind.label, each.input_bytes) for each in trace.ranks[3]] == [(name.lower(), input_bytes)]


def test_ranks_and_roots_come_from_the_init_lines(log):
    calls = [call(gpu, "Broadcast", root=1, comm=2) for gpu in range(4)]
    trace = read_trace(log(*init([2, 3, 0, 1]), *init([0, 2], 2), *init([1, 3], 2), *calls))
    assert [(trace.groups[each.group], each.peer) for [each] in trace.ranks.values()] == [((2, 0), 0), ((3, 1), 1)] * 2


@pytest.mark.parametrize(
    "origin", [" parent 0xc1 splitCount 1 color {} key 0", " parent 0xc1 childCount 1 color {} key 0", ""]
)
def test_communicators_with_no_id(log, origin):
    halves = [line for color in (1, 0) for line in init([color, color + 2], 2, origin.format(color))]
    trace = read_trace(log(*init(range(4)), *halves, *[call(gpu, comm=2) for gpu in range(4)]))
    assert sorted(trace.groups.values()) == [(0, 2), (1, 3)]


def test_a_pointer_may_be_used_again(log):
    lines = [*init(range(4)), *init([0, 1], 2), call(0, comm=2), *init([0, 2], 2, " commId 0x9"), call(0, comm=2)]
    trace = read_trace(log(*lines))
    assert [trace.groups[each.group] for each in trace.ranks[0]] == [(0, 1), (0, 2)]


def test_a_log_with_no_init_lines(log):
    lines = [call(gpu, count=1 + gpu, name="AllGather", size=4) for gpu in (3, 0, 2, 1)]
    assert [each.input_bytes for [each] in read_trace(log(*lines)).ranks.values()] == [4, 8, 12, 16]
    with pytest.raises(InputError, match="which 2 ranks share the communicator 0xc2 of rank 0; add INIT"):
        read_trace(log(*lines, call(0, comm=2)))


def test_one_ranks_log(log):
    own = [line for line in [*init(range(8)), *init([1, 5], 2)] if line.startswith(writer(5))]
    own += [line for line in init([4, 5, 6, 7], 3) if line.startswith(writer(5))]
    trace = read_trace(log(*own, call(5, comm=3, size=4)))
    assert (list(trace.ranks), trace.world_size, list(trace.groups.values())) == ([5], 8, [(4, 5, 6, 7)])


@pytest.mark.parametrize(("stream", "expected_us"), [(1, 30), (2, 20)])
def test_streams_run_side_by_side(log, stream, expected_us):
    calls = [
        line for gpu in (0, 1) for line in (call(gpu), call(gpu, comm=2, stream=stream), call(gpu), call(gpu, count=0))
    ]
    assert play_together(read_trace(log(*init([0, 1]), *init([0, 1], 2), *calls)), lambda _: 10) == expected_us


@pytest.mark.parametrize("clue", ["opCount", "marks", "none"])
def test_grouped_sends_and_receives_go_together(log, clue):
    lines = init(range(3))
    for gpu in range(3):
        mark = [writer(gpu).partition(" ")[0] + " NCCL CALL ncclGroup"] * (clue == "marks")
        for step in range(4):
            both = [
                call(gpu, name, root=(gpu + offset) % 3, size=3, launch=step * (clue == "opCount"))
                for name, offset in (("Recv", -1), ("Send", 1))
            ]
            lines += [*(each + "Start()" for each in mark), *both, *(each + "End()" for each in mark)]
    assert play_together(read_trace(log(*lines)), lambda _: 10) == 40


def test_ungrouped_ones_take_turns(log):
    lines = [call(0, "Send", root=1), call(0, "Recv", root=1, launch=1), call(1, "Recv"), call(1, "Send", launch=1)]
    assert play_together(read_trace(log(*init([0, 1]), *lines)), lambda _: 10) == 20


def test_sends_to_everyone_are_an_all_to_all(log):
    lines = [
        call(gpu, name, 10 * source + target + 1, peer)
        for gpu in (0, 1)
        for peer in (0, 1)
        for name, source, target in (("Send", gpu, peer), ("Recv", peer, gpu))
    ]
    file = log(*init([0, 1]), *lines)
    assert [(each.kind, each.split_bytes) for each in read_trace(file).ranks[1]] == [(Kind.ALLTOALL, (44, 48))]
    assert run(star(2), jobs=[{"trace": file}]).summary["messages"]["delivered_bytes"] == 8 + 44


def test_prefixes_suffixes_and_a_long_preamble(log):
    rccl = call(0).replace(" count", " acc (nil) count") + " task 0 globalrank 0"
    lines = [
        *["loading the data set"] * 5000,
        *init([0, 1]),
        f"[default0]:[2025-01-01 10:00:00] {rccl}",
        f" 37%{call(1)}",
    ]
    trace = read_trace(log(*lines))
    assert trace.ranks[0] is trace.ranks[1]
    assert [each.input_bytes for each in trace.ranks[0]] == [400]


def test_a_torn_name_is_not_taken_for_another(log):
    torn = call(0, "AllGather").replace("INFO All", "INFO stack hunk")
    assert inspect_trace(log(*init([0, 1]), call(0), torn))["records"] == {"begun": 2, "whole": 1, "empty": 0}


@pytest.mark.parametrize("seed", range(10))
def test_torn_records_are_mended_from_the_other_ranks(log, seed):
    rng = random.Random(seed)
    counts = [count for _ in range(30) for count in [rng.randrange(1, 1000)] * rng.randrange(1, 5)]
    lines = [[call(gpu, count=count, size=3) for gpu in range(3)] for count in counts]
    for gpu, step in enumerate(rng.sample(range(0, len(counts), 5), 3)):
        lines[step][gpu] = lines[step][gpu][:70]
    trace = read_trace(log(*init(range(3)), *(line for step in lines for line in step)))
    assert [[each.input_bytes // 4 for each in transfers(trace, rank)] for rank in range(3)] == [counts] * 3


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "holds no whole record of a call; .*NCCL_DEBUG_SUBSYS=INIT,COLL"),
        ([call(0, datatype=44)], "line 5: allreduce has the unknown datatype 44"),
        ([call(0, "Send", root=2)], "line 5: send has count 100, root 2"),
        ([call(0), call(1, count=7)], r"allreduce \(call 1\) of 400 bytes meets .* of 28"),
        ([*[call(0)] * 4, call(1), call(1)[:70]], r"allreduce \(call 2\) has no counterpart on rank 1"),
    ],
)
def test_bad_logs(log, lines, message):
    with pytest.raises(InputError, match=rf"job\.log: .*{message}"):
        run(star(2), jobs=[{"trace": log(*init([0, 1]), *lines)}])
