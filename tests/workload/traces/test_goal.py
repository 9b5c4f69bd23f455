import random

import pytest

from fabric import InputError
from fabric.workload.trace import Kind
from fabric.workload.traces import inspect_trace, read_trace
from fabric.workload.traces.goal import statements
from tests.support import run, star
from tests.workload.traces.support import play_together, transfers


@pytest.fixture
def schedule(tmp_path):
    def write(*ranks, text=None):
        blocks = "".join(f"rank {rank} {{\n{body.replace('; ', chr(10))}\n}}\n" for rank, body in enumerate(ranks))
        (tmp_path / "job.goal").write_text(text or f"num_ranks {len(ranks)}\n{blocks}")
        return tmp_path / "job.goal"

    return write


def time_us(file, transfer_us=0):
    return play_together(read_trace(file), lambda _: transfer_us)


@pytest.mark.parametrize(("verb", "expected_us"), [("requires", 1 + 50 + 20), ("irequires", 1 + 50)])
def test_irequires_waits_only_for_the_start(schedule, verb, expected_us):
    first = f"c {verb} b; c: calc 20000; b: send 8b to 1; b requires a; a: calc 1000"
    assert time_us(schedule(first, "a: recv 8b from 0"), 50) == expected_us


def test_irequires_does_wait_for_the_start(schedule):
    assert time_us(schedule("a: calc 5000; b: calc 1000; c: calc 7000 cpu 1; b requires a; c irequires b")) == 12


@pytest.mark.parametrize(("cpu", "expected_us"), [(0, 5), (1, 3)])
def test_calcs_share_a_cpu(schedule, cpu, expected_us):
    assert time_us(schedule(f"a: calc 2000; b: calc 3000 cpu {cpu}")) == expected_us


@pytest.mark.parametrize(("cpu", "expected_us"), [(0, 30 + 50), (1, 50)])
def test_a_send_waits_for_its_cpu(schedule, cpu, expected_us):
    file = schedule(f"a: calc 30000; b: send 8b to 1 tag 0 cpu {cpu} nic 1; b irequires a", "recv 8b from 0")
    assert time_us(file, 50) == expected_us
    assert "nic" in read_trace(file).assumptions[0]


def test_messages_meet_in_the_order_of_execution(schedule):
    trace = read_trace(schedule("a: send 2b to 1; b: send 1b to 1; a requires b", "recv 1b from 0; recv 2b from 0"))
    assert [each.input_bytes for each in transfers(trace)] == [1, 2]


def test_wildcards_take_the_earliest_message_that_fits(schedule):
    receiver = "a: recv 8b from -1 tag -1; b: recv 8b from -1 tag 7; c: recv 8b from 1 tag -1; b requires a"
    late = "a: calc 9; b: send 8b to 0 tag 5; c: send 8b to 0 tag 7; b requires a; c requires b"
    trace = read_trace(schedule(receiver, late, "send 8b to 0 tag 3"))
    assert {each.name: (each.peer, each.tag) for each in trace.ranks[0]} == {
        "line 3": (2, 3),
        "line 4": (1, 7),
        "line 5": (1, 5),
    }


def test_a_message_to_oneself_only_orders(schedule):
    file = schedule("a: calc 4000; s: send 8b to 0; r: recv 8b from 0; b: calc 1000 cpu 1; s requires a; b requires r")
    assert (time_us(file), transfers(read_trace(file))) == (5, [])


@pytest.mark.parametrize("passage_characters", [0, 1 << 20])
def test_typed_by_hand(schedule, monkeypatch, passage_characters):
    monkeypatch.setattr(statements, "_PASSAGE_CHARACTERS", passage_characters)
    text = (
        "// two ranks\r\nnum_ranks\t2\r\n/* rank 5 {\n" + "filler\n" * 12_000 + "*/ rank 1{ in :recv 8 b from 0 }\n"
        "rank 0 {\n\tout:  send 8b to 1 // tag 9\n  calc 5\n}"
    )
    trace = read_trace(schedule(text=text))
    assert [(each.kind, each.name, each.tag) for each in transfers(trace)] == [(Kind.SEND, "line 12006", 0)]
    assert inspect_trace(trace.path)["all_ranks"]["compute"] == {"count": 1, "time_s": 5e-9}


@pytest.mark.parametrize("seed", range(5))
def test_a_shuffled_schedule_takes_its_longest_path(schedule, seed):
    rng = random.Random(seed)
    lines, starts_us, ends_us = [], [], []
    for index in range(25):
        duration_us, start_us = rng.randrange(9), 0
        lines.append(f"n{index}: calc {duration_us * 1000} cpu {index}")
        for before in rng.sample(range(index), min(index, 2)):
            verb, times_us = rng.choice([("requires", ends_us), ("irequires", starts_us)])
            lines.append(f"n{index} {verb} n{before}")
            start_us = max(start_us, times_us[before])
        starts_us.append(start_us)
        ends_us.append(start_us + duration_us)
    assert time_us(schedule("; ".join(rng.sample(lines, len(lines))))) == max(ends_us)


