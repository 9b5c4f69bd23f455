import gzip
import struct

import pytest

from fabric import InputError
from fabric.workload.trace import Kind
from fabric.workload.traces import read_trace
from tests.workload.traces.support import (
    chakra_bytes,
    field,
    node,
    play_alone,
    play_together,
    save_chakra,
    transfers,
    varint,
)


def allreduce(id, after=(), **more):
    return node(id, 7, after, **{"comm_type": 0, "comm_size": 1000} | more)


def on_host(id, duration=0, name="aten::op", after=(), **more):
    return node(id, 4, after, duration, name, is_cpu_op=True, tid=1, stream=0, **more)


def kernel(id, duration, name="gemm"):
    return node(id, 4, [id - 1], duration, name, is_cpu_op=False, tid=1, stream=7)


def nccl(id, duration, stream=20):
    return allreduce(id, [id - 1], duration=duration, is_cpu_op=False, tid=1, stream=stream)


def record(id, call, sequence, duration=0):
    return on_host(id, duration, "record_param_comms", inputs=f"[[{sequence}, False], ['0', 'pg'], 0, '{call}', []]")


@pytest.mark.parametrize(
    "encoded",
    [
        *(field(number, 300) for number in (7, 9, 11, 13)),
        *(field(number, 600) for number in (15, 17)),  # zigzag
        *(varint(number * 8 + 5) + struct.pack("<I", 300) for number in (19, 23)),
        *(varint(number * 8 + 1) + struct.pack("<Q", 300) for number in (21, 25)),
        field(3, 300.0),
    ],
)
def test_any_integer_encoding(tmp_path, encoded):
    assert transfers(read_trace(save_chakra(tmp_path, [allreduce(0, comm_size=encoded)])))[0].input_bytes == 300


def test_collective_types(tmp_path):
    trace = read_trace(save_chakra(tmp_path, [allreduce(number, comm_type=number) for number in range(10)]))
    assert " ".join(each.kind.label for each in trace.ranks[0]) == (
        "allreduce reduce allgather gather scatter broadcast alltoall reducescatter reducescatter barrier"
    )


@pytest.mark.parametrize(("header", "after"), [(False, (0,)), (True, ())])
def test_field_4_holds_dependencies_only_in_the_old_form(tmp_path, header, after):
    data = chakra_bytes([node(0, duration=5), allreduce(1, [0], deps_field=4)], header)
    (tmp_path / "old.0.et.gz").write_bytes(gzip.compress(data))
    assert [each.after for each in read_trace(tmp_path).ranks[0]] == [(), after]


def test_issue_order_is_by_id_as_far_as_dependencies_allow(tmp_path):
    nodes = [allreduce(3, comm_size=3), allreduce(1, [2], comm_size=1), allreduce(2, comm_size=2)]
    assert [each.input_bytes for each in read_trace(save_chakra(tmp_path, nodes)).ranks[0]] == [2, 1, 3]


def test_a_cycle_is_kept_for_the_replay_to_name(tmp_path):
    trace = read_trace(save_chakra(tmp_path, [node(1, after=[2], name="A"), node(2, after=[1], name="B")]))
    assert [(each.name, each.after) for each in trace.ranks[0]] == [("node 1 A", (1,)), ("node 2 B", (0,))]


def test_generated_compute_takes_turns_and_overlaps_communication(tmp_path):
    nodes = [node(0, duration=100), node(1, duration=200), allreduce(2, [0])]
    trace = read_trace(save_chakra(tmp_path, nodes, nodes))
    assert [play_together(trace, lambda _, time=time: time) for time in (150, 250)] == [300, 350]
    assert trace.recorded_step_s is None


def test_taking_turns_causes_no_deadlock(tmp_path):
    def rank(peer):
        receive, send = node(0, 6, comm_src=peer, comm_size=8), node(3, 5, [2], comm_dst=peer, comm_size=8)
        return [receive, node(1, after=[0], duration=100), node(2, duration=30), send]

    assert play_together(read_trace(save_chakra(tmp_path, rank(1), rank(0))), lambda _: 7) == 30 + 7 + 100


def test_kernels_of_a_stream_run_in_order_behind_the_host(tmp_path):
    nodes = [on_host(0, 10), kernel(1, 500), on_host(2, 10), nccl(3, 900, stream=7), on_host(4, 10), kernel(5, 200)]
    trace = read_trace(save_chakra(tmp_path, nodes))
    assert max(play_alone(trace.ranks[0], [40])) == 10 + 500 + 40 + 200
    assert trace.recorded_step_s == pytest.approx((10 + 500 + 900 + 200) * 1e-6)


