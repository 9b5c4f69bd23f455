import gzip
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from fabric import InputError
from fabric.workload.traces import FORMATS, inspect_trace, is_trace, read_trace
from tests.workload.traces.support import Gpu, chakra_bytes, node
from tests.workload.traces.test_nccl import call, init


def kineto_bytes():
    gpu = Gpu(sync_records=True)
    gpu.kernel(30)
    args = {"Collective name": "all_to_all", "In msg nelems": 6, "dtype": "Int", "In split size": "[1, 2]"}
    gpu.wait(gpu.collective(100, record=args | {"Process Group Ranks": "[0, 1]", "Group size": 2}))
    gpu.collective(100, "nccl:broadcast", record={"Rank": 1})
    gpu.copy_to_host()
    return gpu.text().encode()


FILES = {
    "kineto": kineto_bytes(),
    "chakra": chakra_bytes(
        [
            node(0, 1, inputs="""['[{"pg_name": "1", "ranks": [0, 1]}]']"""),
            node(1, duration=5, is_cpu_op=True, tid=1),
            node(2, 7, [1], comm_type=5, comm_size=64, pg_name="1", stream=3),
            node(3, 5, [2], comm_dst=1, comm_size=8, comm_tag=2),
            node(4, duration=9),
            node(5, after=[3], duration=9),
        ]
    ),
    "nccl-log": "\n".join([*init([0, 1]), call(0), call(1), call(0, "Send", root=1), call(1, "Recv")]).encode(),
    "astra-sim": b"HYBRID_DLRM 1\n2\na -1 3 ALLTOALL 8 3 ALLTOALL 8 3 NONE 0 9\nb -1 1 NONE 0 1 NONE 0 1 ALLREDUCE 8 1",
    "simai": b"HYBRID_TRANSFORMER model_parallel_NPU_group: 2 ep: 2 pp: 2 ga: 1 all_gpus: 8 pp_comm 5\n1\n"
    b"a -1 3 ALLGATHER 8 3 ALLTOALL_EP 8 3 ALLGATHER 8 9",
    "goal": b"num_ranks 2\nrank 0 {\na: send 4b to 1 tag 1\nb: calc 9 cpu 1\nb irequires a\n}\n"
    b"rank 1 {\na: recv 4b from -1 tag 1\n}",
    "csv": b"rank,op,size,duration,group,peer,id,after\n0-3,compute,,1ms,,,a,\n0 2,gather,9kB,,0 2,2,,a\n",
}


@pytest.mark.parametrize("name", FILES)
def test_recognised_by_content_among_stray_files(tmp_path, name):
    (tmp_path / "data.txt").write_bytes(gzip.compress(FILES[name]))
    (tmp_path / "README.md").write_text("Each rank has its op list here.\n")
    (tmp_path / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (tmp_path / "plot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    (tmp_path / "logs").mkdir()
    assert (is_trace(tmp_path), is_trace(tmp_path / "data.txt"), is_trace(tmp_path / "plot.png")) == (True, True, False)
    assert read_trace(tmp_path, 8).format == read_trace(tmp_path / "data.txt", 8).format == name


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no trace directly in this folder"),
        ({"a": FILES["csv"], "b": FILES["kineto"]}, "mixes formats"),
        ({"a": FILES["csv"], "b": FILES["csv"]}, "a CSV trace is one file"),
        ({"job.0.et": FILES["chakra"], "job.1.et": b""}, r"job\.1\.et: is empty"),
        ({"a.0.et": FILES["chakra"], "b.0.et": FILES["chakra"]}, "holds rank 0"),
        ({"a.pt.trace.json.gz": gzip.compress(FILES["kineto"])[:99]}, "cut off"),
    ],
)
def test_bad_folders(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_trace(tmp_path)


def test_every_format_is_listed():
    assert sorted(FILES) == list(FORMATS)


def test_a_jobs_log_beside_its_trace_is_passed_over(tmp_path):
    (tmp_path / "slurm.out").write_bytes(FILES["nccl-log"])
    (tmp_path / "profile.json").write_bytes(FILES["kineto"])
    assert read_trace(tmp_path).format == "kineto"


FLIGHT = {"version": "2.9", "entries": [{"profiling_name": "nccl:all_reduce"}]}


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b'{"schema": "1.0.1", "nodes": []}', "PyTorch execution trace"),
        (b'<!-- a ring -->\n<algo name="ring" ngpus="8">', "MSCCL algorithm"),
        (json.dumps(FLIGHT).encode(), "flight-recorder dump"),
        (pickle.dumps(FLIGHT, protocol=2), "flight-recorder dump"),
    ],
)
def test_files_that_cannot_be_replayed_are_named(tmp_path, content, name):
    (tmp_path / "rank_0").write_bytes(content)
    for path in (tmp_path, tmp_path / "rank_0"):
        with pytest.raises(InputError, match=f"rank_0: is an? {name}"):
            inspect_trace(path)


def test_a_missing_path(tmp_path):
    assert not is_trace(tmp_path / "absent")
    with pytest.raises(InputError, match="no such file"):
        read_trace(tmp_path / "absent")


def test_a_csv_trace_loads_no_heavy_library(tmp_path):
    (tmp_path / "job.csv").write_bytes(FILES["csv"])
    script = (
        "import pathlib, sys; from fabric.workload.traces import read_trace; read_trace(pathlib.Path(sys.argv[1]));"
        "print({'msgspec', 'google.protobuf', 'polars'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[3], text=True)
    assert output.strip() == "set()"
