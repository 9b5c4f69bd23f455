"""Do a rank map and Tofu-aware collectives make Fugaku-LLM's communication three times faster?"""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import fabric

NUMBER = 3
TENSOR, STAGES = 6, 8  # of the bundled model
TORUS, QUICK_TORUS = (48, 6, 48), (8, 6, 2)
SAMPLE_HOPS = 10**8  # so that a run takes minutes
QUICK_MODEL = {"layers": 8, "hidden": 96, "sequence": 64, "vocabulary": 96}
PLAIN, MAPPED, BEST = "Logical order, plain rings", "Rank map, plain rings", "Rank map, two-way rings"
CONTROLLED = "Logical order, plain rings, DCQCN"
TWO_WAY = str(Path(__file__).with_name("_two_way_ring.py"))


def machine(torus: tuple[int, int, int]) -> dict[str, Any]:
    topology = {"preset": "fugaku", "shape": [torus[0] // 2, torus[1] // 3, torus[2] // 2]}
    return {"topology": topology, "network": {"routing": "dimension-order"}, "output": {"max_rows": 0}}


def layouts(torus: tuple[int, int, int]) -> tuple[list[int], list[int]]:
    """The host of each rank: in the logical torus's own order, and mapped so that every ring is one of neighbours."""
    idle = {"shape": list(torus), "collective": "broadcast", "size": 0, "algorithm": "ring"}
    hosts = np.array(fabric.run(machine(torus) | {"jobs": [idle]}, engine="flow").jobs["hosts"][0]).reshape(torus)
    # Tensor groups go round the short axis. A stage is a slab, which its replicas cover row by row, to and fro.
    slabs = hosts.transpose(0, 2, 1).reshape(STAGES, -1, torus[2], TENSOR).transpose(0, 2, 1, 3).copy()
    slabs[:, 1::2] = slabs[:, 1::2, ::-1]
    return hosts.ravel().tolist(), slabs.ravel().tolist()


def steps(torus: tuple[int, int, int], **model: Any) -> fabric.Comparison:
    logical, mapped = layouts(torus)
    job = {"model": {"name": "fugaku-llm-13b", "overlap": []} | model, "hosts": logical, "algorithm": "ring"}
    variants = {
        PLAIN: {},
        CONTROLLED: {"policy.name": "dcqcn", "network.flow_control": "pfc"},
        MAPPED: {"jobs.0.hosts": mapped},
        BEST: {"jobs.0.hosts": mapped, "jobs.0.algorithm": TWO_WAY},
    }
    return fabric.compare(
        machine(torus) | {"name": "Fugaku", "jobs": [job], "variants": variants, "hybrid": {"sample_hops": SAMPLE_HOPS}}
    )


def study(figure: Figure, quick: bool = False) -> str:
    torus = QUICK_TORUS if quick else TORUS
    runs = steps(torus, **QUICK_MODEL if quick else {})
    figure.set_size_inches(10, 3.2)
    fabric.plot_step(runs, ax=figure.subplots())
    summaries = dict(
        zip((run["variant"] for run in runs.summary["runs"]), (run.summary for run in runs.runs), strict=True)
    )
    jobs = {name: summary["jobs"][0] for name, summary in summaries.items()}
    step_s, exposed_s = ({name: job[key] for name, job in jobs.items()} for key in ("turnaround_s", "exposed_comm_s"))
    error = max(summary.get("hybrid", {}).get("error", 0) for summary in summaries.values())
    return f"""
The 13B model takes one whole training step on its {" x ".join(map(str, torus))} logical torus of
{jobs[PLAIN]["ranks"]:,} nodes, as tensor {TENSOR} x data {jobs[PLAIN]["ranks"] // (TENSOR * STAGES)} x pipeline
{STAGES}. With ranks in the torus's own order and plain rings, the step waits {exposed_s[PLAIN]:.2f} s for
communication. With a rank map that makes every ring one of neighbours, and rings that send both ways at once, it
waits {exposed_s[BEST]:.2f} s. That is **{exposed_s[PLAIN] / exposed_s[BEST]:.1f} times as fast**, where about 3 was
reported. The map alone gives {exposed_s[PLAIN] / exposed_s[MAPPED]:.1f} times. Most of the step is compute and the
pipeline's bubble, so it falls only from {step_s[PLAIN]:.1f} to {step_s[BEST]:.1f} s. DCQCN over PFC, in place of
Tofu's credits, changes the wait in the logical order by {exposed_s[CONTROLLED] / exposed_s[PLAIN] - 1:+.0%}.

Each bar is one run of the hybrid engine, in dimension order and with no overlap of data or pipeline traffic. Its
step is known to within {error:.1%}. The hosts' time to copy and add is left out, and would narrow the gap.
Fugaku-LLM's own map and baseline are not known here, so this shows what such a change can gain, and does not
reproduce it.
"""
