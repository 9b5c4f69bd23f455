"""Replay from some ranks, and scaling. The expected jobs are written out in full by `training`, at each size."""

import random
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

import fabric
from fabric.scenario.overrides import parse_setting
from fabric.topology.build import build_fabric
from fabric.workload import sources, traces
from fabric.workload.matching import match_trace
from fabric.workload.trace import Kind, Operation, Trace
from tests.support import run, star, write


def trace_of(scenario):
    return sources.trace_of(0, scenario, build_fabric(fabric.Star(hosts=4096)))


def chained(operations):
    return [replace(each, after=(at - 1,) * (at > 0)) for at, each in enumerate(operations)]


def training(tensor, data, stages, experts=1):
    """Ranks are numbered with tensor fastest, then data, then pipeline; groups have names that tell nothing."""
    number = {place: rank for rank, place in enumerate(product(range(stages), range(data), range(tensor)))}
    names, ranks = {}, {}

    def collective(kind, size_bytes, role, places, is_rooted=False):
        members = tuple(number[place] for place in places)
        name = names.setdefault((role, members), str(len(names)))
        return Operation(kind, input_bytes=size_bytes, group=name, peer=members[0] if is_rooted else None)

    for (s, d, t), rank in number.items():
        server, replicas = [(s, d, each) for each in range(tensor)], [(s, each, t) for each in range(data)]
        own = [Operation(Kind.RECV, peer=number[s - 1, d, t])] if s else []
        own += [
            Operation(Kind.COMPUTE, duration_ps=1000 + s),
            collective(Kind.BROADCAST, 10, "tensor", server, is_rooted=True),
            collective(Kind.ALLGATHER, 20 + s, "tensor", server),
            collective(Kind.ALLTOALL, 30, "expert", replicas[d - d % experts :][:experts]),
        ]
        if s + 1 < stages:
            own += [Operation(Kind.SEND, input_bytes=40, peer=number[s + 1, d, t])]
        own += [
            collective(Kind.REDUCESCATTER, 7200 * (s + 1), "data", replicas),
            collective(Kind.ALLGATHER, 7200 * (s + 1) // data, "data", replicas),
            collective(Kind.ALLREDUCE, 50, "expert data", replicas[d % experts :: experts]),
            collective(Kind.ALLREDUCE, 4, "model", product(range(stages), [d], range(tensor))),
            Operation(Kind.BARRIER),
        ]
        ranks[rank] = chained(own)
    groups = {name: members for (_, members), name in names.items()}
    named = tuple(name for (role, _), name in names.items() if role.endswith("data"))
    return Trace(Path("t"), "test", len(number), ranks, groups, data_parallel=named)


def ring(ranks, offsets):
    def own(rank):
        sends = [Operation(Kind.SEND, input_bytes=100 + step, peer=(rank + step) % ranks) for step in offsets]
        return chained(sends + [Operation(Kind.RECV, peer=(rank - step) % ranks) for step in offsets])

    return Trace(Path("t"), "test", ranks, {rank: own(rank) for rank in range(ranks)})


def only(trace, *ranks):
    return replace(trace, ranks={rank: trace.ranks[rank] for rank in ranks})


def content(trace):
    """With members in place of the groups' names."""
    match_trace(trace)
    return [
        [
            replace(each, group=trace.groups.get(each.group, tuple(range(trace.world_size))))
            for each in trace.ranks[rank]
        ]
        for rank in range(trace.world_size)
    ]


@pytest.fixture
def fitted(monkeypatch):
    def fit(trace, **job):
        monkeypatch.setattr(traces, "read_trace", lambda *_: trace)
        return trace_of(fabric.load({"topology": star(2), "jobs": [{"trace": "t", **job}]}))

    return fit


@pytest.mark.parametrize("seed", range(40))
def test_some_ranks_at_any_size_give_the_job_that_would_have_been_recorded(fitted, seed):
    pick = random.Random(seed)
    tensor, stages, experts = pick.choice([1, 2, 3]), pick.choice([1, 2, 3]), pick.choice([1, 2])
    data, new_data = experts * pick.choice([2, 3, 4]), experts * pick.choice([2, 3, 4, 5])
    each = tensor * data
    recorded = [s * each + at for s in range(stages) for at in pick.sample(range(each), pick.choice([1, 2, each]))]
    found = fitted(only(training(tensor, data, stages, experts), *recorded), ranks=tensor * new_data * stages)
    assert content(found) == content(training(tensor, new_data, stages, experts))


def test_groups_that_do_not_show_the_replicas_need_the_key(fitted):
    trace = replace(training(2, 2, 1), data_parallel=())
    with pytest.raises(fabric.InputError, match=r"jobs\.0\.data_parallel: is missing.*'0' of ranks 0, 1 \(allgather"):
        fitted(trace, ranks=8)
    name = next(name for name, members in trace.groups.items() if members == (0, 2))
    for given in (name, [1, 3]):
        assert content(fitted(trace, ranks=8, data_parallel=given)) == content(training(2, 4, 1))
    assert content(fitted(only(trace, 3))) == content(trace)  # filling in needs no key
    assert parse_setting("jobs.0.data_parallel=3")[1] == "3"
    assert parse_setting("jobs.0.data_parallel=[1, 3]")[1] == [1, 3]


def test_one_replica_is_copied_whole(fitted):
    trace = Trace(Path("t"), "test", 2, {0: [Operation(Kind.ALLGATHER, input_bytes=8)]})
    found = fitted(trace, ranks=4, data_parallel=[0])
    assert [(own[0].group, own[0].input_bytes) for own in content(found)] == [((0, 1), 8)] * 2 + [((2, 3), 8)] * 2
    assert "none joins the new ones" in " ".join(found.assumptions)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"ranks": 20}, r"jobs\.0\.ranks: 20 would split .* multiple of 8, such as 16 or 24"),
        ({"ranks": 1}, "a single rank"),
        ({"ranks": 32, "data_parallel": "nope"}, "has no group 'nope'"),
        ({"ranks": 32, "data_parallel": [0, 1, 3]}, "does not divide the 16 ranks"),
        ({"ranks": 32, "data_parallel": [0, 16]}, "has no rank 16"),
        ({"ranks": 32, "data_parallel": 2}, "give a group's name in quotes"),
    ],
)
def test_what_cannot_be_scaled_is_refused(fitted, job, message):
    with pytest.raises(fabric.InputError, match=message):
        fitted(training(2, 4, 2, experts=2), **job)


