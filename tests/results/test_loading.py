"""Folders from elsewhere: damaged, later, hostile, or without their inputs."""

import json
import os
import shutil

import pytest

import fabric
from tests.commands import fabricsim
from tests.damage import assert_survives_damage
from tests.support import assert_same_results, flow, star, write

TINY = {"topology": star(2), "policy": "pfc", "flows": [flow(0, 1, 1000, tag="a")], "jobs": [{"ranks": 2, "size": 8}]}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    fabric.sweep(TINY, {"network.mtu": [1024, 4096]}, out=folder / "sweep")
    fabric.run(TINY, out=folder / "run")
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "copy")


def use(folder):
    loaded = fabric.load(folder)
    for run in getattr(loaded, "runs", [loaded])[:1]:
        assert repr(run) and run._repr_html_() and run.messages.height
    return loaded


@pytest.mark.parametrize("name", ["run/summary.json", "run/scenario.toml", "run/.checksums", "sweep/summary.json"])
def test_any_bytes_give_a_result_or_a_clear_error(folder, name):
    path = folder / name
    assert_survives_damage(lambda path: use(path.parent), path, path.read_bytes(), range(15))


def test_a_changed_table_is_noticed(folder):
    path = folder / "run/messages.parquet"
    fabric.load(folder / "run").messages.head(1).write_parquet(path)
    with pytest.raises(fabric.InputError, match=r"messages\.parquet: is not as it was saved"):
        fabric.load(folder / "run")
    (folder / "run/.checksums").unlink()
    assert fabric.load(folder / "run").messages.height == 1
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(fabric.InputError, match=r"messages\.parquet: is damaged"):
        fabric.load(folder / "run")


@pytest.mark.parametrize("kind", ["run", "sweep"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 2, "status": {}}, "format_version is 2, and this fabricsim reads 1; upgrade it"),
        ({"format_version": True}, "not a summary that fabricsim wrote"),
        ({"status": "fine"}, r"damaged.*\$\.status"),
    ],
)
def test_a_later_or_foreign_summary_is_refused(folder, kind, change, words):
    path = folder / kind / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(fabric.InputError, match=words):
        fabric.load(path.parent)


@pytest.mark.parametrize("name", [".", "run/summary.json"])
def test_what_is_no_output_folder_says_so(folder, name):
    with pytest.raises(fabric.InputError, match="name the folder given to --out"):
        fabric.load(folder / name)


@pytest.mark.parametrize("name", ["run/*.json", "run/*.toml", "run/jobs.parquet", "sweep/runs", "sweep/runs/0-*"])
def test_nothing_is_read_through_a_link(folder, name):
    [path] = folder.glob(name)
    path.symlink_to(path.rename(folder / "outside"))
    with pytest.raises(fabric.InputError, match="is a link"):
        use(folder / name.partition("/")[0])


def test_a_report_writes_no_figures_through_a_link(folder, unarranged):
    (folder / "outside").mkdir()
    (folder / "run/figures").symlink_to(folder / "outside")
    reply = fabricsim("report", folder / "run", "--figures", "png")
    assert reply.status == 2 and "is a link" in reply.err
    assert not any((folder / "outside").iterdir())


def test_a_pipe_in_place_of_a_file_is_not_waited_for(folder):
    (folder / "run/jobs.parquet").unlink()
    os.mkfifo(folder / "run/jobs.parquet")
    with pytest.raises(fabric.InputError, match="is missing"):
        fabric.load(folder / "run")


def test_a_store_from_elsewhere_leads_nowhere_else(folder):
    def reused():
        return fabric.sweep(TINY, {"network.mtu": [1024, 4096]}, out=folder / "sweep").summary["cost"]["reused_runs"]

    store = folder / "sweep/.store"
    first, second = store.glob("[!.]*")
    first.symlink_to(first.rename(folder / "outside"))
    record = json.loads((second / ".entry.json").read_text())
    record["files"][f"../{second.name}/summary.json"] = record["files"]["summary.json"]
    (second / ".entry.json").write_text(json.dumps(record))
    assert (reused(), reused(), (folder / "outside/summary.json").is_file()) == (0, 2, True)
    store.symlink_to(store.rename(folder / "far"))
    with pytest.raises(fabric.InputError, match="is a link"):
        reused()


def test_a_result_needs_no_input_and_executes_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = {
        "net.txt": "3 1 2\n2\n0 2 100Gbps 1us 0\n1 2 100Gbps 1us 0\n",
        "trace.csv": "rank,op,size\n0-1,allreduce,1kB\n",
        "sizes.cdf": "100 0\n1000 1\n",
        "mine.py": "",
    }
    paths = {name: write(tmp_path, name, text) for name, text in inputs.items()}
    scenario = {"topology": {"kind": "file", "path": "net.txt"}, "jobs": [{"trace": "trace.csv"}], "policy": "mine.py"}
    result = fabric.run(scenario | {"background": [{"load": 0.1, "cdf": "sizes.cdf", "stop": "5us"}]}, out="out")
    for path in paths.values():
        os.remove(path)  # noqa: PTH107
    write(tmp_path, "mine.py", "raise SystemError")
    loaded = fabric.load("out")
    loaded.save("copy")
    assert_same_results(fabric.load("copy"), result)
    assert loaded.scenario.model_dump() == result.scenario.model_dump()
