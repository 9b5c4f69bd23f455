"""A profile of a CPU job over gloo, taken on one network, must predict what the program does on another."""

import json
from pathlib import Path

import pytest

import fabric
from fabric import InputError
from fabric.workload.trace import Kind
from fabric.workload.traces import describe_trace, read_trace
from tests.workload.traces.support import play_alone, transfers

PYTHON_US = 20
COPY_BUCKET = "torch.distributed.ddp.reducer::copy_bucket_to_grad"


class Cpu:
    """Runs a program on a pretend rank with gloo's two threads, and writes the profile that PyTorch would."""

    def __init__(self, times=(), rank=0, says_async=True):
        self.now, self.events, self._free_at = 0, [], {2: 0, 3: 0}
        self._times, self._rank, self._says_async = iter(times), rank, says_async

    def event(self, name, start, end, thread=1, args=None):
        self.events.append(
            {"ph": "X", "cat": "cpu_op", "name": name, "tid": thread, "ts": start, "dur": end - start, "args": args}
        )

    def operator(self, duration, name="aten::linear"):
        self.event(name, self.now, self.now + duration)
        self.event("aten::t", self.now + 1, self.now + 2)
        self.now += duration + PYTHON_US

    def start(self, call="allreduce_", title="all_reduce", inputs=(), blocks=False, elements=100):
        """Returns when the transfer ends."""
        flag = [str(not blocks)] * self._says_async
        arguments = {"Concrete Inputs": ["", "", *inputs, *flag, "-1"], "Input Dims": [[[elements]]]}
        self.event(f"c10d::{call}", self.now, self.now + 10, args=arguments)
        self.now += 10
        worker = min(self._free_at, key=self._free_at.get)
        start = max(self.now, self._free_at[worker])
        end = self._free_at[worker] = start + next(self._times)
        self.event(f"gloo:{title}", start, end, worker, {"Input Dims": [[elements]], "Input type": ["float"]})
        self.event("aten::copy_", end - 1, end, worker)
        if blocks:
            self.wait(end)
        return end

    def wait(self, end):
        self.now = max(self.now, end)

    def read(self, tmp_path):
        self.event("ProfilerStep#1", 0, self.now)
        info = {"rank": self._rank, "world_size": 4}
        (tmp_path / "rank.json").write_text(json.dumps({"distributedInfo": info, "traceEvents": self.events}))
        return read_trace(tmp_path / "rank.json")


def blocking(cpu):
    for _ in range(2):
        cpu.operator(1000)
        cpu.start(blocks=True)
    cpu.operator(700)


def ddp(cpu):
    """Two buckets go while the backward pass runs, and are needed after it."""
    cpu.operator(1000)
    first = cpu.start()
    cpu.operator(4000)
    second = cpu.start()
    cpu.operator(2000)
    cpu.wait(max(first, second))
    cpu.operator(300, COPY_BUCKET)
    cpu.operator(900)


def exchange_beside_a_bucket(cpu):
    """A bucket that ends while the program waits for something else is not what it waits for."""
    bucket = cpu.start()
    cpu.start("alltoall_base_", "all_to_all", blocks=True)
    cpu.operator(6000)
    cpu.wait(bucket)
    cpu.operator(500, "Optimizer.step#SGD.step")


def run(program, times, **options):
    cpu = Cpu(times, **options)
    program(cpu)
    return cpu


@pytest.mark.parametrize("recorded", [[50, 50], [3000, 90_000], [90_000, 3000], [40_000, 40_000]])
@pytest.mark.parametrize("program", [blocking, ddp, exchange_beside_a_bucket])
def test_replay_does_not_depend_on_how_long_the_collectives_took(tmp_path, program, recorded):
    operations = run(program, recorded).read(tmp_path).ranks[0]
    for replayed in ([10, 10], [5000, 900], [900, 20_000], [30_000, 10]):
        # The trace cannot show on which side of a wait Python spent the time between two operators.
        assert max(play_alone(operations, replayed)) == pytest.approx(run(program, replayed).now, abs=PYTHON_US)


def test_in_older_profiles_a_blocking_call_shows_by_the_stall(tmp_path):
    operations = run(blocking, [8000, 3000], says_async=False).read(tmp_path).ranks[0]
    assert max(play_alone(operations, [10, 20_000])) == run(blocking, [10, 20_000]).now


