"""Long, deep and wide traces are read in proportion to their size, and what a short file would blow up is refused."""

import gzip

import pytest

from fabric import InputError
from fabric.workload.matching import match_trace
from fabric.workload.scaling import find_replicas, resized
from fabric.workload.trace import Kind, Operation, Trace
from fabric.workload.traces import common as passages
from fabric.workload.traces import inspect_trace, read_trace
from tests.workload.traces.support import Gpu, node, play_alone, play_together, save_chakra
from tests.workload.traces.test_chakra import nccl, record
from tests.workload.traces.test_nccl import call

DEEP = 1500  # more than Python's calls may nest


def written(folder, text):
    (folder / "trace").write_text(text)
    return folder / "trace"


def goal(folder, *ranks):
    blocks = "".join(f"rank {rank} {{\n{chr(10).join(lines)}\n}}\n" for rank, lines in enumerate(ranks))
    return written(folder, f"num_ranks {len(ranks)}\n{blocks}")


def dependencies(trace):
    return sum(len(each.after) for each in trace.ranks[0])


def test_a_long_chain_against_the_files_order(tmp_path):
    trace = read_trace(save_chakra(tmp_path, [node(id, after=[id + 1], duration=1) for id in range(DEEP)]))
    assert len(match_trace(trace).edges) == DEEP - 1
    assert max(play_alone(trace.ranks[0], [])) == DEEP


def test_a_long_cycle(tmp_path):
    lines = [f"a{at}: calc 1\na{at} requires a{(at + 1) % DEEP}" for at in range(DEEP)]
    with pytest.raises(InputError, match=r"waits on \.\.\. waits on"):
        read_trace(goal(tmp_path, lines))


def test_a_chain_of_irequires_does_not_square_the_dependencies(tmp_path):
    lines = [f"a{at}: calc {1000 * (300 - at)} cpu {at}\nb{at}: calc 0\nb{at} requires a{at}" for at in range(300)]
    lines += [f"b{at + 1} irequires b{at}" for at in range(299)]
    trace = read_trace(goal(tmp_path, [*lines, "last: calc 7000 cpu 999", "last requires b299"]))
    assert dependencies(trace) < 10 * 300
    assert play_together(trace, None) == 300 + 7


def test_nor_does_a_profile_of_nothing_but_collectives(tmp_path):
    gpu = Gpu()
    for _ in range(200):
        gpu.wait(gpu.collective(100))
    gpu.kernel(30)
    trace = read_trace(gpu.save(tmp_path / "rank.json"))
    assert dependencies(trace) < 30 * 200
    assert max(play_alone(trace.ranks[0], [150] * 200)) == gpu.elapsed + 50 * 200


def test_waits_in_chakra_keep_the_latest_of_each_stream(tmp_path):
    nodes = [record(0, "allreduce", 1), nccl(1, 5), record(2, "allreduce", 2), nccl(3, 5, stream=21)]
    nodes += [record(4, "allreduce", 3), nccl(5, 5), *(record(6 + at, "wait", 3 - at) for at in range(3))]
    operations = read_trace(save_chakra(tmp_path, [*nodes, node(9, 4, [8], 500, is_cpu_op=False, stream=7)])).ranks[0]
    assert [max(play_alone(operations, times)) for times in ([10, 1, 20], [10, 99, 20])] == [530, 599]


def test_copies_of_a_rank_share_their_splits(tmp_path):
    for rank in (0, 1):
        gpu = Gpu(rank)
        gpu.collective(9, "nccl:all_to_all", record={"Collective name": "all_to_all", "In split size": "[1, 3]"})
        gpu.save(tmp_path / f"{rank}.json")
    trace = read_trace(tmp_path)
    graphs = match_trace(resized(trace, 64, find_replicas(trace, None)[0]))
    assert graphs.split_bytes.tolist() == [8, 24] * 32 * 2


@pytest.mark.parametrize("place", ['"traceEvents": [{"args": %s}]', '"traceEvents": [], "distributedInfo": %s'])
def test_deep_json(tmp_path, place):
    with pytest.raises(InputError, match="nested over 100 deep"):
        read_trace(written(tmp_path, "{" + place % ("[" * DEEP + "]" * DEEP) + "}"))


def test_a_deep_group_file(tmp_path):
    save_chakra(tmp_path, [node(0, 7, comm_type=0, comm_size=8, pg_name="1")])
    (tmp_path / "groups.json").write_text('{"1": [0, ' + "[" * 10**5)
    with pytest.raises(InputError, match=r"groups\.json: .*a group file looks like"):
        read_trace(tmp_path)


def test_an_endless_line(tmp_path, monkeypatch):
    monkeypatch.setattr(passages, "MAX_UNBROKEN_CHARACTERS", 10**5)
    (tmp_path / "log").write_bytes(gzip.compress(call(0).encode() + b" " * 10**6))
    with pytest.raises(InputError, match="has a line of over 100,000 characters"):
        inspect_trace(tmp_path)


def test_many_vast_communicators(tmp_path):
    lines = [call(0, comm=comm, size=2**20) for comm in range(100)]
    with pytest.raises(InputError, match="trace: the groups have over 10,000,000 members"):
        inspect_trace(written(tmp_path, "\n".join(lines)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("pp: 1000000 all_gpus: 1000000", "pp is '1000000'; give a number from 0 to 10,000"),
        ("pp: 10000 all_gpus: 10000", "run 12,000,000 phases"),
        ("all_gpus: 1048576", "operations .*; give the job fewer ranks"),
    ],
)
def test_a_table_that_expands_too_far(tmp_path, options, message):
    header = f"HYBRID_TRANSFORMER model_parallel_NPU_group: 1 {options}\n400\n"
    with pytest.raises(InputError, match=message):
        read_trace(written(tmp_path, header + "a -1 1 NONE 0 1 NONE 0 1 ALLREDUCE 8 1\n" * 400))


def test_dependencies_are_counted_before_they_are_made(tmp_path):
    own = [Operation(Kind.GAP), *[Operation(Kind.GAP, after=(0,) * 10**5)] * 10]
    with pytest.raises(InputError, match="1,001,000,000 dependencies are over the limit"):
        match_trace(Trace(tmp_path, "csv", 1001, dict.fromkeys(range(1001), own)))


def test_compute_that_adds_up_to_months(tmp_path):
    trace = read_trace(goal(tmp_path, [f"calc {20 * 86_400 * 10**9}"] * 9))
    with pytest.raises(InputError, match="rank 0 computes for over the limit of 30 days"):
        match_trace(trace)
