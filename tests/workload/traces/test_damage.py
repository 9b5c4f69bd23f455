"""Whatever a trace holds, it gives a result or a clear error: when read, scaled, built and run."""

import contextlib
import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest

import fabric
from fabric import InputError
from fabric.workload.matching import match_trace
from fabric.workload.scaling import filled_in, find_replicas, resized
from fabric.workload.trace import Kind, Operation, Trace
from fabric.workload.traces import inspect_trace, read_trace
from fabric.workload.traces.common import ROOTED
from tests.damage import damaged
from tests.support import star
from tests.workload.traces.jobs import ODD_NUMBERS, RANKS, STRUCTURES, TEXTS, change_a_value, encoded, files_of

NAMES = [*STRUCTURES, *TEXTS]


def with_damaged_bytes(name, rng):
    files = files_of(name)
    victim = rng.choice(list(files))
    return files | {victim: damaged(files[victim], rng.random())}


def with_odd_values(name, rng):
    """The same change on all ranks gets further than one on a single rank, so it is tried as often."""
    if name in TEXTS:
        text = TEXTS[name]
        for _ in range(rng.choice([1, 2])):
            old, new = rng.choice(list(re.finditer(r"(?<![\w.])\d+", text))), str(rng.choice(ODD_NUMBERS))
            everywhere = re.sub(rf"(?<![\w.]){old[0]}(?!\d)", new, text)
            text = rng.choice([everywhere, text[: old.start()] + new + text[old.end() :]])
        return {"job.txt": text.encode()}
    files, seed, victims = {}, rng.random(), rng.choice([RANKS, [rng.choice(RANKS)]])
    for rank in rng.choice([RANKS, RANKS, rng.sample(RANKS, 2), [0]]):
        structure, own = STRUCTURES[name](rank), random.Random(seed)
        for _ in range(own.choice([1, 1, 3]) * (rank in victims)):
            change_a_value(name, structure, own)
        files[f"job.{rank}.data"] = encoded(name, structure)
    return files


def save(folder, files):
    for old in folder.iterdir():
        old.unlink()
    for name, content in files.items():
        (folder / name).write_bytes(content)


def replay(folder, rng):
    """None if it is refused."""
    with contextlib.suppress(InputError):
        json.dumps(inspect_trace(folder), allow_nan=False)
        job = rng.choice([{}, {}, {"ranks": 8, "data_parallel": [0]}, {"ranks": rng.choice([2, 6, 8])}])
        if job and "data_parallel" not in job:
            job |= rng.choice([{"data_parallel": members} for members in ([0, 1], [0, 2], [0, 1, 2, 3])])
        scenario = {"topology": star(8), "policy": "pfc", "jobs": [{"trace": folder, "iterations": 2} | job]}
        trace = read_trace(folder, job.get("ranks"))
        is_small = all((each.input_bytes or 0) < 10**6 for own in list(trace.ranks.values())[:8] for each in own)
        return fabric.run(scenario, engine="packet" if is_small else "flow").summary
    return None


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("damage", [with_damaged_bytes, with_odd_values])
def test_any_trace_gives_a_result_or_a_clear_error(tmp_path, name, damage):
    save(tmp_path, files_of(name))
    assert fabric.run({"topology": star(4), "jobs": [{"trace": tmp_path}]}).summary["status"] == "completed"
    for seed in range(24):
        rng = random.Random(seed)
        save(tmp_path, damage(name, rng))
        if seed < 5:
            summary = replay(tmp_path, rng)
            assert summary is None or summary["status"] in ("completed", "stuck"), seed
            continue
        try:
            json.dumps(inspect_trace(tmp_path), allow_nan=False)
            match_trace(read_trace(tmp_path))
        except InputError as error:
            assert str(tmp_path) in str(error) or "operations" in str(error), seed


EXCHANGE = Operation(Kind.ALLTOALL, "x", input_bytes=8)


