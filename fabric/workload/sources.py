"""The trace that a job replays: a recording, fitted to the job's ranks, or one made from a model, HPL or sendrecv."""

from dataclasses import replace
from pathlib import Path

from fabric.inputs.errors import InputError, located
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import size_bytes, time_ps
from fabric.scenario.traffic import Job, job_key
from fabric.topology.fabric import Fabric
from fabric.workload import traces
from fabric.workload.hpl import hpl_trace
from fabric.workload.models import model_trace
from fabric.workload.models.processors import Processor, processor_of
from fabric.workload.scaling import filled_in, find_replicas, resized
from fabric.workload.trace import Kind, Operation, Trace, UnsizedTraceError
from fabric.workload.unsized import with_sizes


def own_trace(index: int, scenario: Scenario, fabric: Fabric) -> Trace | None:
    """The trace of a job that leaves its size to it, if the trace has one."""
    job = scenario.jobs[index]
    return trace_of(index, scenario, fabric) if job.trace and not (job.ranks or job.hosts) else None


def trace_of(index: int, scenario: Scenario, fabric: Fabric) -> Trace | None:
    """It has every rank of the job."""
    job = scenario.jobs[index]
    place, ranks = job_key(job, index), job.ranks or len(job.hosts or ())
    if job.trace is not None:
        return _fitted(job.trace, job, ranks or None, fabric.compute_hosts, place)
    if job.collective == "sendrecv":
        return _ring_exchange(job, ranks)
    with located(f"{place}.hosts"):
        processor = job_processor(job, scenario, fabric) if job.model or job.hpl else None
    if job.model is not None:
        with located(f"{place}.model"):
            return model_trace(job.model, ranks, processor, fabric.gpus_per_server * job.ranks_per_host)
    if job.hpl is not None:
        with located(f"{place}.hpl"):
            return hpl_trace(job.hpl, ranks, processor)
    return None


def _ring_exchange(job: Job, ranks: int) -> Trace:
    compute, size = Operation(Kind.COMPUTE, "compute", duration_ps=time_ps(job.compute or "0s")), size_bytes(job.size)

    def transfers(rank: int) -> list[Operation]:
        ends = ((Kind.SEND, (rank + 1) % ranks), (Kind.RECV, (rank - 1) % ranks))
        return [Operation(kind, "sendrecv", (0,), input_bytes=size, peer=peer) for kind, peer in ends if peer != rank]

    return Trace(Path("sendrecv"), "sendrecv", ranks, {rank: [compute, *transfers(rank)] for rank in range(ranks)})


def job_processor(job: Job, scenario: Scenario, fabric: Fabric) -> Processor | None:
    if fabric.gpus and job.hosts and min(map(fabric.host_number, job.hosts)) >= fabric.gpus:
        return None
    server = getattr(scenario.topology, "server", None)
    return processor_of(fabric.processor, server.in_force if server else {})


def _fitted(path: Path, job: Job, ranks: int | None, hosts: int, place: str) -> Trace | None:
    """None if neither the job nor the trace has a size."""
    with located(f"{place}.trace"):
        try:
            trace = with_sizes(traces.read_trace(path, ranks), job.missing_sizes or ())
        except UnsizedTraceError:
            return None
        if ranks is None and trace.world_size > hosts * job.ranks_per_host:
            raise InputError(
                f"{trace.world_size:,} ranks do not fit the fabric's {hosts:,} hosts; give the job fewer with ranks, "
                "or make the fabric larger"
            )
        if len(trace.ranks) < trace.world_size or ranks not in (None, trace.world_size):
            trace = _without_unknown_scatters(trace)
        with located(trace.path):
            trace = filled_in(trace)
    is_lone = trace.world_size == 1 and any(operation.kind.is_collective for operation in trace.ranks[0])
    if ranks == 1 < trace.world_size:
        raise InputError(f"{place}.ranks: a single rank would send nothing; give two or more")
    if is_lone and ranks is None:
        return None
    if ranks is None or ranks == trace.world_size:
        return trace
    with located(f"{place}.data_parallel"):
        axis, reason = find_replicas(trace, job.data_parallel)
    if not is_lone:
        trace = replace(trace, assumptions=(*trace.assumptions, reason))
    with located(f"{place}.{'shape' if job.shape else 'ranks' if job.ranks else 'hosts'}"):
        # Chakra does not record a job's size, so one file is one rank of any number.
        return resized(trace, ranks, axis, keeps_shards=is_lone and trace.format == "chakra")


def _without_unknown_scatters(trace: Trace) -> Trace:
    """Only a scatter's root has an input. Should a copy of another rank become the root, its size is unknown, not 0."""
    ranks = dict(trace.ranks)
    for rank, operations in trace.ranks.items():
        unknown = {
            at: replace(each, input_bytes=None)
            for at, each in enumerate(operations)
            if each.kind is Kind.SCATTER and each.peer != rank and not each.input_bytes
        }
        if unknown:
            ranks[rank] = [unknown.get(at, each) for at, each in enumerate(operations)]
    return replace(trace, ranks=ranks)
