"""Do a rank map and Tofu-aware collectives make Fugaku-LLM's communication three times faster?"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

import fabric

NUMBER = 3
# The 13B model of scenarios/models/fugaku-llm-13b.toml.
LAYERS, HIDDEN, SEQUENCE, VOCABULARY, VALUE_BYTES = 40, 5184, 2048, 49152, 4
TENSOR, STAGES, MICRO_BATCHES = 6, 8, 7
PARAMETERS = 12 * LAYERS * HIDDEN**2 + 13 * LAYERS * HIDDEN + (VOCABULARY + SEQUENCE) * HIDDEN
ACTIVATION_BYTES, GRADIENT_BYTES = SEQUENCE * HIDDEN * VALUE_BYTES, PARAMETERS * VALUE_BYTES // (TENSOR * STAGES)
TENSOR_ALLREDUCES = 4 * MICRO_BATCHES * LAYERS // STAGES
TORUS, QUICK_TORUS = (48, 6, 48), (8, 6, 4)
LOGICAL, PHYSICAL, MAPPED = "Logical order", "Physical order", "Rank map"
RINGS = {"plain ring": 1, "both ways": 2}
COLOURS = {"Tensor": "#332288", "Data": "#CC6677", "Pipeline": "#DDCC77"}


def run(torus: tuple[int, int, int], **traffic: Any) -> fabric.Result:
    topology = {"preset": "fugaku", "shape": [torus[0] // 2, torus[1] // 3, torus[2] // 2]}
    result = fabric.run({"engine": "flow", "topology": topology, "network": {"routing": "dimension-order"}, **traffic})
    assert result.summary["status"] == "completed"
    return result


def layouts(torus: tuple[int, int, int]) -> dict[str, np.ndarray]:
    """The host of each rank, by stage, replica and place in the tensor group."""
    idle = {"shape": list(torus), "collective": "broadcast", "size": 0, "algorithm": "ring"}
    hosts = np.array(run(torus, jobs=[idle]).jobs["hosts"][0]).reshape(torus)
    # Tensor groups go round the short axis. A stage is a slab, which its replicas cover row by row, to and fro.
    slabs = hosts.transpose(0, 2, 1).reshape(STAGES, -1, torus[2], TENSOR).transpose(0, 2, 1, 3).copy()
    slabs[:, 1::2] = slabs[:, 1::2, ::-1]
    orders = {LOGICAL: hosts, PHYSICAL: np.arange(hosts.size), MAPPED: slabs}
    return {name: order.reshape(STAGES, -1, TENSOR) for name, order in orders.items()}


def send_s(torus: tuple[int, int, int], sources: np.ndarray, targets: np.ndarray, size_bytes: int) -> float:
    pairs = zip(sources.ravel().tolist(), targets.ravel().tolist(), strict=True)
    return run(torus, flows=[{"src": src, "dst": dst, "size": size_bytes} for src, dst in pairs]).summary["makespan_s"]


def rings_s(torus: tuple[int, int, int], hosts: np.ndarray, axis: int, size_bytes: int, ways: int) -> float:
    """Allreduces along an axis, all at once. Each hop's steps are one flow, since the slowest hop sets the pace."""
    members = hosts.shape[axis]
    targets = np.stack([np.roll(hosts, step, axis) for step in (-1, 1)[:ways]])
    return send_s(torus, np.stack([hosts] * ways), targets, 2 * size_bytes * (members - 1) // (members * ways))


def iteration_s(torus: tuple[int, int, int], hosts: np.ndarray) -> dict[str, dict[str, float]]:
    """By kind of ring, and then of traffic."""
    ends = np.stack([hosts[:-1], hosts[1:]])
    pipeline_s = MICRO_BATCHES * send_s(torus, ends, ends[::-1], ACTIVATION_BYTES)
    return {
        ring: {
            "Tensor": TENSOR_ALLREDUCES * rings_s(torus, hosts, 2, ACTIVATION_BYTES, ways),
            "Data": rings_s(torus, hosts, 1, GRADIENT_BYTES, ways),
            "Pipeline": pipeline_s,
        }
        for ring, ways in RINGS.items()
    }


def stepping_error(torus: tuple[int, int, int], stage: np.ndarray) -> float:
    """Of one flow for each hop, against one stage's data-parallel rings run step by step."""
    stepped = run(
        torus, jobs=[{"hosts": ring.tolist(), "size": GRADIENT_BYTES, "algorithm": "ring"} for ring in stage.T]
    )
    return rings_s(torus, stage, 0, GRADIENT_BYTES, 1) / stepped.summary["makespan_s"] - 1


def draw(figure: Figure, times_s: dict[tuple[str, str], dict[str, float]], nodes: int) -> None:
    ax, names, lefts = figure.subplots(), [", ".join(key) for key in times_s], np.zeros(len(times_s))
    for traffic, colour in COLOURS.items():
        widths = [parts[traffic] for parts in times_s.values()]
        bars = ax.barh(names, widths, left=lefts, color=colour, label=traffic)
        lefts += widths
    ax.bar_label(bars, [f"{total:.2f} s" for total in lefts], padding=4)
    ax.set(xlabel="Communication in one iteration (s)", title=f"Fugaku-LLM 13B on {nodes:,} nodes, by the flow engine")
    ax.set(xlim=(0, 1.1 * lefts.max()))
    ax.invert_yaxis()
    ax.legend(title="Parallelism", frameon=False, loc="lower right")
    ax.spines[["top", "right"]].set_visible(False)


def study(figure: Figure, quick: bool = False) -> str:
    torus = QUICK_TORUS if quick else TORUS
    orders = layouts(torus)
    times_s = {
        (name, ring): parts for name, hosts in orders.items() for ring, parts in iteration_s(torus, hosts).items()
    }
    totals_s = {key: sum(parts.values()) for key, parts in times_s.items()}
    draw(figure, times_s, orders[MAPPED].size)
    plain, both = RINGS
    before, after = (LOGICAL, plain), (MAPPED, both)
    gains = {traffic: times_s[before][traffic] / times_s[after][traffic] for traffic in COLOURS}
    return f"""
The 13B model runs on its {" x ".join(map(str, torus))} logical torus, as tensor {TENSOR} x data
{orders[MAPPED].shape[1]} x pipeline {STAGES}. With ranks in the torus's own order and plain rings, an iteration
communicates for {totals_s[before]:.2f} s. A rank map that makes every ring one of neighbours, with rings that send
both ways at once, takes {totals_s[after]:.2f} s: **{totals_s[before] / totals_s[after]:.1f} times as fast**, where
about 3 was reported. The map alone gives {totals_s[before] / totals_s[MAPPED, plain]:.1f} times, and the two-way
rings alone {totals_s[before] / totals_s[LOGICAL, both]:.1f}. Together they speed up tensor traffic
{gains["Tensor"]:.1f} times, data-parallel traffic {gains["Data"]:.1f} times and the pipeline's
{gains["Pipeline"]:.1f}. Two-way rings help only where the way back has links of its own, and in the logical order
several data-parallel rings share each link. The figure depends on where one starts: from ranks in the order of the
physical coordinates, it is {totals_s[PHYSICAL, plain] / totals_s[after]:.1f}. Fugaku-LLM's own map and baseline are
not known here, so this shows that such a gain is plausible, and does not reproduce it.

The flow engine runs each kind of traffic on all the nodes at once, in dimension order, and the three times are
added. Nothing is left to chance, so there is one run of each. The steps on each hop of a ring are sent as one flow;
on one stage's data-parallel rings, that is within {abs(stepping_error(torus, orders[LOGICAL][0])):.3%} of running
them step by step. Unseen are overlap with compute, stalls for credits, and the hosts' time to copy and add, which
would narrow the gap.
"""
