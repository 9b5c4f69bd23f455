"""Profiles as files: any layout of the JSON, damage, and folders with several steps."""

import gzip
import json
import random

import pytest

import fabric
from fabric import InputError
from fabric.inputs import files
from fabric.workload.trace import Kind
from fabric.workload.traces import read_trace
from fabric.workload.traces.kineto import document
from tests.workload.traces.support import Gpu, play_alone, transfers

AWKWARD = ["}", "{", "]", "[", '"', "\\", ",", "},{", '"traceEvents": [', '": inf,', "\n", "é", "\U0001f600", "x"]


def read_events(file):
    parsed = document.Document(file)
    events = [(event.name, json.loads(bytes(event.args))) for batch in parsed.batches() for event in batch]
    return events, parsed.header.distributed_info


@pytest.mark.parametrize("seed", range(40))
def test_any_layout_reads_as_the_json_module_reads_it(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(files, "_CHUNK_BYTES", rng.choice([4, 7, 60, 4000]))
    monkeypatch.setattr(document, "_BLOCK_CHARACTERS", rng.choice([1, 300]))

    def text():
        return "".join(rng.choices(AWKWARD, k=rng.randrange(6)))

    events = [{"name": text(), "args": {text(): [{}, {"traceEvents": [{}, {}]}, text()]}} for _ in range(seed)]
    parts = [("traceEvents", events), ("distributedInfo", {"a": text()}), ("other", [{"traceEvents": [{}]}, text()])]
    rng.shuffle(parts)
    layout = rng.choice([{}, {"indent": 2}, {"separators": (",", ":")}, {"separators": ("\r\n, ", " :\t")}])
    (tmp_path / "a").write_text(json.dumps(dict(parts), ensure_ascii=seed % 2, **layout), encoding="utf-8")
    expected = [(event["name"], event["args"]) for event in events], dict(parts)["distributedInfo"]
    assert read_events(tmp_path / "a") == expected


def test_what_the_profiler_writes_that_is_not_json(tmp_path):
    (tmp_path / "a").write_text(
        '{"traceEvents": [{"name": "inf: a\tb\\q \\"nan\\"", "args": [inf, -nan, N/A, NaN, 1]},\n]}'
    )
    assert read_events(tmp_path / "a")[0] == [('inf: a b q "nan"', [None, None, None, None, 1])]


def step(rank=0, start=1000, compute=30, **collective):
    gpu = Gpu(rank, start=start)
    gpu.kernel(compute)
    gpu.wait(gpu.collective(100, **collective))
    gpu.kernel(40)
    return gpu


def test_a_file_cut_anywhere_is_refused(tmp_path):
    text = step().text()
    for length in range(30, len(text), 7):
        (tmp_path / "rank.json").write_text(text[:length])
        with pytest.raises(InputError, match=r"rank\.json: the JSON is cut off"):
            read_trace(tmp_path / "rank.json")


@pytest.mark.parametrize("damage", [lambda text, at: text[:at], lambda text, at: f"{text[:at]}?{text[at:]}"])
def test_damage_is_placed_by_the_last_good_event(tmp_path, damage):
    text = step().text()
    (tmp_path / "rank.json").write_text(damage(text, text.index('"name": "cudaLaunchKernel"')))
    with pytest.raises(InputError, match=r"rank\.json: .* up to event 1, gemm at ts 1135"):
        read_trace(tmp_path / "rank.json")


def test_a_cut_off_gzip_file_says_how_far_it_goes(tmp_path):
    gpu = Gpu()
    for _ in range(1000):
        gpu.kernel(30)
    (tmp_path / "rank.gz").write_bytes(gzip.compress(gpu.text().encode())[:-100])
    with pytest.raises(InputError, match=r"rank\.gz: the gzip data is cut off.* up to event [\d,]+, \w+ at ts \d+"):
        read_trace(tmp_path / "rank.gz")


@pytest.mark.parametrize("whole", ["0", "7344975823827", "1694128201545123"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_times_keep_their_nanoseconds(tmp_path, whole, quote):
    kernel = '{"ph": "X", "cat": "kernel", "name": "k", "ts": %s, "dur": 0.101}'
    events = ",".join(kernel % f"{quote}{whole}.{fraction}{quote}" for fraction in ("001", "107"))
    (tmp_path / "rank.json").write_text(f'{{"traceEvents": [{events}]}}')
    operations = read_trace(tmp_path / "rank.json").ranks[0]
    assert [each.duration_ps for each in operations[:3]] == [101_000, 5000, 101_000]


def save(folder, name, gpu, number):
    (folder / f"{name}.pt.trace.json").write_text(gpu.text().replace("ProfilerStep#1", f"ProfilerStep#{number}"))


def test_a_ranks_files_follow_each_other_in_the_order_they_were_recorded(tmp_path):
    for number in (9, 10, 11):
        for rank in (0, 1):
            save(tmp_path, f"{rank}.{number}", step(rank, start=number * 10**6, compute=number * 100), number)
    trace = read_trace(tmp_path)
    steps_us = [5 + compute + 100 + 40 for compute in (900, 1000, 1100)]
    assert (trace.steps, trace.recorded_step_s) == (3, pytest.approx(sum(steps_us) / 3e6))
    for operations in trace.ranks.values():
        assert [each.duration_ps for each in operations if each.kind == Kind.COMPUTE][::2] == [9e8, 10e8, 11e8]
        assert max(play_alone(operations, [100, 5100, 100])) == sum(steps_us) + 5000
    assert transfers(trace, 1)[1].name.endswith("in 1.10.pt.trace.json")


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([(0, 1), (0, 2), (1, 2)], r"0\.pt\.trace\.json: holds ProfilerStep#1 of rank 0, but rank 1 has 1 of the 2"),
        ([(0, 1), (0, 2), (0, 1)], r"2\.pt\.trace\.json: holds rank 0, as 0\.pt\.trace\.json does, for the same steps"),
    ],
)
def test_steps_that_are_missing_or_from_another_run(tmp_path, parts, message):
    for index, (rank, number) in enumerate(parts):
        save(tmp_path, index, step(rank, start=index * 10**6), number)
    with pytest.raises(InputError, match=message):
        read_trace(tmp_path)


@pytest.mark.parametrize(
    "odd", [{"title": "nccl:broadcast"}, {"shapes": {}}, {"shapes": {"Input Dims": [[9]], "Input type": ["float"]}}]
)
def test_a_rank_that_disagrees_or_has_no_size_is_named_by_file_and_operation(tmp_path, odd):
    save(tmp_path, "a", step(0), 1)
    save(tmp_path, "b", step(1, **odd), 1)
    with pytest.raises(InputError, match=r"nccl:\w+ at ts 1006 in b\.pt\.trace\.json"):
        fabric.run({"topology": {"kind": "star", "hosts": 2}, "jobs": [{"trace": tmp_path}]})