@pytest.mark.parametrize(
    ("operation", "members", "message"),
    [
        (replace(EXCHANGE, after=(1,)), (0, 1), r"rank 0's alltoall \(x\) waits for an operation that its rank lacks"),
        (replace(EXCHANGE, after=(-1,)), (0, 1), "waits for an operation that its rank lacks"),
        (replace(EXCHANGE, after=(0,)), (0, 1), r"alltoall \(x\) waits on alltoall \(x\)"),
        (replace(EXCHANGE, input_bytes=-2), (0, 1), "has -2 bytes"),
        (replace(EXCHANGE, split_bytes=(9, -1)), (0, 1), "has -1 bytes"),
        (replace(EXCHANGE, split_bytes=(8,)), (0, 1), "has 1 splits for 2 ranks"),
        (Operation(Kind.ALLGATHER, input_bytes=10**13), (0, 1), "20,000,000,000,000 bytes, .* over the limit of 10 TB"),
        (Operation(Kind.COMPUTE, duration_ps=-1), (0, 1), "takes less than no time"),
        (Operation(Kind.SEND, peer=2), (0, 1), "has the peer 2"),
        (replace(EXCHANGE, group="g"), (0, 1, 1), "names a rank twice"),
        (replace(EXCHANGE, group="g"), (0, 1, 2), "or one outside the job"),
    ],
)
def test_what_no_reader_should_let_through_never_reaches_an_engine(operation, members, message):
    with pytest.raises(InputError, match=message):
        match_trace(Trace(Path("t"), "csv", 2, {0: [operation], 1: [operation]}, {"g": members}))


def random_job(rng):
    """Its ranks agree, but its groups and peers need follow no pattern, and some ranks may be missing."""
    world = rng.choice([2, 3, 4, 6, 8])
    ranks, groups = {rank: [] for rank in range(world)}, {}
    for step in range(rng.randrange(1, 4)):
        kind, size = rng.choice(list(Kind)[2:]), rng.choice([each for each in range(1, 9) if world % each == 0])
        order = rng.choice([[*ranks], [*ranks][::-1], [*ranks][::2] + [*ranks][1::2], rng.sample([*ranks], world)])
        root, is_uneven, is_open = rng.randrange(size), kind is Kind.ALLTOALL and rng.random() < 0.7, rng.randrange(2)
        for first in range(0, world, size):
            members = groups[name := f"{step} {first}"] = tuple(order[first : first + size])
            for place, rank in enumerate(members):
                if kind.is_collective:
                    splits = tuple(rng.choices([0, 90], k=size * is_uneven))
                    peer, input_bytes = members[root] if kind in ROOTED else None, sum(splits) if splits else 600
                    ranks[rank].append(Operation(kind, "", (), 0, input_bytes, name, peer, 0, splits))
                elif place + 1 < size or (size > 1 and not is_open):
                    peer = members[(place + 1) % size]
                    ranks[rank].append(Operation(Kind.SEND, input_bytes=70, peer=peer))
                    ranks[peer].append(Operation(Kind.RECV, input_bytes=70, peer=rank))
    kept = sorted(rng.sample([*ranks], rng.choice([1, 2, world, world])))
    return Trace(Path("t"), "kineto", world, {rank: ranks[rank] for rank in kept}, groups)


def scaled(rng):
    trace = filled_in(random_job(rng))
    given = rng.choice([None, [0], [0, 1], [*range(0, trace.world_size, 2)], [*range(trace.world_size)]])
    return resized(trace, rng.choice([2, 3, 4, 6, 8, 12, 16]), find_replicas(trace, given)[0])


def test_any_job_is_scaled_or_refused():
    matched = 0
    for seed in range(300):
        with contextlib.suppress(InputError):
            graphs = match_trace(scaled(random.Random(seed)))
            assert sorted(graphs.members) == [at for at, kind in enumerate(graphs.ops["kind"]) if kind >= Kind.SEND]
            matched += 1
    assert matched > 30