@pytest.mark.parametrize("recorded", [(0,), (4,), (0, 8)])
def test_a_pipeline_needs_a_rank_of_each_stage(fitted, recorded):
    with pytest.raises(fabric.InputError, match="add the file of one rank from each stage"):
        fitted(only(training(2, 2, 3), *recorded))


@pytest.mark.parametrize("ranks", [8, 13, 64])
@pytest.mark.parametrize("offsets", [(1,), (1, -1), (-1, 3)])
def test_a_ring_keeps_its_offsets(fitted, offsets, ranks):
    assert content(fitted(only(ring(8, offsets), 7), ranks=ranks)) == content(ring(ranks, offsets))


def test_on_a_smaller_ring_a_send_to_oneself_is_dropped(fitted):
    own = content(fitted(ring(8, (1, -1, 2)), ranks=2))[0]
    assert [(each.kind.label, each.peer) for each in own[:3]] == [("send", 1), ("send", 1), ("gap", None)]
    assert own[0].tag == own[3].tag != own[1].tag == own[4].tag


@pytest.mark.parametrize(("ranks", "expected"), [(4, (10, 30, 0, 60)), (8, (5, 15, 0, 30) * 2), (2, (25, 75))])
def test_an_uneven_all_to_all_keeps_its_bytes_and_its_skew(fitted, ranks, expected):
    own = [Operation(Kind.ALLTOALL, input_bytes=100, split_bytes=(10, 30, 0, 60))]
    found = fitted(Trace(Path("t"), "test", 4, {2: own}), ranks=ranks)
    assert {(each[0].input_bytes, each[0].split_bytes) for each in content(found)} == {(100, expected)}


