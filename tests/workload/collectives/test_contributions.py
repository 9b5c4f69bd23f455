"""Every algorithm gives every rank each contribution exactly once, judged by what the executor sends."""

import numpy as np
import pytest

from fabric.workload.trace import Kind, Operation, Trace
from tests.commands import listed
from tests.support import star, torus, write
from tests.workload.collectives.ledger import history, holdings

COUNTS = [1, 2, 3, 6, 7, 8, 24]
SIZE = 1_000_003
LEAVES = {"kind": "spine-leaf", "leaves": 5, "spines": 2, "hosts_per_leaf": 5}
RAILS = {"kind": "rail", "servers": 3}
MESHES = {"kind": "rail", "servers": 3, "server": {"name": "dgx-a100", "gpus": 4, "nics": 8, "nvswitch": False}}


def follow(topology, ranks, size=SIZE, starts_with=lambda rank: 1, **job):
    counted = {} if job.keys() & {"hosts", "shape"} else {"ranks": ranks}
    events = history({"topology": topology, "jobs": [{"size": size, **counted, **job}]}, seed=ranks)
    return events, *holdings(events, ranks, size, starts_with)


def assert_allreduce(topology, ranks, size=SIZE, **job):
    events, held, _ = follow(topology, ranks, size, **job)
    assert (held == 2**ranks - 1).all()
    return sum(message.size_bytes for what, message in events if what == "send")


@pytest.mark.parametrize("ranks", COUNTS)
@pytest.mark.parametrize("algorithm", listed()["algorithms"])
def test_case_5(algorithm, ranks):
    sent_bytes = assert_allreduce(LEAVES, ranks, algorithm=algorithm)
    if algorithm not in ("recursive-doubling", "in-network", "auto"):
        assert sent_bytes == 2 * (ranks - 1) * SIZE


@pytest.mark.parametrize("algorithm", ["hierarchical", "in-network", "auto"])
@pytest.mark.parametrize("hosts", [range(8), range(16), range(3, 19), [17, 0, 9, 1, 16], [0, 8, 16]])
def test_servers_that_are_whole_uneven_or_out_of_order(algorithm, hosts):
    assert_allreduce(RAILS, len(hosts), 100_003, hosts=list(hosts), algorithm=algorithm)


@pytest.mark.parametrize("protocol", ["ll", "ll128", "simple"])
@pytest.mark.parametrize("algorithm", ["ring", "tree"])
def test_nccl_with_more_pieces_than_slots(algorithm, protocol):
    size = {"ll": 1_000_003, "ll128": 6_000_003, "simple": 30_000_003}[protocol]
    nccl = {"algorithm": algorithm, "protocol": protocol, "channels": 2}
    assert_allreduce(MESHES, 5, size, hosts=[0, 1, 4, 6, 8], algorithm="auto", nccl=nccl)


@pytest.mark.parametrize(("ranks", "size"), [(3, 9_000_003), (11, 700_003), (18, 700_003), (24, 5)])
def test_nvls(ranks, size):
    topology, nccl = RAILS | {"server": "dgx-h100"}, {"algorithm": "nvls", "channels": 2}
    events, held, _ = follow(topology, ranks, size, algorithm="auto", nccl=nccl)
    assert (held == 2**ranks - 1).all()
    assert any(message.rank >= ranks for _, message in events)


@pytest.mark.parametrize("nics", [8, 4, 16])
@pytest.mark.parametrize("hosts", [range(24), range(3, 19), [0, 1, 2, 8, 9, 10]])
def test_rings_without_pxn(hosts, nics):
    topology, nccl = RAILS | {"server": {"name": "dgx-a100", "nics": nics}}, {"algorithm": "ring", "pxn": False}
    assert_allreduce(topology, len(hosts), 100_003, hosts=list(hosts), algorithm="auto", nccl=nccl | {"channels": 3})


PAT = {"algorithm": "auto", "nccl": {"algorithm": "pat", "channels": 2}}


@pytest.mark.parametrize(("ranks", "size"), [*((ranks, 100_003) for ranks in range(2, 19)), (11, 30_000_003), (33, 7)])
def test_pat_on_any_number_of_ranks(ranks, size):
    events, held, lengths = follow(star(ranks), ranks, size, collective="reducescatter", **PAT)
    is_summed = held == 2**ranks - 1
    assert (is_summed.sum(axis=0) == 1).all()
    assert np.allclose(is_summed @ lengths, size / ranks, atol=2)
    assert {(message.to - message.rank) % ranks for _, message in events} == {2**n for n in range(6) if 2**n < ranks}

    # An allgather starts from those shares, and brings each rank the rest of the buffer once.
    ends, gathers = np.append(0, np.cumsum(lengths)), PAT | {"collective": "allgather"}
    own = [[(ends[at], ends[at + 1]) for at in np.flatnonzero(row)] for row in is_summed]
    for what, message in history({"topology": star(ranks), "jobs": [{"ranks": ranks, "size": size, **gathers}]}):
        if what == "take":
            own[message.to] += message.spans
        else:
            assert all(covered(own[message.rank], *span) == span[1] - span[0] for span in message.spans)
    for spans in own:
        starts, stops = zip(*sorted(span for span in spans if span[0] < span[1]), strict=True)
        assert (*starts, size) == (0, *stops)


