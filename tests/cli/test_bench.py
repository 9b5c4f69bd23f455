import tomllib

import pytest
import tomli_w

import fabric
from fabric.study.execute import Observer
from fabric.tools.bench import table as bench_table
from tests.commands import fabricsim

STAR = '[topology]\nkind = "star"\nhosts = 4\n'
SERVER = '[topology]\nkind = "rail"\nservers = 1\n'
FOUR_GPUS = '[topology.server]\nname = "dgx-a100"\ngpus = 4\n'


def test_a_ring_runs_at_the_links_rate(cli, folder):
    (folder / "star.toml").write_text(STAR)
    reply = cli("bench", "star.toml", "--algorithm", "ring", "-b", "4M", "-e", "20MB", "-f", "4", "--json")
    assert reply.status == 0 and reply.json["ranks"] == 4
    small, large = reply.json["rows"]
    assert (small["size_bytes"], large["size_bytes"]) == (2**22, 2**24)
    assert large["busbw_bps"] == pytest.approx(100e9 * 4096 / 4178, rel=0.03)
    assert large["busbw_bps"] == pytest.approx(1.5 * 8 * 2**24 / large["time_s"])


@pytest.mark.parametrize("name", ["tiny.toml", "ring-allreduce", "fugaku"])
def test_all_but_the_rows_are_comments(cli, name):
    reply = cli("bench", name, "--ranks", 3, "--collective", "all_gather", "-e", 16, "--policy", "pfc")
    assert reply.out.startswith("# allgather on 3 ranks: algorithm auto, policy pfc")
    assert [line.split()[0] for line in reply.out.splitlines() if line[0] != "#"] == ["8", "16"]


def test_nccl_can_be_pinned_where_there_is_no_job(cli):
    reply = cli("bench", "tiny.toml", "-e", 8, "--set", "jobs.0.nccl.protocol=simple", "--json")
    assert "Simple" in reply.json["rows"][0]["method"]


def test_a_large_fabric_is_used_in_part_and_says_so(cli):
    found = cli("bench", "tiny.toml", "-e", 8, "--set", "topology.hosts=40", "--json").json
    assert found["ranks"] == 32 and "32 of the 40 hosts" in found["assumptions"][0]


def test_a_collective_that_cannot_finish_gives_status_3(cli, folder):
    spines = '[topology]\nkind = "spine-leaf"\nleaves = 2\nspines = 1\nhosts_per_leaf = 1\n'
    (folder / "cut.toml").write_text(spines + '[[faults]]\nat = "1ns"\nlink = ["leaf0", "spine0"]\n')
    reply = cli("bench", "cut.toml", "-e", 8, "--json")
    assert (reply.status, reply.json["status"]) == (3, "stuck")


def test_ctrl_c_keeps_the_rows_so_far(cli, monkeypatch):
    def bench(*arguments, real=bench_table.bench, **options):
        if arguments[-1] == [16]:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    monkeypatch.setattr(bench_table, "bench", bench)
    reply = cli("bench", "tiny.toml", "--json")
    assert reply.status == 130 and [row["size_bytes"] for row in reply.json["rows"]] == [8]


def test_a_slow_run_is_forecast_once(monkeypatch, capsys):
    forecast = bench_table._Forecast(Observer())
    for clock_s, share in [(0, 0.5), (4, 1), (5, 0), (15, 0.1), (25, 0.2)]:
        monkeypatch.setattr(bench_table.time, "monotonic", lambda clock_s=clock_s: clock_s)
        forecast.on_progress(share, 0)
    (notice,) = capsys.readouterr().err.splitlines()
    assert "about 2 min" in notice


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--ranks", 5], "5 ranks do not fit on 4 hosts"),
        (["--ranks", 1], "--ranks"),
        (["-f", 1], "--factor"),
        (["-f", 1.001], "over 200 sizes"),
        (["-b", "1G"], "above --max-size"),
        (["-e", "big"], "--max-size"),
        (["--collective", "alreduce"], "did you mean 'allreduce'"),
        (["--algorithm", "rng"], "did you mean 'ring'"),
        (["--set", "jobs.0.size=1MB"], "traffic does not run"),
        (["--set", "jobs.0.nccl.protocol=fast"], "protocol"),
    ],
)
def test_bad_options(cli, options, words):
    reply = cli("bench", "tiny.toml", *options)
    assert reply.status == 2 and words in reply.err