@pytest.mark.parametrize("waiter", [record(6, "wait", 1, duration=9000), on_host(6, name="Optimizer.step#SGD.step")])
def test_a_collective_on_its_own_stream_overlaps_until_it_is_needed(tmp_path, waiter):
    nodes = [on_host(0), kernel(1, 100), record(2, "allreduce", 1), nccl(3, 9000), on_host(4), kernel(5, 300)]
    operations = read_trace(save_chakra(tmp_path, [*nodes, waiter, on_host(7), kernel(8, 50)])).ranks[0]
    assert [max(play_alone(operations, [each])) for each in (10, 1000)] == [100 + 300 + 50, 100 + 1000 + 50]


def test_a_wait_names_its_collective(tmp_path):
    nodes = [record(0, "allreduce", 1), nccl(1, 5), record(2, "allreduce", 2), nccl(3, 5), record(4, "wait", 1)]
    operations = read_trace(save_chakra(tmp_path, [*nodes, on_host(5), kernel(6, 500)])).ranks[0]
    assert max(play_alone(operations, [100, 300])) == 100 + 500


@pytest.mark.parametrize(
    "blocked",
    [
        [on_host(2, 9000, "cudaDeviceSynchronize")],
        [on_host(2, 9000, after=[1])],
        [on_host(2, 9000, "aten::copy_"), kernel(3, 0, "Memcpy DtoH (Device -> Pageable)")],
    ],
)
def test_the_hosts_waiting_is_not_replayed(tmp_path, blocked):
    trace = read_trace(save_chakra(tmp_path, [on_host(0, 10), nccl(1, 9000, stream=7), *blocked, on_host(4, 70)]))
    assert max(play_alone(trace.ranks[0], [25])) == 10 + 25 + 70


def test_groups_from_a_file_with_comments(tmp_path):
    (tmp_path / "groups.json").write_text('// two pairs\n{"1": [0, 2], // "x"\n "2": [1, 3] /* last */}')
    (tmp_path / "system.json").write_text('{"scheduling-policy": "LIFO"}')
    trace = read_trace(save_chakra(tmp_path, [allreduce(0, pg_name="1"), allreduce(1, pg_name="0")]))
    assert ([each.group for each in trace.ranks[0]], trace.groups, trace.world_size) == (["1", ""], {"1": (0, 2)}, 4)


def test_groups_from_metadata(tmp_path):
    listed = """['[{"pg_name": "1", "ranks": []}, {"pg_name": "2", "ranks": [0, 5]}]']"""
    nodes = [node(0, 1, inputs=listed), allreduce(1, pg_name="1"), allreduce(2, pg_name="2")]
    trace = read_trace(save_chakra(tmp_path, nodes))
    assert ([each.group for each in transfers(trace)], trace.groups, trace.world_size) == (["", "2"], {"2": (0, 5)}, 6)


def test_one_file_of_many_is_not_taken_for_the_whole_job(tmp_path):
    trace = read_trace(save_chakra(tmp_path, *[[allreduce(0)]] * 3) / "job.1.et")
    assert (list(trace.ranks), trace.world_size) == ([1], 3)


def test_what_the_converter_leaves_out_stays_unknown(tmp_path):
    nodes = [node(0, 5, comm_size=8), node(1, 7, comm_type=0), node(2, 7, is_cpu_op=True)]
    send, collective, wrapper = read_trace(save_chakra(tmp_path, nodes)).ranks[0]
    assert (send.kind, send.peer, collective.input_bytes, wrapper.kind) == (Kind.SEND, None, None, Kind.GAP)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node(1), node(1)], "two nodes have the id 1"),
        ([allreduce(4, pg_name="9")], "node 4 op: the group '9' is not defined"),
        ([allreduce(4, comm_size=-1)], "node 4 op: -1 is not a size from 0 to"),
        ([allreduce(4, comm_type=77)], "comm_type 77"),
        ([node(4, 5, comm_dst=10**12)], "1000000000000 is not a rank"),
        ([node(4, duration=2**60)], "over 30 days"),
        ([node(4), node(5)[:-1]], "cut off or damaged at message 3, after node 4 op"),
    ],
)
def test_bad_files(tmp_path, nodes, message):
    with pytest.raises(InputError, match=rf"job\.0\.et: .*{message}"):
        read_trace(save_chakra(tmp_path, nodes))
