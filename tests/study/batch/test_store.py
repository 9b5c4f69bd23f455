import shutil
import sys
from pathlib import Path

import pytest

import fabric
from fabric.scenario import notebook as cells
from fabric.scenario.files import load_scenario
from fabric.scenario.paths import with_paths
from fabric.study.batch import store as keys
from fabric.study.batch import tasks
from fabric.study.batch.inputs import Digests, InputFinder
from fabric.topology import build
from fabric.workload import traces as readers
from tests.study.batch.support import latencies_s, latency_s, reused
from tests.support import assert_same_results, write


def test_only_what_is_new_runs_and_nothing_is_forgotten(project):
    first = project.compare(seeds=2)
    write(project.folder, "cc/notes.txt", "no input")
    assert [reused(project.compare(seeds=seeds)) for seeds in (3, 1, 3)] == [2, 1, 3]
    again = project.compare(seeds=2)
    assert again.summary["runs"] == first.summary["runs"]
    assert_same_results(again.runs[1], project.compare(seeds=2, out=None).runs[1])


@pytest.mark.parametrize("edit", [{"own": 8}, {"helper": 8}, {"weight": 8}, {"size": 2000}, {"gbps": 200}], ids=str)
def test_an_edit_to_any_input_is_never_missed(project, edit):
    assert latencies_s(project.compare()) == [latency_s()]
    project.set(**edit)
    assert latencies_s(project.compare()) == [latency_s(**edit)]


@pytest.mark.parametrize("key", ["jobs.0.policy", "flows.0.policy", "network.classes.default.policy"])
def test_a_policy_file_counts_and_travels_under_any_key(project, key):
    flows = [{"src": 1, "dst": 0, "size": 1000, "start": "1ms", "tag": str(project.folder / "s.toml")}]
    settings = {"policy.name": "pfc", "flows": flows, key: "cc/padded.py"}
    assert latencies_s(project.compare(settings=settings)) == [latency_s()]
    project.set(weight=8)
    assert latencies_s(project.compare(settings=settings)) == [latency_s(weight=8)]
    moved = with_paths(load_scenario("s.toml", settings), lambda path: f"/mirror{path}")
    assert moved.model_dump_json().count(f'"/mirror{project.folder}/') == 3  # with the trace and the topology


def test_a_change_to_a_key_the_environment_or_fabricsim_is_never_missed(project, monkeypatch):
    project.compare()
    assert latencies_s(project.compare(settings={"network.frames.header": 50})) == [latency_s(header=50)]
    monkeypatch.setenv("PAD", "9")
    assert latencies_s(project.compare()) == [latency_s(own=10)]
    assert reused(project.compare()) == 1
    monkeypatch.setattr(keys, "own_version", lambda: "another")
    assert reused(project.compare()) == 0


def test_inputs_include_modules_that_were_imported_before(project, monkeypatch):
    Path("lib").mkdir()
    Path("cc/padding.py").unlink()
    write(project.folder, "lib/padding.py", "from deeper import EXTRA\n")
    write(project.folder, "lib/deeper.py", "EXTRA = 2\n")
    monkeypatch.syspath_prepend(project.folder / "lib")
    try:
        __import__("padding")
        found = InputFinder(Digests()).find(fabric.load("s.toml"), lambda: None).files
    finally:
        del sys.modules["padding"], sys.modules["deeper"]
    names = {str(Path(path).relative_to(Path.cwd())) for path in found}
    assert names == {"cc/padded.py", "cc/weights.npy", "lib/padding.py", "lib/deeper.py", "net.txt", "trace/all.csv"}


def test_a_file_counts_by_name_if_a_reader_looks_for_its_numbered_fellows(project):
    for name in ("r.0.et", "r.7.et", "other.txt"):
        write(project.folder, name, "")
    inputs = InputFinder(Digests()).find(
        fabric.load("s.toml"), lambda: (Path("r.0.et").read_bytes(), list(Path().iterdir()))
    )
    assert inputs.listed == (str(Path.cwd() / "r.7.et"),)


