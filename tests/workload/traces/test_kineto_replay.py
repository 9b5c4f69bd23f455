"""A profile taken on one network must predict what the same program does on another."""

import pytest

from fabric.workload.traces import read_trace
from tests.workload.traces.support import Gpu, play_alone


def overlapped(gpu, times):
    gpu.kernel(300)
    done = gpu.collective(times[0])
    gpu.kernel(1000)
    gpu.host(100)
    gpu.wait(done)
    gpu.kernel(200)


def ends_with(block):
    def program(gpu, times):
        gpu.host(40)
        gpu.kernel(100)
        done = gpu.collective(times[0])
        gpu.host(400)
        block(gpu, done)
        gpu.host(700)
        gpu.kernel(50)

    return program


def stream_synchronize(gpu, done):
    gpu.wait(done)
    gpu.stream_synchronize()


def copy_to_host(gpu, done):
    gpu.wait(done)
    gpu.copy_to_host()


def backward_thread(gpu, times):
    gpu.kernel(100)
    gpu.host(50)
    gpu.thread = 2
    gpu.kernel(100)
    gpu.wait(gpu.collective(times[0]))
    gpu.kernel(10)
    gpu.stream_synchronize()
    gpu.thread = 1
    gpu.host(300)
    gpu.kernel(100)


def prefetch_thread(gpu, times):
    """Another thread keeps launching while the main one waits."""
    for _ in range(4):
        gpu.kernel(10)
    gpu.wait(gpu.collective(times[0]))
    blocked_at = gpu.now
    gpu.stream_synchronize()
    resumed_at, gpu.thread = gpu.now, 2
    for share in (0.3, 0.6):
        gpu.now = blocked_at + int(share * (resumed_at - blocked_at))
        gpu.kernel(1, stream=9)
    gpu.now, gpu.thread = resumed_at, 1
    gpu.host(300)
    gpu.kernel(100)


def two_groups(gpu, times):
    """The first collective is needed only at the end, and the second at once."""
    gpu.kernel(100)
    gradients = gpu.collective(times[0])
    gpu.kernel(100)
    gpu.wait(gpu.collective(times[1], stream=21))
    gpu.kernel(2000)
    gpu.wait(gradients)
    gpu.kernel(100)


PROGRAMS = {
    "overlapped": overlapped,
    "stream synchronize": ends_with(stream_synchronize),
    "device synchronize": ends_with(lambda gpu, _: gpu.device_synchronize()),
    "copy to host": ends_with(copy_to_host),
    "backward thread": backward_thread,
    "prefetch thread": prefetch_thread,
}


def run(program, times, sync_records=False):
    gpu = Gpu(sync_records=sync_records)
    program(gpu, times)
    return gpu


def predicted_us(tmp_path, gpu, times):
    return max(play_alone(read_trace(gpu.save(tmp_path / "rank.json")).ranks[0], times))


@pytest.mark.parametrize("sync_records", [False, True])
@pytest.mark.parametrize("recorded_us", [50, 5000, 500_000])
@pytest.mark.parametrize("name", PROGRAMS)
def test_replay_does_not_depend_on_how_long_the_collective_took(tmp_path, name, recorded_us, sync_records):
    gpu = run(PROGRAMS[name], [recorded_us], sync_records)
    for replayed_us in (20, 900, 20_000):
        assert predicted_us(tmp_path, gpu, [replayed_us]) == run(PROGRAMS[name], [replayed_us]).elapsed


def test_overlap_is_kept(tmp_path):
    gpu = run(overlapped, [3000])
    # 5 us to launch, then kernels of 300, 1000 and 200 us, the second beside the collective.
    assert [predicted_us(tmp_path, gpu, [each]) for each in (0, 1000, 1001)] == [1505, 1505, 1506]


@pytest.mark.parametrize("sync_records", [False, True])
@pytest.mark.parametrize("recorded", [[30, 30], [9000, 30], [30, 9000], [9000, 20_000]])
def test_a_wait_is_for_one_collective_only(tmp_path, recorded, sync_records):
    gpu = run(two_groups, recorded, sync_records)
    for replayed in ([1500, 10], [10, 1500], [7000, 10]):
        assert predicted_us(tmp_path, gpu, replayed) == run(two_groups, replayed).elapsed


def full_queue(gpu, done):
    gpu.wait(done)
    gpu.kernel(10, queue_is_full=True)


@pytest.mark.parametrize(
    "block",
    [lambda gpu, done: gpu.event_synchronize(done), lambda gpu, _: gpu.device_synchronize("cudaFree"), full_queue],
)
def test_waits_that_show_only_in_the_timing(tmp_path, block):
    program = ends_with(block)
    for replayed_us in (20, 20_000):
        assert predicted_us(tmp_path, run(program, [5000]), [replayed_us]) == run(program, [replayed_us]).elapsed


def test_sync_records_reveal_an_event_wait_that_did_not_block(tmp_path):
    program = ends_with(lambda gpu, done: gpu.event_synchronize(done))
    assert predicted_us(tmp_path, run(program, [50], sync_records=True), [9000]) == run(program, [9000]).elapsed


def test_sequence_numbers_say_which_collective_a_wait_is_for(tmp_path):
    def program(gpu, times):
        gpu.kernel(10)
        first = gpu.collective(times[0], record={"Seq": 1})
        gpu.collective(times[1], record={"Seq": 2})
        gpu.host(500)
        gpu.wait(first, {"Collective name": "wait", "Seq": 1})
        gpu.kernel(3000)

    assert predicted_us(tmp_path, run(program, [10, 10]), [10, 2000]) == run(program, [10, 2000]).elapsed


def test_a_stall_is_a_dependency_even_with_no_record_of_the_wait(tmp_path):
    gpu = run(overlapped, [5000])
    gpu.events = [event for event in gpu.events if event["name"] not in ("cudaStreamWaitEvent", "record_param_comms")]
    assert predicted_us(tmp_path, gpu, [20]) == run(overlapped, [20]).elapsed


def test_ranks_start_together_and_the_recorded_step_leaves_out_the_early_start(tmp_path):
    early, late = Gpu(rank=0, start=1000), Gpu(rank=1, start=9000)
    ends_with(stream_synchronize)(early, [8000 + 600])
    ends_with(stream_synchronize)(late, [600])
    early.save(tmp_path / "a.json")
    late.save(tmp_path / "b.json")
    trace = read_trace(tmp_path)
    assert trace.recorded_step_s == pytest.approx(late.elapsed * 1e-6)
    assert [max(play_alone(trace.ranks[rank], [600])) for rank in (0, 1)] == [late.elapsed] * 2
