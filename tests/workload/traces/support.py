"""Writers of small traces, and a plain scheduler to replay what the readers make of them."""

import json
import struct
from collections import Counter, defaultdict

from fabric.workload.trace import Kind

US = 10**6  # picoseconds
LOCAL = (Kind.COMPUTE, Kind.GAP)


def play_alone(operations, transfers_us):
    """Each operation's end in microseconds, the n-th transfer taking the n-th time given."""
    durations = iter(transfers_us)
    ends = []
    for operation in operations:
        duration = operation.duration_ps / US if operation.kind in LOCAL else next(durations)
        ends.append(max((ends[each] for each in operation.after), default=0) + duration)
    assert next(durations, None) is None
    return ends


def play_together(trace, transfer_us, starts_us=None):
    """The job's time in microseconds, or None if it deadlocks. `transfer_us(n)` is a channel's n-th transfer's."""
    meetings, needs = defaultdict(list), {}
    for rank, operations in trace.ranks.items():
        seen = Counter()
        for position, operation in enumerate(operations):
            if operation.kind in LOCAL:
                continue
            receives = operation.kind == Kind.RECV
            pair = (operation.peer, rank) if receives else (rank, operation.peer)
            channel = operation.group if operation.kind.is_collective else (*pair, operation.tag)
            needs[rank, position] = key = (channel, seen[channel, receives])
            seen[channel, receives] += 1
            if not receives:
                meetings[key].append((rank, position))
    starts, ends = {}, {}
    waiting = [(rank, position) for rank, each in trace.ranks.items() for position in range(len(each))]
    while waiting:
        progress = len(starts) + len(ends)
        for rank, position in waiting:
            operation, key = trace.ranks[rank][position], needs.get((rank, position))
            if not all((rank, each) in ends for each in operation.after):
                continue
            first = starts_us[rank] if starts_us else 0
            starts[rank, position] = start = max((ends[rank, each] for each in operation.after), default=first)
            if key is None:
                ends[rank, position] = start + operation.duration_ps / US
            elif meetings[key] and all(each in starts for each in meetings[key]):
                ends[rank, position] = max(start, max(starts[each] for each in meetings[key]) + transfer_us(key[1]))
        waiting = [each for each in waiting if each not in ends]
        if len(starts) + len(ends) == progress:
            return None
    return max(ends.values())


def transfers(trace, rank=0):
    return [operation for operation in trace.ranks[rank] if operation.kind not in LOCAL]