def test_a_file_edited_while_the_runs_go_on_fails_them(project, monkeypatch):
    run_loaded = tasks.run_loaded

    def edit_before_seed_2(scenario, *rest):
        project.set(size=1000 * scenario.seed)
        return run_loaded(scenario, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(tasks, "run_loaded", edit_before_seed_2)
        table = project.compare(seeds=2).table
    assert table["status"].to_list() == ["completed", "failed"]
    assert "all.csv is not as it was" in table["error"][1]
    project.set()
    assert latencies_s(project.compare(seeds=2)) == [latency_s()] * 2


@pytest.mark.parametrize("name", ["messages.parquet", "summary.json", ".entry.json"])
def test_a_damaged_entry_runs_again(project, name):
    project.compare()
    [file] = Path("out/.store").glob(f"*/{name}")
    file.write_bytes(file.read_bytes()[:20])
    again = project.compare()
    assert (reused(again), again.runs[0].messages["latency_s"].to_list()) == (0, [latency_s()])
    assert reused(project.compare()) == 1


def test_a_trace_is_read_once(project, monkeypatch):
    read_trace, traces = readers.read_trace, []
    monkeypatch.setattr(readers, "read_trace", lambda *given: traces.append(read_trace(*given)) or traces[-1])
    comparison = fabric.compare("demo", policies="pfc", seeds=2, settings={"duration": "20ms"})
    assert (len(comparison.runs), len(set(map(id, traces)))) == (4, 1)
    last = comparison.runs[-1].summary
    alone = fabric.run("demo", settings=last["settings"]).summary
    assert traces[-1] is not traces[0]  # outside a comparison, nothing is remembered
    assert {key: last[key] for key in alone} | {"cost": None} == alone | {"cost": None}


def test_seeds_share_one_fabric(project, monkeypatch):
    build_fabric, built = build._build, []
    monkeypatch.setattr(build, "_build", lambda spec: built.append(spec) or build_fabric(spec))
    assert (len(project.compare(seeds=3).runs), len(built)) == (3, 1)


def test_a_policy_that_raises_costs_only_its_own_runs(project, capsys):
    write(project.folder, "bad.py", "def on_start(conn):\n    raise ValueError('=oops')\n")
    comparison = project.compare(policies=["pfc", "bad.py", "none"])
    assert comparison.table["status"].to_list() == ["completed", "failed", "completed"]
    assert comparison.summary["status"] == "failed"
    assert "oops" in comparison.runs[1].summary["error"] and "oops" in capsys.readouterr().err
    assert [difference["setup"] for difference in comparison.summary["differences"][:1]] == [2]
    with pytest.raises(fabric.InputError, match="this run failed"):
        len(fabric.load("out").runs[1].messages)
    assert reused(project.compare(policies=["pfc", "bad.py", "none"])) == 2


def test_a_folder_loads_whole_without_its_store_or_its_inputs(project, tmp_path):
    comparison = project.compare(policies=["cc/padded.py", "pfc"], seeds=2)
    shutil.copytree("out", tmp_path / "moved", ignore=shutil.ignore_patterns(".*"))
    held = [run.messages for run in comparison.runs]
    for name in ("out", "cc", "trace"):
        shutil.rmtree(name)
    loaded = fabric.load(tmp_path / "moved")
    assert loaded.summary == comparison.summary and loaded.table.equals(comparison.table)
    assert all(run.messages.equals(messages) for run, messages in zip(loaded.runs, held, strict=True))
    loaded.save(tmp_path / "copy")
    assert_same_results(fabric.load(tmp_path / "copy").runs[3], comparison.runs[3])


def test_a_loaded_run_never_shows_the_tables_of_a_later_one(project):
    project.compare()
    loaded = fabric.load("out")
    project.set(size=2000)
    project.compare()
    with pytest.raises(fabric.InputError, match="another run by now"):
        len(loaded.runs[0].messages)


def test_saving_a_loaded_comparison_never_takes_a_users_file_for_its_own(project):
    project.compare()
    [notes] = [run / "notes.txt" for run in Path("out/runs").glob("0-*")]
    notes.write_text("mine")
    fabric.load("out").save("out")
    project.compare(policies="pfc")
    assert notes.read_text() == "mine"
    assert fabric.load("out").runs[0].messages["latency_s"].to_list() == [latency_s(0, 0, 0)]


def test_each_version_of_a_notebooks_cell_is_a_policy_of_its_own(project, tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "cache_folder", lambda: tmp_path)
    old, new = (cells.cell_file("mine", f"HEADER_BYTES = {size}\n") for size in (1, 2))
    project.compare(policies=old)
    both = project.compare(policies=[old, new])
    assert (reused(both), latencies_s(both)) == (1, [latency_s(1, 0, 0), latency_s(2, 0, 0)])
    assert both.table["policy"].to_list() == [f"mine {path.parent.name}" for path in (old, new)]


def test_a_schedulers_inputs_count_and_travel_and_its_tables_are_kept(project):
    def set_up(first_host, duration_s):
        write(
            project.folder,
            "place.py",
            f"def place(request):\n    return request.free[{first_host}:][: request.count]\n",
        )
        write(project.folder, "log.csv", f"name,submit,duration,gpus\na,0,{duration_s},2\n")

    keys = {"log": "log.csv", "placement": "place.py", "traffic": [{"trace": "trace"}]}
    scenario = {"topology": {"kind": "star", "hosts": 4}, "policy": "pfc", "scheduler": keys}
    for first_host, duration_s, stored in [(0, 10, 0), (0, 10, 1), (2, 10, 0), (2, 20, 0)]:
        set_up(first_host, duration_s)
        assert reused(fabric.compare(scenario, out="out")) == stored
    loaded = fabric.load("out")
    assert loaded.table["turnaround_s"].to_list() == [pytest.approx(20, rel=0.01)]
    inputs = InputFinder(Digests()).find(fabric.load(scenario), lambda: None)
    assert {Path(path).name for path in inputs.files} == {"place.py", "log.csv", "all.csv"}
    assert loaded.runs[0].allocations.equals(fabric.run(scenario).allocations)


def test_output_never_replaces_an_input(project):
    project.compare()
    shutil.copy("net.txt", "out/table.csv")
    with pytest.raises(fabric.InputError, match="would replace an input"):
        project.compare(settings={"topology.path": "out/table.csv"})
