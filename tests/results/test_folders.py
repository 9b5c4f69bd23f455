"""Saving, stopped at every step; and folders that are not what they seem."""

import errno
import itertools
import os
import pickle
import resource
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

import fabric
from fabric.results.folders import INCOMING, MANIFEST, fresh_folder, whole_place
from tests.support import assert_same_results, flow, star

OLD = {"summary.json": "old", "a": "old", "gone": "old", "runs/0/summary.json": "old", "runs/1/summary.json": "old"}
NEW = {"summary.json": "new", "a": "new", "come": "new", "runs/0/summary.json": "new", "runs/2/summary.json": "new"}
MINE = {"notes": "mine", "runs/1/notes": "mine"}
TINY = {"topology": star(2), "policy": "pfc", "flows": [flow(0, 1, 1000)]}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def save(folder, files):
    with fresh_folder(folder) as draft:
        put(draft, files)


def shown(folder):
    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if "/." not in f"/{name}"}


def output_in(folder):
    return {name: text for name, text in shown(whole_place(folder)).items() if name not in MINE}


@contextmanager
def before_each_step(act):
    """A step is whatever changes the disk."""
    lock = threading.Lock()

    def watched(real):
        def step(*arguments, **keys):
            if lock.acquire(blocking=False):  # the steps of `act` itself do not count
                try:
                    act()
                finally:
                    lock.release()
            return real(*arguments, **keys)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink", "link", "mkdir", "rmdir", "fsync"):
            patch.setattr(os, name, watched(getattr(os, name)))
        patch.setattr(Path, "write_bytes", watched(Path.write_bytes))
        yield


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("fabric.results.folders.sync", lambda paths: os.fsync(0))
    save(tmp_path / "out", OLD)
    put(tmp_path / "out", MINE)
    return tmp_path / "out"


def no_hard_links(*_, **__):
    raise OSError(errno.EPERM, "no links")


@pytest.mark.parametrize("has_links", [True, False])
def test_a_kill_at_any_step_leaves_one_whole_output_and_the_next_save_tidies_up(folder, monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr(os, "link", no_hard_links)
    killed = []
    with before_each_step(lambda: killed.append(shutil.copytree(folder, folder.with_name(str(len(killed)))))):
        save(folder, NEW)
    outputs = list(map(output_in, killed))
    assert [output for output, _ in itertools.groupby(outputs)] == [OLD, NEW]
    assert any(whole_place(copy) != copy for copy in killed)
    for copy, output in zip(killed, outputs, strict=True):
        with pytest.raises(ZeroDivisionError), fresh_folder(copy):
            _ = 1 / 0
        assert shown(copy) == output | MINE
        assert [path.name for path in copy.glob(".*")] == [MANIFEST]


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()], ids=repr)
def test_a_failure_at_any_step_leaves_one_whole_output(folder, error):
    def fail():
        if next(steps) == at:
            raise error

    for at in itertools.count():
        copy, steps = shutil.copytree(folder, folder.with_name(str(at))), itertools.count()
        try:
            with before_each_step(fail):
                save(copy, NEW)
        except (fabric.InputError, KeyboardInterrupt) as raised:
            assert output_in(copy) in (OLD, NEW)
            assert "make room" in str(raised) if isinstance(error, OSError) else whole_place(copy) == copy
        else:
            assert output_in(copy) == NEW
        assert shown(copy).items() >= MINE.items()
        if next(steps) <= at:
            break
    assert at > 30


def test_all_is_on_disk_before_the_old_output_goes(tmp_path, monkeypatch):
    save(tmp_path, OLD)
    synced = set()

    def fsync(descriptor):
        if output_in(tmp_path) == OLD:
            synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", fsync)
    save(tmp_path, NEW)
    assert synced >= {(tmp_path / name).stat().st_ino for name in [".", *NEW]}


def test_writers_of_one_folder_take_turns(folder):
    second = threading.Thread(target=save, args=(folder, NEW))
    with fresh_folder(folder) as draft:
        second.start()
        second.join(0.1)
        put(draft, {"summary.json": "first", "b": "first"})
        assert output_in(folder) == OLD
    second.join()
    assert shown(folder) == NEW | MINE


@pytest.mark.parametrize("name", ["notes", "runs/1/notes", "own/summary.json"])
def test_a_users_file_is_never_replaced_at_any_depth(folder, name):
    save(folder / "own", {"summary.json": "another output"})
    before = shown(folder)
    with pytest.raises(fabric.InputError, match="not fabricsim's output"):
        save(folder, NEW | {name: "new"})
    assert shown(folder) == before