def covered(spans, start, end):
    return sum(max(min(end, stop) - max(start, first), 0) for first, stop in spans)


@pytest.mark.parametrize(
    ("algorithm", "size"), [("torus", 1003), ("trinary", 200_003), ("auto", 8), ("auto", 5000), ("auto", 100_003)]
)
def test_several_ranks_on_each_host_of_a_torus(algorithm, size):
    assert_allreduce(torus(2, 3, 2), 24, size, shape=[2, 3, 2], ranks_per_host=2, algorithm=algorithm)


@pytest.mark.parametrize("algorithm", listed()["algorithms"])
def test_fewer_bytes_than_ranks_and_a_host_that_is_part_full(algorithm):
    assert_allreduce(LEAVES, 7, 3, ranks_per_host=2, algorithm=algorithm)


WAYS = [(star(7), 7, "ring"), (MESHES, 10, "auto"), (torus(2, 3), 6, "auto")]


@pytest.mark.parametrize(("topology", "ranks", "algorithm"), [*WAYS, (star(7), 7, "tree"), (star(2), 2, "tree")])
def test_broadcast_and_reduce(topology, ranks, algorithm):
    job = {"algorithm": algorithm, "size": 300_003}
    assert (follow(topology, ranks, starts_with=lambda rank: rank == 0, collective="broadcast", **job)[1] == 1).all()
    assert (follow(topology, ranks, collective="reduce", **job)[1][0] == 2**ranks - 1).all()


@pytest.mark.parametrize(("topology", "ranks", "algorithm"), WAYS)
def test_reducescatter_leaves_each_an_even_share_of_the_sum(topology, ranks, algorithm):
    _, held, lengths = follow(topology, ranks, collective="reducescatter", algorithm=algorithm)
    is_summed = held == 2**ranks - 1
    assert (is_summed.sum(axis=0) == 1).all()
    assert np.allclose(is_summed @ lengths, SIZE / ranks, atol=16)


@pytest.mark.parametrize(("topology", "ranks", "algorithm"), WAYS)
def test_allgather_brings_each_what_it_lacks(topology, ranks, algorithm):
    job = {"ranks": ranks, "size": SIZE, "collective": "allgather", "algorithm": algorithm}
    taken, own = np.zeros((2, ranks, SIZE), np.int8)
    for what, message in history({"topology": topology, "jobs": [job]}):
        span = slice(message.offset_bytes, message.offset_bytes + message.data_bytes)
        if what == "take":
            taken[message.to, span] += 1
        else:
            own[message.rank, span] |= taken[message.rank, span] == 0
    assert (own.sum(axis=0) == 1).all()
    assert (own + taken == 1).all()
    assert np.allclose(own.sum(axis=1), SIZE / ranks, atol=16)


def pair_bytes(events, ranks):
    totals = np.zeros((ranks, ranks), int)
    for what, message in events:
        totals[message.rank, message.to] += message.data_bytes * (what == "take")
    return totals


@pytest.mark.parametrize(("topology", "ranks", "algorithm"), WAYS)
@pytest.mark.parametrize("collective", ["alltoall", "gather", "scatter"])
def test_direct_collectives(topology, ranks, algorithm, collective):
    job = {"ranks": ranks, "size": ranks * 1_200_000 + 1, "collective": collective, "algorithm": algorithm}
    shares = np.full((ranks, ranks), 1_200_000) + (np.arange(ranks) == 0)
    is_root = np.arange(ranks) == 0
    expected = {"alltoall": shares, "scatter": shares * is_root[:, None], "gather": shares.T * is_root}[collective]
    events = history({"topology": topology, "jobs": [job | {"nccl": {"channels": 3}}]})
    assert (pair_bytes(events, ranks) == expected * (1 - np.eye(ranks))).all()


@pytest.mark.parametrize("algorithm", ["ring", "auto"])
def test_uneven_splits(tmp_path, monkeypatch, algorithm):
    splits = np.random.default_rng(1).choice([0, 5, 200_000, 2_000_000], (5, 5))
    own = [[Operation(Kind.ALLTOALL, input_bytes=sum(row), split_bytes=tuple(row))] for row in splits.tolist()]
    monkeypatch.setattr("fabric.workload.build.trace_of", lambda *_: Trace(tmp_path, "csv", 5, dict(enumerate(own))))
    job = {"ranks": 5, "size": 0, "algorithm": algorithm}
    events = history({"topology": star(5), "jobs": [job | {"nccl": {"channels": 2}, "iterations": 2}]})
    assert (pair_bytes(events, 5) == 2 * splits * (1 - np.eye(5))).all()


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("group.ring([0, 1, 2]); group.ring([2, 3])", None),
        ("group.ring([0, 1]); group.ring([1, 2]); group.ring([2, 3]); group.ring([0, 2])", None),
        ("group.ring([0, 1]); group.exchange([(2, 1, (0, 1)), (2, 3, (0, 1))]); group.ring([1, 3])", "counted twice"),
    ],
)
def test_the_ledger_catches_wrong_algorithms(tmp_path, body, fault):
    algorithm = write(tmp_path, "wrong.py", f"def allreduce(group):\n    {body}")
    with pytest.raises(AssertionError, match=fault):
        assert_allreduce(star(4), 4, algorithm=algorithm)
