"""Puts back the collectives whose records were torn, from the logs of the communicator's other ranks."""

from collections import Counter, defaultdict
from dataclasses import replace

from fabric.workload.trace import Kind
from fabric.workload.traces.common import Notes
from fabric.workload.traces.nccl.communicators import Job
from fabric.workload.traces.nccl.records import Call, Gpu, Handle

_MOST_COMPARED = 64  # of the collectives that follow

Signature = tuple[Kind, int, int | None]
Additions = dict[Handle, dict[int, list[Call]]]  # by how many of the handle's own collectives come before them


def mend(job: Job, notes: Notes) -> None:
    """Ranks that differ by more than the torn records can explain are left as they are, for the replay to refuse."""
    if not job.log.torn:
        return
    logged: dict[Handle, list[Call]] = defaultdict(list)
    for gpu in job.gpus.values():
        for call in filter(_is_exchanged, gpu.calls):
            logged[call.handle].append(call)
    additions: Additions = {}
    allowance = job.log.torn
    for communicator in job.communicators:
        if found := _missing({handle: logged[handle] for handle in communicator.handles}, allowance):
            additions |= found
            allowance -= sum(len(calls) for own in found.values() for calls in own.values())
    for gpu in dict.fromkeys(handle.gpu for handle in additions):
        _insert(gpu, additions)
    if allowance < job.log.torn:
        notes.add(
            f"Collectives that a rank's torn records lack are taken from the others: {job.log.torn - allowance:,}."
        )


def _is_exchanged(call: Call) -> bool:
    return call.kind.is_collective and call.input_bytes > 0


def _missing(logged: dict[Handle, list[Call]], allowance: int) -> Additions | None:
    signatures = {handle: [(c.kind, c.input_bytes, c.peer) for c in calls] for handle, calls in logged.items()}
    done = dict.fromkeys(logged, 0)
    additions: Additions = {}

    def agreement_after(candidate: Signature) -> tuple[int, int]:
        """How well the ranks agree on what follows, if the candidate is next; then, how many have it next."""
        starts = {handle: done[handle] + (heads.get(handle) == candidate) for handle in logged}
        windows = [signatures[handle][start : start + _MOST_COMPARED] for handle, start in starts.items()]
        agreed = sum(max(Counter(row).values()) for row in zip(*windows, strict=False))
        return agreed, list(heads.values()).count(candidate)

    while heads := {handle: own[done[handle]] for handle, own in signatures.items() if done[handle] < len(own)}:
        candidates = list(dict.fromkeys(heads.values()))
        chosen = max(candidates, key=agreement_after) if len(candidates) > 1 else candidates[0]
        model = next(logged[handle][done[handle]] for handle, head in heads.items() if head == chosen)
        for handle in logged:
            if heads.get(handle) == chosen:
                done[handle] += 1
            elif (allowance := allowance - 1) < 0:
                return None
            else:
                copy = replace(model, handle=handle, stream=None)
                additions.setdefault(handle, defaultdict(list))[done[handle]].append(copy)
    return additions


def _insert(gpu: Gpu, additions: Additions) -> None:
    seen: Counter[Handle] = Counter()
    mended: list[tuple[Call, int]] = []
    for call, joins in zip(gpu.calls, gpu.joins, strict=True):
        if call.handle in additions and _is_exchanged(call):
            mended += [(added, 0) for added in additions[call.handle].pop(seen[call.handle], ())]
            seen[call.handle] += 1
        mended.append((call, joins))
    mended += [(added, 0) for handle in gpu.handles for calls in additions.get(handle, {}).values() for added in calls]
    gpu.calls, gpu.joins = [call for call, _ in mended], bytearray(joins for _, joins in mended)