def test_a_scatter_has_no_size_without_its_root(fitted):
    trace = Trace(Path("t"), "test", 2, {1: [Operation(Kind.SCATTER, peer=0)]})
    with pytest.raises(fabric.InputError, match="scatter has no size"):
        content(fitted(trace))


def test_ranks_that_disagree_are_left_out_by_name(fitted):
    sizes = {0: 8, 1: 9, 3: 8}
    ranks = {rank: [Operation(Kind.ALLREDUCE, f"line {rank}", input_bytes=size)] for rank, size in sizes.items()}
    found = fitted(Trace(Path("t"), "test", 6, ranks))
    assert [own[0].name for own in content(found)] == ["line 0", "line 3"] * 3
    assert "Rank 1 has allreduce of 9 bytes (line 1) where rank 0 has allreduce of 8" in found.assumptions[-1]


def test_a_scaled_job_sends_what_the_rules_say(tmp_path):
    kinds = ("allreduce", "allgather", "reducescatter", "alltoall", "broadcast", "reduce", "gather", "scatter")
    trace = write(tmp_path, "t.csv", "rank,op,size\n" + "".join(f"0-3,{kind},1200\n" for kind in kinds))
    for n in (3, 12):
        result = run(star(12), jobs=[{"trace": trace, "ranks": n}])
        sent = {kind: rows["size_bytes"].sum() for (kind,), rows in result.messages.group_by("operation")}
        factors = {"allreduce": 2, "gather": 1 / n, "scatter": 1 / n}
        assert sent == {kind: round(1200 * (n - 1) * factors.get(kind, 1)) for kind in kinds}
        assert f"Scaled from 4 to {n} ranks" in " ".join(result.summary["assumptions"])


def test_a_shape_counts_hosts(fitted):
    assert fitted(ring(8, (1,)), shape=[2, 3], ranks_per_host=4).world_size == 24


def sample(shared, name, **job):
    scenario = fabric.load({"topology": star(2), "jobs": [{"trace": shared / "samples" / name, **job}]})
    return trace_of(scenario)


@pytest.mark.parametrize(
    ("name", "ranks", "world_size", "totals"),
    [
        ("kineto/ddp-rank0-of-2.json.gz", None, 2, {"allreduce": 306_684_384, "broadcast": 638_712}),
        ("kineto/b200-rank0-of-8.json.gz", None, 8, {"allgather": 50_272}),
        ("kineto/recsys-rank3-of-8.json.gz", None, 8, {"allreduce": 1_200_223_224, "alltoall": 3_865_189_408}),
        ("kineto/sampled-2-of-128", None, 128, {"allreduce": 314_195_708, "allgather": 33_554_432}),
        ("kineto/dlrm-8ranks", 1024, 1024, {"allreduce": 2_485_252, "alltoall": 64_448}),
        ("chakra/ddp-rank0", 4, 4, {"allreduce": 102_228_128, "broadcast": 212_904}),
        ("chakra/old-no-header", 64, 64, {"allreduce": 102_011_648}),
    ],
)
def test_the_samples_fill_their_jobs_and_share_their_lists(shared, name, ranks, world_size, totals):
    trace = sample(shared, name, ranks=ranks)
    lists = {id(own): own for own in trace.ranks.values()}
    assert (trace.world_size, len(trace.ranks)) == (world_size, world_size) and len(lists) <= 8
    for own in lists.values():
        assert {kind: sum(each.input_bytes for each in own if each.kind.label == kind) for kind in totals} == totals


def test_one_rank_of_two_replays_its_recording(shared):
    summary = run(star(2), jobs=[{"trace": shared / "samples/kineto/ddp-rank0-of-2.json.gz"}]).summary
    assert summary["messages"]["delivered_bytes"] == 2 * 306_684_384 + 638_712
    assert summary["jobs"][0]["replayed_step_s"] == pytest.approx(summary["jobs"][0]["recorded_step_s"], rel=0.05)


def test_a_lone_chakra_file_takes_the_fabrics_hosts(shared):
    summary = run(star(3), engine="flow", jobs=[{"trace": shared / "samples/chakra/old-no-header"}]).summary
    assert summary["jobs"][0]["ranks"] == 3
