import errno
import json

import pytest

# One full packet over two links of 100 Gb/s and 1 us.
LATENCY_S = 2 * ((4096 + 82) * 8 / 100e9 + 1e-6)
NOTHING_GETS_THROUGH = ("--set", "network.loss_rate=0.9999")


def test_run_prints_the_summary_that_it_writes(cli, folder):
    reply = cli("run", "tiny.toml", "--json", "--out", "result")
    assert reply.status == 0
    assert reply.json["messages"]["latency_s"]["max"] == pytest.approx(LATENCY_S)
    assert reply.json == json.loads((folder / "result" / "summary.json").read_text())


def test_options_reach_the_run(cli):
    options = ["--policy", "pfc", "--seed", 7, "--engine", "packet", "--threads", 2]
    summary = cli("run", "tiny.toml", *options, "--set", "flows.0.size=1MB", "--set", "topology.hosts=6", "--json").json
    assert (summary["policy"], summary["seed"]) == ("pfc", 7)
    assert (summary["messages"]["bytes"], summary["network"]["hosts"]) == (10**6, 6)


def test_run_prints_text_for_people(cli):
    reply = cli("run", "tiny.toml", "--out", "result")
    assert "2.668 us" in reply.out
    assert reply.out.endswith("Results: result\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "tiny.toml", "--set", "topology.host=3"], ["tiny.toml", "topology.host", "'hosts'"]),
        (["run", "tiny.toml", "--set", "flows.0.dst=9"], ["tiny.toml", "flows.0.dst", "0 to 3"]),
        (["run", "tiny.toml", "--set", "seed"], ["KEY=VALUE"]),
        (["run", "tiny.toml", "--policy", "dcqn"], ["'dcqcn'"]),
        (["run", "tiny.toml", "--threads", "0"], ["threads"]),
        (["run", "tiny.toml", "--out", "."], ["not fabricsim's output"]),
        (["run", "demmo"], ["'demo'"]),
        (["compare", "tiny.toml", "--seeds", "0"], ["seeds"]),
        (["compare", "tiny.toml", "missing.toml"], ["missing.toml", "no such file"]),
        (["compare", "tiny.toml", "--out", "."], ["not fabricsim's output"]),
        (["inspect", "missing.csv"], ["missing.csv", "no such file"]),
        (["inspect", "."], ["no trace"]),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, arguments, words):
    reply = cli(*arguments)
    assert (reply.status, reply.out, reply.err.count("\n")) == (2, "", 1)
    assert all(word in reply.err for word in words)
    assert cli(*arguments, "--json").json == {"error": reply.err.removeprefix("Error: ").strip()}


def test_an_error_cannot_steer_the_terminal(cli):
    reply = cli("run", "\x1b[2J.toml")
    assert "\x1b" not in reply.err
    assert r"\x1b[2J.toml" in reply.err


@pytest.mark.parametrize(("error", "status", "word"), [(MemoryError, 2, "fewer"), (KeyboardInterrupt, 130, "Interr")])
def test_failures_during_set_up(cli, monkeypatch, error, status, word):
    def fail(_):
        raise error

    monkeypatch.setattr("fabric.study.run.prepare", fail)
    reply = cli("run", "tiny.toml")
    assert reply.status == status
    assert word in reply.err


@pytest.mark.parametrize("command", ["run", "compare"])
def test_a_stuck_run_says_why_and_is_written(cli, folder, command):
    reply = cli(command, "tiny.toml", *NOTHING_GETS_THROUGH, "--out", "result")
    assert reply.status == 3
    assert "gave up" in " ".join(reply.out.split())
    assert json.loads((folder / "result" / "summary.json").read_text())["status"] == "stuck"
    assert "gave up" in cli(command, "tiny.toml", *NOTHING_GETS_THROUGH, "--json").err


@pytest.mark.parametrize("command", ["run", "compare"])
def test_a_run_that_cannot_be_saved_is_still_printed(cli, monkeypatch, command):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", full)
    page, reply = (cli(command, "tiny.toml", "--out", "result", *form) for form in ([], ["--json"]))
    assert (page.status, reply.status, reply.json["status"]) == (3, 3, "completed")
    assert "2.668 us" in page.out and "Results:" not in page.out
    assert f"not saved: {reply.json['error']}" in page.err and "No space left" in page.err


def test_compare_lists_its_runs_and_says_where_the_plot_is(cli, folder):
    reply = cli("compare", "tiny.toml", "--policy", "pfc", "--policy", "none", "--seeds", 2, "--out", "c", "--json")
    assert [run["settings"] for run in reply.json["runs"]] == [
        {"policy.name": policy, "seed": seed} for policy in ("pfc", "none") for seed in (1, 2)
    ]
    assert (folder / reply.err.splitlines()[-1].partition("plot: ")[2]).read_bytes().startswith(b"\x89PNG")


def test_inspect(cli, folder):
    (folder / "trace.csv").write_text("rank,op,size\n0-3,allreduce,1MB\n0-3,allreduce,2MB\n")
    (folder / "net.txt").write_text("3 1 2\n2\n0 2 100Gbps 1us 0\n1 2 25Gbps 1us 0\n")
    trace, topology = cli("inspect", "trace.csv", "--json").json, cli("inspect", "net.txt", "--json").json
    assert (trace["kind"], trace["ranks"]) == ("trace", 4)
    assert trace["per_rank"]["3"]["allreduce"] == {"count": 2, "bytes": 3_000_000}
    assert [topology[key] for key in ("kind", "hosts", "switches", "links")] == ["topology", 2, 1, 2]
    assert cli("inspect", "trace.csv", "net.txt", "--json").json == {"inputs": [trace, topology]}
    shown = " ".join(cli("inspect", "trace.csv", "net.txt").out.split())
    assert "allreduce 4 2 3 MB" in shown
    assert "25 Gb/s to 100 Gb/s" in shown


def test_inspect_names_what_it_can_read(cli, folder):
    (folder / "notes.txt").write_text("hello")
    reply = cli("inspect", "notes.txt")
    assert reply.status == 2
    assert all(word in reply.err for word in ("notes.txt", "Chakra", "topology"))


@pytest.mark.parametrize("sample", ["chakra/allreduce-8", "kineto/dlrm-8ranks"])
def test_inspect_real_traces(cli, shared, sample):
    assert (
        cli("inspect", shared / "samples" / sample, "--json").json["format"]
        in cli("list", "--json").json["trace_formats"]
    )
    assert "allreduce" in cli("inspect", shared / "samples" / sample).out


def test_list(cli):
    names = cli("list", "--json").json
    assert {"dcqcn", "timely", "pfc", "none"} <= set(names["policies"])
    assert {"spine-leaf", "torus"} <= set(names["topologies"])
    assert {"allreduce", "alltoall"} <= set(names["collectives"])
    shown = cli("list").out
    assert all(name in shown for found in names.values() for name in found)


def test_version(cli):
    assert cli("--version").out.startswith("fabricsim 0.")


def test_options_that_cannot_be_parsed_still_give_json(cli):
    reply = cli("run", "tiny.toml", "--seed", "x", "--json")
    assert reply.status == 2 and "--seed" in reply.json["error"]
