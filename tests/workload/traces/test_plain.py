import gzip

import pytest

from fabric import InputError
from fabric.workload.trace import Kind
from fabric.workload.traces import plain, read_trace
from tests.docs.pages import example
from tests.workload.traces.support import US, play_together


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "job.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_trace(path)

    return read


def test_a_subgroup_then_everyone(read):
    trace = read("rank,op,size,group\n4-7,allreduce,1024,4-7\nall,allgather,1024,\n")
    assert (trace.format, trace.world_size, trace.groups) == ("csv", 8, {"4-7": (4, 5, 6, 7)})
    summary = {rank: [(op.kind, op.input_bytes, op.group, op.after) for op in trace.ranks[rank]] for rank in (3, 4)}
    assert summary == {
        3: [(Kind.ALLGATHER, 128, "", ())],
        4: [(Kind.ALLREDUCE, 1024, "4-7", ()), (Kind.ALLGATHER, 128, "", (0,))],
    }


def test_streams_are_independent(read):
    trace = read("rank,op,size,stream\n" + "".join(f"0-7,allreduce,1MB,{number}\n" for number in range(100)))
    assert [(op.input_bytes, op.after) for op in trace.ranks[7]] == [(10**6, ())] * 100


def test_after_may_name_a_later_row(read):
    trace = read("rank,op,duration,stream,id,after\n0,compute,1us,x,A,B\n0,compute,1us,y,B,A\n")
    assert [(op.name, op.after) for op in trace.ranks[0]] == [("line 2 (a)", (1,)), ("line 3 (b)", (0,))]


def test_shards_follow_the_groups_order_and_sum_to_the_size(read):
    trace = read("rank,op,size,group\n0 2 4,all_gather,11,4 0 2\n0 2 4,gather,11,4 0 2\n0 2 4,scatter,11,4 0 2")
    sizes = [[op.input_bytes for op in trace.ranks[rank]] for rank in range(5)]
    assert sizes == [[4, 4, 11], [], [3, 3, 11], [], [4, 4, 11]]
    assert trace.ranks[0][1].peer == 4


def test_sends_receives_and_roots(read):
    trace = read("rank,op,size,peer,tag\n0,send,1KiB,2,5\n2,recv,1KiB,0.0,5.0\nall,broadcast,8,1,")
    summary = [(op.kind, op.peer, op.tag, op.input_bytes) for op in (*trace.ranks[0], trace.ranks[2][0])]
    assert summary == [(Kind.SEND, 2, 5, 1024), (Kind.BROADCAST, 1, 0, 8), (Kind.RECV, 0, 5, 1024)]


def test_the_example_in_the_manual(read):
    trace = read(example("overlaps the next row"))
    # 2 ms and 3 ms of compute, the first all-reduce beside the next 3 ms, the second alone, then 1 ms.
    assert [play_together(trace, lambda _, time=time: time) for time in (1000, 4000)] == [10_000, 14_000]


TEXT = "rank,op,size,duration\n0-1,compute,,1.5ms\nall,allreduce,2MB,\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(TEXT.encode(), mtime=0),
        TEXT.replace("\n", "\r"),
        "sep=;\n" + TEXT.replace(",", ";"),
        TEXT.upper(),
        TEXT.replace(",", " , "),
        "My job, by rank\n\n" + TEXT.replace("\n", '\n,,,\n# a 5" comment,"\n####\n\n'),
        TEXT.replace("2MB,", "2MB, # gradients, all of them"),
        TEXT.replace("\n", ",,\n"),
        TEXT.replace("all,", "rank,op,size,duration\nall,"),
        ',rank,op,size,duration,Notes\n0,"0,1",compute,,1.5ms,"two\nlines"\n1,all,All-Reduce,2000000.0,,caf\xe9'.encode(
            "cp1252"
        ),
    ],
)
def test_however_it_was_saved(read, content):
    trace = read(content)
    assert trace.world_size == 2
    assert [(op.kind, op.duration_ps, op.input_bytes) for op in trace.ranks[1]] == [
        (Kind.COMPUTE, 1500 * US, 0),
        (Kind.ALLREDUCE, 0, 2_000_000),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "no rows"),
        ("all,barrier", "how many ranks"),
        ("0,alreduce,1", "line 2: op: .*did you mean 'allreduce'"),
        ("1000000000000,barrier", "line 2: rank: 1000000000000 is not a rank"),
        ("7-4,barrier", "not a list of ranks"),
        ("04-Jul,barrier", "not a list of ranks"),
        ("1 1,barrier", "twice"),
        ("0,allreduce", "no size"),
        ("0,allreduce,1.000", "could be 1 or 1000"),
        ("0,allreduce,1,000,000,000,000,000,000,000", "under no column"),
        ("0,compute,,5", "duration: '5' has no unit"),
        ("0,allreduce,1,5ms", "allreduce takes no duration"),
        ("0,send,1", "no peer"),
        ("0-3,allreduce,1\n4-7,allreduce,1", "line 2: .*under group, write 0-3 or all"),
        ("0-3,allreduce,1,,2-3", "rank 0 is not in the group 2-3"),
        ("0-1,allreduce,1,,#REF!", "group: '#REF!'"),
        ("#N/A,barrier", "rank: '#N/A'"),
        ("0-1,broadcast,1,,0-1,2", "root, rank 2, is not in the group"),
        ("0,barrier,,,,,a\n0,barrier,,,,,a", "line 3: rank 0 already has the id 'a', on line 2"),
        ("0,barrier,,,,,a\n1,barrier,,,,,,a", "line 3: after: no row of rank 1 has the id 'a'"),
        ('0,barrier,,,,,"a\n0,barrier', "line 2: a quote is never closed"),
    ],
)
def test_bad_rows(read, rows, message):
    with pytest.raises(InputError, match=rf"job\.csv: .*{message}"):
        read("rank,op,size,duration,group,peer,id,after\n" + rows)


@pytest.mark.parametrize("rows", ["0-99,barrier\n" * 11, "".join(f"0,barrier,0-{99 + n}\n" for n in range(11))])
def test_a_short_file_cannot_ask_for_any_number_of_operations(read, monkeypatch, rows):
    monkeypatch.setattr(plain.cells, "MAX_OPERATIONS", 1000)
    with pytest.raises(InputError, match="over 1,000 operations"):
        read("rank,op,group\n" + rows)


@pytest.mark.parametrize(("columns", "message"), [("gruop", "did you mean 'group'"), ("size,size", "twice")])
def test_bad_headers(read, columns, message):
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        read(f"rank,op,{columns}\n0,barrier")