def test_calibrate_recovers_planted_costs_from_the_table_of_bench(cli, folder):
    sizes = ["-b", "8", "-e", "2M", "-f", "64"]
    (folder / "one.toml").write_text(SERVER + FOUR_GPUS)
    (folder / "real.toml").write_text(SERVER + FOUR_GPUS + 'launch_time = "25us"\ncopy_rate = "6GB/s"\n')
    (folder / "run.txt").write_text(cli("bench", "real.toml", *sizes).out)
    page = cli("calibrate", "one.toml", "run.txt").out
    pasted = page[page.index("[topology.server]") :]
    server = tomllib.loads(pasted)["topology"]["server"]
    assert float(server["launch_time"].removesuffix("us")) == pytest.approx(25, rel=0.05)
    assert float(server["copy_rate"].removesuffix("GB/s")) == pytest.approx(6, rel=0.05)
    assert not server.keys() & {"proxy_latency", "nvls_efficiency"}  # one server, and no NVLS on an A100
    assert "nvls_efficiency: no effect" in page
    (folder / "fitted.toml").write_text(SERVER + pasted)
    real, fitted = (cli("bench", name, *sizes, "--json").json["rows"] for name in ("real.toml", "fitted.toml"))
    assert [row["time_s"] for row in fitted] == pytest.approx([row["time_s"] for row in real], rel=0.02)


def test_calibrate_needs_servers_like_the_measured_ones(cli, folder):
    devices = "".join(f"# Rank {rank} Pid 1 on node{rank} device 0 [0x07] A100\n" for rank in range(2))
    (folder / "run.txt").write_text(f"all_reduce_perf\n{devices}8 2 float sum 20.00 0.00 0.00 0\n")
    (folder / "one.toml").write_text(SERVER)
    assert "topology.server: is missing" in cli("calibrate", "tiny.toml", "run.txt").err
    assert "is 8, but the measured run had 1 on each node" in cli("calibrate", "one.toml", "run.txt").err


def test_a_bench_opens_with_its_settings(cli):
    assert "Algorithm auto (NCCL); routing adaptive" in cli("bench", "dgx-half-pod", "-e", "8", "-b", "8").out


@pytest.mark.parametrize(("key", "value", "given"), [("efficiency", 0.4, {}), ("teraflops", 33, {"teraflops": 100})])
def test_calibrate_finds_the_rate_that_made_a_step(key, value, given, tmp_path):
    model = {"layers": 2, "hidden": 1024, "sequence": 1024, "micro_batch": 16, "tensor_parallel": 1} | given
    scenario = {"topology": {"kind": "rail", "servers": 1}, "jobs": [{"model": model, "ranks": 2}]}
    step_s = fabric.run(scenario, settings={f"jobs.0.model.{key}": value}).summary["makespan_s"]
    (path := tmp_path / "step.toml").write_text(tomli_w.dumps(scenario))
    found = fabricsim("calibrate", path, "--step", f"{step_s}s", "--json").json
    assert (found["key"], found["after"]) == (f"jobs.0.model.{key}", pytest.approx(value, rel=0.005))
    assert found["after_s"] == pytest.approx(step_s, rel=0.002)
    assert f"Put {key} = " in fabricsim("calibrate", path, "--step", f"{step_s}s").out
    assert "as short as" in fabricsim("calibrate", path, "--step", "1us").err


def test_calibrate_says_what_a_step_needs():
    assert "needs a job with a model" in fabricsim("calibrate", "incast", "--step", "1s").err
    assert "give either MEASURED" in fabricsim("calibrate", "incast").err
