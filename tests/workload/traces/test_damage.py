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
from fabric.workload.trace import Kind, Operation, Trace
from fabric.workload.traces import inspect_trace, read_trace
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
    for seed in range(40):
        rng = random.Random(seed)
        save(tmp_path, damage(name, rng))
        if seed < 8:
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