def test_a_pause_that_long_outlasts_a_collective_is_the_hosts_own(tmp_path):
    cpu = Cpu([2000])
    cpu.start()
    cpu.now += 50_000
    cpu.operator(100)
    assert max(play_alone(cpu.read(tmp_path).ranks[0], [30_000])) == cpu.now


def test_compute_is_the_programs_outermost_operators(tmp_path):
    facts = describe_trace(run(blocking, [50, 50]).read(tmp_path))["per_rank"]["0"]
    assert (facts["compute"], facts["allreduce"]) == ({"count": 3, "time_s": 2700e-6}, {"count": 2, "bytes": 800})


@pytest.mark.parametrize(
    ("call", "title", "inputs", "expected"),
    [
        ("broadcast_", "broadcast", ["2", "0"], (Kind.BROADCAST, 2, 0, ())),
        ("reduce_", "reduce", ["", "3", "0"], (Kind.REDUCE, 3, 0, ())),
        ("send", "send", ["1", "5"], (Kind.SEND, 1, 5, ())),
        ("recv_", "recv", ["3", "0"], (Kind.RECV, 3, 0, ())),
        ("alltoall_base_", "all_to_all", ["", "[]", "[1, 0, 2, 7]"], (Kind.ALLTOALL, None, 0, (40, 0, 80, 280))),
        ("_reduce_scatter_base_", "all_reduce", ["", ""], (Kind.ALLREDUCE, None, 0, ())),
    ],
)
def test_a_calls_arguments(tmp_path, call, title, inputs, expected):
    cpu = Cpu([50])
    cpu.start(call, title, inputs, blocks=True)
    [operation] = transfers(cpu.read(tmp_path))
    assert (operation.kind, operation.peer, operation.tag, operation.split_bytes) == expected


def test_collectives_keep_the_order_of_the_calls_when_gloos_threads_swap_them(tmp_path):
    cpu = Cpu([900, 900])
    cpu.wait(max(cpu.start(elements=1), cpu.start(elements=2)))
    next(event for event in cpu.events if event["name"] == "gloo:all_reduce")["ts"] += 100
    assert [each.input_bytes for each in transfers(cpu.read(tmp_path))] == [4, 8]


def test_a_gpu_job_profiled_without_its_kernels_is_refused(tmp_path):
    cpu = run(blocking, [50, 50])
    cpu.event("nccl:all_reduce", 5, 9)
    with pytest.raises(InputError, match=r"ProfilerActivity\.CUDA"):
        cpu.read(tmp_path)


RECORDING = Path(__file__).parents[3] / "scenarios/traces/recommender"
MEASURED_GOODPUT_MBPS = 984  # by plain TCP, apart from the recording; see validation/README.md


def replayed_over_recorded(goodput_mbps):
    link_rate = f"{goodput_mbps * 4178 / 4096:.0f}Mbps"  # a link's rate includes the headers
    topology = {"kind": "star", "hosts": 2, "link_rate": link_rate}
    summary = fabric.run({"topology": topology, "policy": {"name": "none"}, "jobs": [{"trace": RECORDING}]}).summary
    return summary["makespan_s"] / (3 * read_trace(RECORDING).recorded_step_s)


def test_the_bundled_recording_replays_in_its_recorded_time_at_the_measured_speed_only():
    assert replayed_over_recorded(MEASURED_GOODPUT_MBPS) == pytest.approx(1, abs=0.1)
    assert replayed_over_recorded(MEASURED_GOODPUT_MBPS * 0.8) > 1.1
    assert replayed_over_recorded(MEASURED_GOODPUT_MBPS * 1.25) < 0.9


def test_the_bundled_recording_moves_what_the_scripts_model_holds():
    parameters = (256 + 1) * 1024 + 2 * (1024 + 1) * 1024 + 1024 + 1
    for facts in describe_trace(read_trace(RECORDING))["per_rank"].values():
        assert facts["allreduce"]["bytes"] == 3 * 4 * parameters
        assert facts["alltoall"] == {"count": 3 * 2, "bytes": 3 * 2 * 4 * (2 * 32 * 192 * 256)}