class Gpu:
    """Runs a program on a pretend host and GPU, and writes the profile that PyTorch would. Calls take 5 us."""

    MAIN, NCCL = 7, 20

    def __init__(self, rank=0, world_size=2, start=1000, sync_records=False):
        self.info = {"rank": rank, "world_size": world_size}
        self.start = self.now = start
        self.thread = 1
        self.events = []
        self._sync_records = sync_records
        self._free_at = defaultdict(int)
        self._correlation = 0

    def event(self, category, name, start, end, args=None):
        on_gpu = category in ("kernel", "gpu_memcpy", "cuda_sync")
        place = {"pid": 0, "tid": args["stream"]} if on_gpu else {"pid": 99, "tid": self.thread}
        self.events.append({"ph": "X", "cat": category, "name": name, "ts": start, "dur": end - start} | place)
        self.events[-1]["args"] = args or {}

    def call(self, name, until=0):
        self._correlation += 1
        start, self.now = self.now, max(self.now, until) + 5
        self.event("cuda_runtime", name, start, self.now, {"correlation": self._correlation})

    def host(self, duration):
        self.now += duration

    def _run(self, category, name, stream, start, duration, args=None):
        start = max(start, self._free_at[stream])
        self._free_at[stream] = start + duration
        args = {"stream": stream, "correlation": self._correlation} | (args or {})
        self.event(category, name, start, start + duration, args)

    def kernel(self, duration, stream=MAIN, name="gemm", args=None, queue_is_full=False):
        self.call("cudaLaunchKernel", self._free_at[stream] if queue_is_full else 0)
        self._run("kernel", name, stream, self.now, duration, args)

    def record(self, stream):
        self.call("cudaEventRecord")
        return stream, self._correlation, self._free_at[stream]

    def _sync_record(self, name, stream, event=None):
        args = {"stream": stream, "correlation": self._correlation}
        if event:
            args |= {"wait_on_stream": event[0], "wait_on_cuda_event_record_corr_id": event[1]}
        if self._sync_records:
            self.event("cuda_sync", name, self.now - 1, self.now, args)

    def wait_event(self, event, stream=MAIN):
        self.call("cudaStreamWaitEvent")
        self._free_at[stream] = max(self._free_at[stream], event[2])
        self._sync_record("Stream Wait Event", stream, event)

    def collective(self, duration, title="nccl:all_reduce", shapes=None, record=None, stream=NCCL):
        """Returns the event that marks its end."""
        start = self.now
        self.wait_event(self.record(self.MAIN), stream)
        self.kernel(duration, stream, "ncclKernel_SendRecv_RING_SIMPLE(ncclWorkElem)")
        if shapes is None:
            shapes = {"Input Dims": [[256]], "Input type": ["float"]}
        self.event("user_annotation", title, start + 1, self.now, shapes)
        done = self.record(stream)
        self.event("cpu_op", "record_param_comms", start, self.now, record)
        return done

    def wait(self, event, record=None):
        start = self.now
        self.wait_event(event)
        self.event("cpu_op", "record_param_comms", start, self.now, record)

    def stream_synchronize(self):
        self.call("cudaStreamSynchronize", self._free_at[self.MAIN])
        self._sync_record("Stream Sync", self.MAIN)

    def event_synchronize(self, event):
        self.call("cudaEventSynchronize", event[2])
        self._sync_record("Event Sync", -1, event)

    def device_synchronize(self, name="cudaDeviceSynchronize"):
        self.call(name, max(self._free_at.values()))

    def copy_to_host(self):
        start = max(self.now, self._free_at[self.MAIN])
        self.call("cudaMemcpyAsync", start + 2)
        self._run("gpu_memcpy", "Memcpy DtoH (Device -> Pageable)", self.MAIN, start, 2)

    @property
    def elapsed(self):
        return max(self.now, *self._free_at.values()) - self.start

    def text(self):
        step = {"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1", "pid": 99, "tid": 1}
        step |= {"ts": self.start, "dur": self.now - self.start}
        return json.dumps({"distributedInfo": self.info, "traceEvents": [*reversed(self.events), step]})

    def save(self, path):
        path.write_text(self.text())
        return path


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, value):
    if isinstance(value, int):
        return varint(number * 8) + varint(value)
    if isinstance(value, float):
        return varint(number * 8 + 1) + struct.pack("<d", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number * 8 + 2) + varint(len(data)) + data


def node(id, type=4, after=(), duration=0, name="op", inputs="", deps_field=5, **attributes):
    """A Chakra node. An attribute given as bytes is its value's field, already encoded."""
    data = (field(1, id) if id else b"") + field(2, name) + field(3, type)
    data += field(deps_field, b"".join(map(varint, after))) + field(7, duration) + field(8, field(1, inputs))
    for key, value in attributes.items():
        number = 27 if isinstance(value, bool) else 9 if isinstance(value, int) else 29
        data += field(10, field(1, key) + (value if isinstance(value, bytes) else field(number, value)))
    return data


def chakra_bytes(nodes, header=True):
    return b"".join(varint(len(each)) + each for each in [field(1, "0.0.4")] * header + list(nodes))


def save_chakra(folder, *ranks):
    for rank, nodes in enumerate(ranks):
        (folder / f"job.{rank}.et").write_bytes(chakra_bytes(nodes))
    return folder
