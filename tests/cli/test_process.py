"""What only a real process shows."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

import fabric

COMMAND = [sys.executable, "-m", "fabric"]
NOISY_POLICY = """
import os

print("loading")
os.write(1, b"from below Python\\n")


def on_start(conn):
    print("starting")
"""
STALLING_LIBRARY = """
import os, time

try:
    os.write(2, b"importing\\n")
    time.sleep(600)
finally:
    {}
"""
KILLED_AT_A_WRITE = """
import os, pathlib, signal
from fabric.__main__ import main

def write_half(path, body):
    with path.open("wb") as file:
        file.write(body[: len(body) // 2])
    os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.write_bytes = write_half
main()
"""


def hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job would ignore it


def test_json_is_alone_on_standard_output_and_a_run_imports_only_what_it_needs(folder):
    (folder / "noisy.py").write_text(NOISY_POLICY)
    command = [sys.executable, "-X", "importtime", "-m", "fabric", "run", "tiny.toml", "--policy", "noisy.py", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["policy"]) == (0, "noisy")
    assert all(words in done.stderr for words in ("loading", "from below Python", "starting"))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"matplotlib", "polars", "networkx"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("then", ["pass", "raise ImportError"])
def test_a_signal_is_answered_whatever_an_import_makes_of_it(folder, then, number):
    (folder / "typer.py").write_text(STALLING_LIBRARY.format(then))  # the working folder comes first
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "list", "--json"], **pipes, preexec_fn=hear_ctrl_c) as process:
        try:
            process.stderr.readline()
            process.send_signal(number)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, json.loads(out), err) == (
        130,
        {"status": "interrupted"},
        "Interrupted, with no result.\n",
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_one_signal_stops_a_compile_and_nothing_is_kept(folder, number):
    command = [*COMMAND, "run", "tiny.toml", "--policy", "pfc", "--out", "r"]  # which has no hooks to compile
    variables = os.environ | {"FABRICSIM_CACHE": "cache"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables, preexec_fn=hear_ctrl_c) as process:
        try:
            next(line for line in process.stderr if line.startswith("Compiling"))
            process.send_signal(number)
            said = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert (process.returncode, said.splitlines()[-1]) == (130, "Interrupted, with no result.")
    assert [*folder.glob("r/*"), *folder.glob("cache/*")] == []


def test_a_kill_in_the_middle_of_a_save_leaves_the_earlier_result(folder):
    before = fabric.run("tiny.toml", out="r").summary["messages"]
    command = [sys.executable, "-c", KILLED_AT_A_WRITE, "run", "tiny.toml", "--set", "flows.0.size=7", "--out", "r"]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    kept = fabric.load("r")
    assert (kept.summary["messages"], kept.messages["size_bytes"].sum()) == (before, before["delivered_bytes"])


def test_a_run_is_saved_though_nobody_reads_what_it_prints(folder):
    gone, pipe = os.pipe()
    os.close(gone)
    # It warns of the unknown field before the run, and prints its page after.
    command = [*COMMAND, "run", "tiny.toml", "--set", "output.record=unknown", "--out", "r"]
    done = subprocess.run(command, stdout=pipe, stderr=pipe)
    os.close(pipe)
    assert (done.returncode, json.loads((folder / "r/summary.json").read_text())["status"]) == (0, "completed")


@pytest.mark.parametrize(("command", "number"), [("run", signal.SIGINT), ("compare", signal.SIGTERM)])
def test_a_signal_under_the_progress_bar_leaves_a_partial_result(folder, command, number):
    ours, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, command, "tiny.toml", "--set", "flows.0.size=5TB", "--json", "--out", "result"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=hear_ctrl_c,
    ) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"%" not in shown:  # the bar has one once the engine runs
                shown += os.read(ours, 4096)
            process.send_signal(number)
            summary = json.loads(process.communicate(timeout=120)[0])
        finally:
            process.kill()
            os.close(ours)
    assert (process.returncode, summary["status"]) == (130, "interrupted")
    assert 0 < summary.get("runs", [summary])[0]["messages"]["delivered_bytes"] < 5 * 10**12
    assert summary == json.loads((folder / "result" / "summary.json").read_text())