@pytest.mark.parametrize("link", [MANIFEST, INCOMING, "a", "runs", "runs/0", ".fabricsim-draft-0"])
def test_no_name_or_link_leads_a_save_out_of_its_folder(folder, link):
    outside = folder.with_name("outside")
    save(outside, OLD)
    before = {path: path.read_bytes() for path in outside.rglob("*") if path.is_file()}
    with (folder / MANIFEST).open("ab") as manifest:
        manifest.write(b"..\n../outside\n../outside/a\n.\n\xff\0\n" + bytes(outside / "gone"))
    shutil.rmtree(folder / link) if (folder / link).is_dir() else (folder / link).unlink(missing_ok=True)
    (folder / link).symlink_to(outside / link if link in (MANIFEST, "a") else outside)
    if link == MANIFEST:
        with pytest.raises(fabric.InputError, match="not fabricsim's output"):
            save(folder, NEW)
    else:
        save(folder, NEW)
        assert output_in(folder) == NEW
    assert {path: path.read_bytes() for path in outside.rglob("*") if path.is_file()} == before


def test_a_result_loads_at_every_step_of_a_save(folder):
    results, seeds = {seed: fabric.run(TINY, seed=seed, settings={"flows.0.size": seed}) for seed in (1, 2)}, []

    def load():
        if seeds and not (folder / "run" / INCOMING).exists():
            return  # only the draft changes
        loaded = fabric.load(folder / "run")
        seeds.append(loaded.summary["seed"])
        assert loaded.messages["size_bytes"].to_list() == [loaded.scenario.seed] == seeds[-1:]

    results[1].save(folder / "run")
    with before_each_step(load):
        results[2].save(folder / "run")
    assert seeds == sorted(seeds) and set(seeds) == {1, 2}


def test_a_load_that_a_save_overtakes_starts_again(tmp_path, monkeypatch):
    fabric.run(TINY, out=tmp_path)
    later, read_bytes = fabric.run(TINY, settings={"flows.0.size": 5}), Path.read_bytes

    def overtaken(path):
        if path.name == "ports.parquet":
            monkeypatch.undo()
            later.save(tmp_path)
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", overtaken)
    assert_same_results(fabric.load(tmp_path), later)


@pytest.mark.parametrize("work", [fabric.run, fabric.compare])
def test_with_no_room_the_earlier_result_stays_and_the_new_one_is_in_the_error(tmp_path, work, capsys):
    earlier = fabric.run(TINY, out=tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(fabric.InputError, match="make room") as caught:
            work(TINY, settings={"flows.0.size": 7}, out=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same_results(fabric.load(tmp_path), earlier)
    assert not list(tmp_path.rglob(".fabricsim-*"))
    result = caught.value.result
    assert getattr(result, "runs", [result])[0].messages["size_bytes"].to_list() == [7]
    assert ("only in memory" in capsys.readouterr().err) == (work is fabric.compare)


def test_a_partial_result_moves_a_finished_one_aside_until_another_finishes(tmp_path):
    finished, partial = fabric.run(TINY, out=tmp_path), fabric.run(TINY, seed=2)
    partial.summary["status"] = "interrupted"
    for _ in range(2):
        partial.save(tmp_path)
        assert_same_results(fabric.load(tmp_path), partial)
        assert_same_results(fabric.load(tmp_path / "earlier"), finished)
    finished.save(tmp_path)
    assert not (tmp_path / "earlier").exists()


def test_a_single_file_replaces_only_one_that_fabricsim_made(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    result, path = fabric.run(TINY), tmp_path / "timeline.json"
    for _ in range(2):
        fabric.save_timeline(result, "~/timeline.json")
    (tmp_path / "link.json").symlink_to(path)
    (tmp_path / "mine.json").write_text("{}")
    for name in ("link.json", "mine.json", "."):
        with pytest.raises(fabric.InputError, match="would be lost"):
            fabric.save_timeline(result, tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link.json", "mine.json", "timeline.json"]
    assert (tmp_path / "mine.json").read_text() == "{}"


def test_a_report_goes_with_its_run_unless_the_user_has_put_their_own_there(tmp_path):
    fabric.save_timeline(fabric.run(TINY, out=tmp_path), tmp_path / "timeline.json")
    result = fabric.run(TINY, out=tmp_path)
    assert not (tmp_path / "timeline.json").exists()
    fabric.save_timeline(result, tmp_path / "timeline.json")
    (tmp_path / "timeline.json").write_text("mine")
    fabric.run(TINY, out=tmp_path)
    assert (tmp_path / "timeline.json").read_text() == "mine"
    (tmp_path / MANIFEST).unlink()
    with pytest.raises(fabric.InputError, match=r"lacks the hidden \.fabricsim"):
        fabric.run(TINY, out=tmp_path)


def test_results_can_pass_between_processes(tmp_path):
    (broken := tmp_path / "broken.py").write_text("def on_start(conn):\n    raise ValueError\n")
    runs = fabric.compare(TINY, policies=["pfc", broken], settings={"policy.debug": True}, out=tmp_path / "out")
    stored, failed = pickle.loads(pickle.dumps(runs)).runs
    assert failed.summary["status"] == "failed"
    assert_same_results(stored, runs.runs[0])
    assert_same_results(pickle.loads(pickle.dumps(result := fabric.run(TINY))), result)
