"""A small job of four ranks in each format, with some of everything, and ways to damage it that keep it readable."""

import json

from tests.workload.traces.support import Gpu, chakra_bytes, node
from tests.workload.traces.test_nccl import call, init

RANKS = range(4)
ODD_NUMBERS = [-1, 0, 1, 2, 3, 5, 2**31, 10**13, 2 * 10**12, 2**63 - 1]
ODD_VALUES = [*ODD_NUMBERS, None, True, 1.5, 1e300, 10**30, "", "x", "nan", "9" * 5000, "[3, 1]", [], [[]], {}, [None]]


def profile(rank):
    gpu, pair = Gpu(rank, 4, sync_records=rank % 2), [rank & 2, rank | 1]
    records = {
        "all_to_all": {"In split size": "[1, 2, 0, 3]", "Seq": 1},
        "broadcast": {"Rank": 1, "Process Group Name": "p", "Process Group Ranks": str(pair)},
        "all_gather": {"Group size": 2, "Global rank start": rank % 2, "Global rank stride": 2},
        ("send", "recv")[rank % 2]: {"Dst Rank": pair[1], "Src Rank": pair[0]},
    }
    gpu.kernel(30)
    for name, record in records.items():
        args = {"Collective name": name, "In msg nelems": 60, "dtype": "Int"} | record
        done = gpu.collective(100, f"nccl:{name}", record=args)
    gpu.wait(done)
    gpu.copy_to_host()
    gpu.device_synchronize()
    return json.loads(gpu.text())


def cpu_profile(rank):
    gpu, shapes = Gpu(rank, 4), {"Input Dims": [[64]], "Input type": ["float"]}
    calls = [("allreduce_", "all_reduce"), ("broadcast_", "broadcast"), (("send", "send"), ("recv_", "recv"))[rank % 2]]
    for at, (name, title) in enumerate(calls):
        start, gpu.thread = 1000 + 2000 * at, 1
        gpu.event("cpu_op", "aten::mm", start, start + 100)
        gpu.event(
            "cpu_op",
            f"c10d::{name}",
            start + 100,
            start + 110,
            {"Concrete Inputs": ["", "", f"{rank ^ 1 if at == 2 else 1}", "0"]},
        )
        gpu.thread = 2
        gpu.event("user_annotation", f"gloo:{title}", start + 105, start + 1900, shapes)
    gpu.now = 8000
    return json.loads(gpu.text())


def chakra_nodes(rank):
    groups = json.dumps([{"pg_name": "1", "ranks": [rank % 2, rank % 2 + 2]}])
    recorded = {"is_cpu_op": True, "tid": 1} if rank < 2 else {}
    return [
        {"id": 0, "type": 1, "inputs": f"['{groups}']"},
        {"id": 1, "type": 4, "duration": 5} | recorded,
        {"id": 2, "type": 7, "after": [1], "comm_type": 2, "comm_size": 64, "pg_name": "1", "stream": 3},
        {"id": 3, "type": 5, "after": [2], "comm_dst": (rank + 1) % 4, "comm_size": 8, "comm_tag": 2},
        {"id": 4, "type": 6, "after": [2], "comm_src": (rank - 1) % 4, "comm_size": 8, "comm_tag": 2},
        {"id": 5, "type": 4, "after": [3, 4], "duration": 9},
        {"id": 6, "type": 7, "after": [5], "comm_type": 4, "comm_size": 400},
    ]


def nccl_log():
    lines = [*init(RANKS), *init([0, 2], 2), *init([1, 3], 2)]
    for gpu in RANKS:
        lines += [call(gpu, size=4), call(gpu, "Reduce", comm=2, root=1), call(gpu, "AllGather", size=4, launch=1)]
        lines += [call(gpu, name, 7, peer, 2, launch=2) for peer in (0, 1) for name in ("Send", "Recv")]
        lines += [call(gpu, name, 9, (gpu + by) % 4, size=4, launch=3) for name, by in (("Send", 1), ("Recv", -1))]
    return "\n".join(lines)


def goal_schedule():
    return "num_ranks 4\n" + "".join(
        f"rank {rank} {{\na: calc 90 cpu 1\nb: send 40b to {(rank + 1) % 4} tag 1\nc: recv 40b from -1 tag -1\n"
        f"d: send 4b to {rank}\ne: recv 4b from {rank}\nb requires a\nc irequires b\nd requires c\ne requires c\n}}\n"
        for rank in RANKS
    )


STRUCTURES = {"kineto": profile, "kineto-cpu": cpu_profile, "chakra": chakra_nodes}
TEXTS = {
    "nccl-log": nccl_log(),
    "goal": goal_schedule(),
    "astra-sim": "HYBRID_DLRM 1 all_gpus: 4\n3\na -1 3 ALLTOALL 80 3 ALLTOALL 8 3 NONE 0 9\n"
    + "b -1 1 NONE 0 1 NONE 0 1 ALLREDUCE 800 1\n" * 2,
    "simai": "HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 2 ep: 1 pp: 2 ga: 2 all_gpus: 4 pp_comm 5 "
    "checkpoints: 1 0 checkpoint_initiates: 1 1\n2\n" + "a -1 3 ALLGATHER 80 3 ALLTOALL_EP 8 3 REDUCE_DP_EP 8 9\n" * 2,
    "csv": "rank,op,size,duration,group,peer,id,after\n0-3,compute,,1ms,,,a,\n0 2,gather,9kB,,0 2,2,,a\n"
    "1 3,scatter,9kB,,1 3,,,a\nall,alltoall,999,,,,,\n0,send,5,,,1,,\n1,recv,5,,,0,,\n",
}


def encoded(name, structure):
    return chakra_bytes(node(**each) for each in structure) if name == "chakra" else json.dumps(structure).encode()


def files_of(name):
    if name in TEXTS:
        return {"job.txt": TEXTS[name].encode()}
    return {f"job.{rank}.data": encoded(name, STRUCTURES[name](rank)) for rank in RANKS}


def _places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places_in(value[key])


def change_a_value(name, structure, rng):
    """Or drop it. Chakra's stay of the types that protobuf can hold there."""
    parent, key = rng.choice(list(_places_in(structure)))
    if name != "chakra":
        parent[key] = rng.choice(ODD_VALUES)
    elif isinstance(parent, dict) and key not in ("id", "type", "after", "duration", "inputs"):
        parent[key] = rng.choice([*ODD_NUMBERS, True, "", "x", b"\x19" + rng.choice([b"\xff", b"\0", b"\x7f"]) * 8])
    elif isinstance(parent[key], int):
        parent[key] = rng.choice([*ODD_NUMBERS, 4, 6, 7])
    if key != "id" and rng.random() < 0.15:
        del parent[key]