@pytest.mark.parametrize("seed", range(5))
def test_blanks_and_case_change_nothing(schedule, seed):
    rng = random.Random(seed)
    parts = "num_ranks 2 ; rank 1 { $x : recv 8 b from -1 tag -1 cpu 3 } rank 0 { ; $rank : calc 7 cpu 1 ; "
    parts += "$to : send 8 b to 1 tag 5 cpu 1 nic 0 ; $to requires $rank }"  # labels, marked $, keep their case
    words = [
        word[1:] if word[0] == "$" else rng.choice([word, word.upper()]).replace(";", "\n") for word in parts.split()
    ]
    trace = read_trace(schedule(text="".join(word + rng.choice([" ", "\t", "  ", "\u3000"]) for word in words)))
    assert [[(each.kind, each.after, each.peer, each.tag) for each in own] for own in trace.ranks.values()] == [
        [(Kind.COMPUTE, (), None, 0), (Kind.SEND, (0,), 1, 5)],
        [(Kind.RECV, (), 0, 5)],
    ]


def test_many_dependencies_are_joined_before_they_are_inherited(schedule):
    calcs = "; ".join(f"c{at}: calc {1000 * (at + 1)} cpu {at}; a requires c{at}" for at in range(9))
    file = schedule(f"{calcs}; a: calc 5000; b: calc 7000 cpu 1; c: calc 8000 cpu 2; b irequires a; c irequires b")
    assert time_us(file) == 9 + 8
    assert [len(each.after) for each in read_trace(file).ranks[0]][9:] == [9, 9, 2, 3]


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_job_runs_at_its_own_size_or_scaled(schedule, ranks):
    file = schedule(
        *(f"a: calc 1000000; s: send 500b to {peer}; recv 500b from {peer}; s requires a" for peer in (1, 0))
    )
    summary = run(star(4), jobs=[{"trace": file, "ranks": ranks}]).summary
    assert summary["messages"]["delivered_bytes"] == 500 * ranks
    assert 1e-3 < summary["makespan_s"] < 1.01e-3


def test_a_replay(schedule):
    file = schedule("a: calc 1000000; b: send 5000b to 1; b requires a", "recv 9999b from -1", "")
    summary = run(star(3), jobs=[{"trace": file}]).summary
    assert summary["messages"]["delivered_bytes"] == 5000
    assert 1e-3 < summary["makespan_s"] < 1.01e-3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a: calc 1\nb: calc 1\na requires b\nb irequires a\n}", r"compute \(line \d\) waits on compute"),
        ("a: recv 1b from 0 tag 4\n}", "line 3: rank 0's recv from 0 with tag 4 never gets a message"),
        ("a: calc 1\na requires z\n}", "line 4: 'a requires z' names a label"),
        ("a requires z\n}", "line 3: 'a requires z' names a label"),
        ("a: calc 1\na: calc 2\n}", "line 4: 'a: calc 2' repeats a label"),
        ("a: send 1b to 1\n}", "line 3: .* outside the job"),
        ("a: send to 0\n}", "line 3: 'a: send to 0' is cut off, or is not GOAL"),
        ("} rank 1 { a: clac 5 }", "line 3: 'a: clac 5' is cut off"),
        ("a: calc 5cpu 0\n}", "line 3: .* is not GOAL"),
        ("a: calc 1234567890123456789\n}", "line 3: .* is not GOAL"),
        ("calc 1\n\na: send 1b to -1\n}", "line 5: .* is not GOAL"),
        ("a: recv 1b from -2\n}", "line 3: .* is not GOAL"),
        ("a: calc 1 calc 2\n}", "line 3: .* is not GOAL"),
        ("a: calc 99999999999999999\n}", "line 3: .* too large"),
        ("a: calc 1", "line 3: 'a: calc 1' is the last of rank 0, whose block is cut off"),
        ("}\nrank 0 {\n}", "line 4: .* a second time"),
        ("}\ncalc 1", "line 4: .* in no rank's block"),
        ("}\n/* note", "never closed"),
    ],
)
def test_bad_schedules(schedule, body, message):
    with pytest.raises(InputError, match=rf"job\.goal: .*{message}"):
        read_trace(schedule(text=f"num_ranks 1\nrank 0 {{\n{body}"))


def test_a_schedule_cut_between_ranks(schedule):
    with pytest.raises(InputError, match="no block for rank 1 of 2"):
        inspect_trace(schedule(text="num_ranks 2\nrank 0 {\n}\n"))
