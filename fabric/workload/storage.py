"""Adds a job's checkpoints and data loading to its graphs, as plain sends.

Their other ends are helpers: further ranks of the job, on the storage or beside its own, which results leave out.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fabric.inputs.errors import InputError
from fabric.jit.records import concatenate, new_table
from fabric.scenario.scheduled import ScheduledKeys, StorageWork
from fabric.topology.fabric import Fabric
from fabric.workload.graphs import Graphs
from fabric.workload.program import STORAGE_QUEUE_PAIR, Op
from fabric.workload.trace import Kind

_RANK, _TARGET, _WRITER = range(3)  # one of the job's own, a helper on its storage, and a helper on its host


class _Dialogue(NamedTuple):
    """What each rank does with helpers of its own. Every party takes its sends and receives in this order."""

    name: str
    sends: list[tuple[int, int, int]]  # from, to, and bytes
    period: int  # as an op's
    comes_first: bool  # the rank's iteration waits for its part


def with_storage(graphs: Graphs, work: StorageWork, hosts: np.ndarray, fabric: Fabric) -> tuple[Graphs, np.ndarray]:
    """Also returns the hosts of the helpers."""
    targets = fabric.compute_hosts + (hosts[0] + np.arange(len(hosts))) % max(fabric.storage_hosts, 1)
    helper_hosts = [np.zeros(0, np.int64)]
    for dialogue in _dialogues(work):
        helpers = max(max(src, dst) for src, dst, _ in dialogue.sends)
        graphs = _with_dialogue(graphs, dialogue, len(hosts))
        helper_hosts += [targets, hosts][:helpers]
    return graphs, np.concatenate(helper_hosts)


def no_storage(subject: str, job: ScheduledKeys) -> InputError:
    return InputError(
        f"{subject} has a {'data_rate' if job.data_rate else 'checkpoint'}, and the fabric has no storage; "
        "add some, as in topology.storage.targets = 4"
    )


def _dialogues(work: StorageWork) -> list[_Dialogue]:
    """Data is for a later iteration, so only its arrival by the end of this one matters."""
    dialogues = []
    if work.read_bytes:
        dialogues.append(_Dialogue("data", [(_RANK, _TARGET, 0), (_TARGET, _RANK, work.read_bytes)], 0, False))
    if work.write_bytes and work.in_background:  # the writer says that it is free, and is told to begin
        sends = [(_WRITER, _RANK, 0), (_RANK, _WRITER, 0), (_WRITER, _TARGET, work.write_bytes)]
        dialogues.append(_Dialogue("checkpoint", sends, work.write_period, True))
    elif work.write_bytes:
        dialogues.append(_Dialogue("checkpoint", [(_RANK, _TARGET, work.write_bytes)], work.write_period, True))
    return dialogues


def _with_dialogue(graphs: Graphs, dialogue: _Dialogue, ranks: int) -> Graphs:
    old, own = graphs.ops, np.arange(ranks)
    parties, first_helper = [party for send in dialogue.sends for party in send[:2]], old["rank"][-1] + 1
    new = new_table(Op, len(parties) * ranks).reshape(-1, ranks)  # by step and rank
    numbers = len(old) + np.arange(new.size).reshape(new.shape)
    edges, latest = [graphs.edges], dict[int, np.ndarray]()
    for step, party in enumerate(parties):
        send, member = divmod(step, 2)
        ops = new[step]
        ops["rank"] = own if party == _RANK else first_helper + (party - 1) * ranks + own
        ops["kind"], ops["size_bytes"] = Kind.RECV if member else Kind.SEND, dialogue.sends[send][2]
        ops["members_at"], ops["members"] = len(graphs.members) + 2 * (send * ranks + own), 2
        ops["member"] = ops["role"] = member
        ops["queue_pair"], ops["period"] = STORAGE_QUEUE_PAIR, dialogue.period
        if party in latest:
            edges.append(np.stack([latest[party], numbers[step]], axis=1))
        latest[party] = numbers[step]
    if dialogue.comes_first:
        openers = np.setdiff1d(np.flatnonzero(old["rank"] < ranks), graphs.edges[:, 1])
        edges.append(np.stack([latest[_RANK][old["rank"][openers]], openers], axis=1))
    members = np.append(graphs.members, numbers.reshape(-1, 2, ranks).transpose(0, 2, 1))
    names = graphs.op_names and [[*each, *[dialogue.name] * parties.count(_RANK)] for each in graphs.op_names]
    graphs = replace(graphs, ops=concatenate([old, new.ravel()]), edges=np.concatenate(edges), members=members)
    return _by_rank(replace(graphs, op_names=names))


def _by_rank(graphs: Graphs) -> Graphs:
    order = np.argsort(graphs.ops["rank"], kind="stable")
    numbers = np.argsort(order).astype(np.int32)
    return replace(graphs, ops=graphs.ops.take(order), edges=numbers[graphs.edges], members=numbers[graphs.members])
