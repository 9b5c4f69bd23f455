"""When is InfiniBand faster than Ethernet, and what does growing from 512 to 8,192 GPUs cost?"""

from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from polars import mean

import fabric
from plots._statistics import difference, error_bar, estimate, in_words, setup_number

NUMBER = 4
SEEDS, SCALING_SEEDS = 5, 3
LOADS, GPUS = (0.0, 0.3, 0.5, 0.7, 0.9), (512, 2048, 8192)
FABRICS = {
    f"{name}, {paths}": {"network.technology": technology, "network.routing": routing}
    for name, technology in (("InfiniBand", "infiniband"), ("Ethernet", "roce"))
    for paths, routing in (("adaptive", "adaptive"), ("hashed", "ecmp"))
}
BEST, WORST = "InfiniBand, adaptive", "Ethernet, hashed"
STYLES = dict(zip(FABRICS, (("#332288", "-"), ("#88CCEE", "--"), ("#DDCC77", "-"), ("#CC6677", "--")), strict=True))
ORDERED, SCATTERED = "Servers in order", "Every hop over a spine"
SERVER_ORDERS = {ORDERED: np.arange(16), SCATTERED: np.arange(16).reshape(2, 8).T.ravel()}
REPORTED_US, REPORTED_MINUTES, REPORTED_EFFICIENCY = (6, 12), (120, 145), (0.92, 0.825)


def on_each_fabric(servers: int, quick: bool, **traffic: Any) -> fabric.Comparison:
    """Small switches, so that a few servers load the spines as a large machine's do."""
    scenario = {"topology": {"preset": "ai-factory", "nodes": servers, "switch_ports": 16}, **traffic}
    return fabric.compare(
        scenario | {"variants": FABRICS | {BEST: {}}}, settings=FABRICS[BEST], seeds=1 if quick else SEEDS
    )


def probes(load: float, quick: bool) -> fabric.Comparison:
    """Messages of 64 bytes between random GPUs, among others of 256 kB."""
    start, stop = ("1us", "5us") if quick else ("100us", "200us")
    probing = {"load": 1e-4, "size": 64, "start": start, "stop": stop, "tag": "probe"}
    others = [{"load": load, "size": "256kB", "stop": stop}] if load else []
    return on_each_fabric(8, quick, background=[probing, *others])


def rail_rings(servers: np.ndarray, quick: bool) -> fabric.Comparison:
    """A ring along each rail, as data parallelism makes under tensor parallelism."""
    ring = {"collective": "reducescatter", "size": "16kB" if quick else "8MB", "algorithm": "ring"}
    return on_each_fabric(16, quick, jobs=[ring | {"hosts": (8 * servers + rail).tolist()} for rail in range(8)])


def gradients_s(gpus: int, name: str, shuffle_seed: int | None = None) -> float:
    """An allreduce of 7 billion 2-byte gradients, with the largest swaps between the nearest GPUs."""
    servers = (
        np.arange(gpus // 8) if shuffle_seed is None else np.random.default_rng(shuffle_seed).permutation(gpus // 8)
    )
    hosts = (8 * servers[:, None] + np.arange(8)).reshape([2] * (gpus.bit_length() - 1)).T.ravel()
    scenario = {
        "topology": {"preset": "ai-factory", "nodes": gpus // 8},
        "jobs": [{"hosts": hosts.tolist(), "size": "14GB", "algorithm": "halving-doubling"}],
    }
    summary = fabric.run(scenario, engine="flow", seed=shuffle_seed, settings=FABRICS[name]).summary
    assert summary["status"] == "completed"
    return summary["makespan_s"]


def mean_latencies_us(runs: fabric.Comparison, name: str, wanted: str) -> list[float]:
    """Of the messages with that tag, for each seed."""
    numbers = runs.summary["setups"][setup_number(runs, variant=name)]["runs"]
    tags = [tag for number in numbers for tag in runs.runs[number].summary["tags"]]
    return [1e6 * tag["latency_s"]["mean"] for tag in tags if tag["tag"] == wanted]


def latency(ax: Axes, quick: bool) -> str:
    loads = LOADS[:2] if quick else LOADS
    by_load = [probes(load, quick) for load in loads]
    seeds_us = {name: np.array([mean_latencies_us(runs, name, "probe") for runs in by_load]) for name in FABRICS}
    for name, (colour, dashes) in STYLES.items():
        percents = 100 * np.array(loads)
        ax.plot(percents, seeds_us[name].mean(axis=1), dashes, marker="o", markersize=4, color=colour, label=name)
        ax.fill_between(
            percents, seeds_us[name].min(axis=1), seeds_us[name].max(axis=1), color=colour, alpha=0.15, lw=0
        )
    for reported_us in REPORTED_US:
        mark_reported(ax, reported_us, f"{reported_us} µs")
    ax.set(xlabel="Background load (%)", ylabel="Mean latency of 64 bytes (µs)", ylim=(0, None), title="Latency")
    best_us, worst_us = seeds_us[BEST].mean(axis=1), seeds_us[WORST].mean(axis=1)
    heaviest = by_load[-1].table.group_by("variant").agg(mean("max_queue_bytes"))
    queue_kb = {name: queue_bytes / 1e3 for name, queue_bytes in heaviest.select("variant", "max_queue_bytes").rows()}
    bulk_us = {name: fmean(mean_latencies_us(by_load[-1], name, "background1")) for name in FABRICS}
    return f"""
**Latency, reported as 6 against 12 us.** On 64 idle GPUs, 64 bytes take {best_us[0]:.1f} us on InfiniBand and
{worst_us[0]:.1f} on Ethernet, which follows from the preset's assumed 130 and 425 ns for a switch. Figures like
those reported need queues, or software that is not modelled. Among random 256 kB flows at a load of {loads[-1]:.0%},
they are **{best_us[-1]:.1f} us on adaptive InfiniBand and {worst_us[-1]:.1f} on hashed Ethernet**; at
{loads[-2]:.0%}, {best_us[-2]:.1f} and {worst_us[-2]:.1f}. InfiniBand's shallow buffers keep the backlog in the
senders, where a probe can pass it: at {loads[-1]:.0%} the longest queues are {queue_kb[BEST]:,.0f} and
{queue_kb[WORST]:,.0f} kB, while the large flows take {bulk_us[BEST]:.0f} and {bulk_us[WORST]:.0f} us. Probes run
from 100 to 200 us after the load starts, so at high loads this is a burst and not a steady state."""


def turnaround(ax: Axes, quick: bool) -> str:
    by_order = {order: rail_rings(servers, quick) for order, servers in SERVER_ORDERS.items()}
    for group, runs in enumerate(by_order.values()):
        for place, (name, (colour, _)) in enumerate(STYLES.items()):
            entry = estimate(runs, "makespan_s", variant=name)
            errors_us = 1e6 * np.array(error_bar(entry))
            bar = ax.bar(group + 0.22 * (place - 1.5), 1e6 * entry["mean"], 0.2, yerr=errors_us, color=colour)
            ax.bar_label(bar, fmt="%.0f", padding=2, size="small")
    ax.set_xticks(range(len(by_order)), list(by_order))
    ax.set(ylabel="Reduce-scatter of 8 MB on each rail (µs)", title="Communication time")
    reported = REPORTED_MINUTES[1] / REPORTED_MINUTES[0] - 1

    def row(order: str, name: str) -> str:
        change = difference(by_order[order], "makespan_s", variant=name)
        share = f"{reported / change['relative']:.0%}" if change["relative"] > reported else "none is enough"
        return f"| {order} | {name} | {in_words(change)} | {share} |"

    scattered_s = {name: estimate(by_order[SCATTERED], "makespan_s", variant=name)["mean"] for name in FABRICS}
    assert quick or scattered_s["Ethernet, adaptive"] < scattered_s["InfiniBand, hashed"], (
        "routing no longer matters most"
    )
    rows = "\n".join(row(order, name) for order in by_order for name in FABRICS if name != BEST)
    return f"""
**Turnaround, reported as 120 against 145 minutes.** That is {reported:.0%} longer. The table times a ring along each
rail of 128 GPUs, against adaptive InfiniBand. Its last column is the share of InfiniBand's run that must be exposed
communication for the job to take {reported:.0%} longer. Where rings cross the spines, the routing matters more than
the technology.

| Placement | Fabric | Communication time | Share needed |
|---|---|---|---|
{rows}"""


def scaling(ax: Axes, quick: bool) -> str:
    sizes, seeds = ((16, 32), [1]) if quick else (GPUS, range(1, 1 + SCALING_SEEDS))
    best_s = np.array([[gradients_s(gpus, BEST)] for gpus in sizes])
    worst_s = np.array([[gradients_s(gpus, WORST, seed) for seed in seeds] for gpus in sizes])
    first, last = REPORTED_EFFICIENCY

    def draw(times_s: np.ndarray, batches: np.ndarray | float, name: str, label: str, dashes: str) -> np.ndarray:
        compute_s = times_s[0].mean() * first / (1 - first) * batches
        percents = 100 * compute_s / (compute_s + times_s)
        ax.plot(sizes, percents.mean(axis=1), dashes, marker="o", markersize=4, color=STYLES[name][0], label=label)
        ax.fill_between(sizes, percents.min(axis=1), percents.max(axis=1), color=STYLES[name][0], alpha=0.15, lw=0)
        return percents[-1]

    (ordered,) = draw(best_s, 1, BEST, "Fixed batch for each GPU", "-")
    shuffled = draw(worst_s, 1, WORST, "The same, on Ethernet, shuffled", "--")
    (strong,) = draw(best_s, sizes[0] / np.array(sizes)[:, None], BEST, "Fixed global batch", ":")
    mark_reported(ax, 100 * last, f"{last:.1%}", left=0.65)
    ax.set(xscale="log", xlabel="GPUs", ylabel="Share of a step spent computing (%)", title="Scaling")
    ax.set_xticks(sizes, [f"{gpus:,}" for gpus in sizes])
    ax.minorticks_off()
    ax.legend(loc="lower left", frameon=False, fontsize="small")
    shrink = (first / (1 - first) * best_s[0, 0]) / (last / (1 - last) * best_s[-1, 0])
    return f"""
**Efficiency, reported as 92% on 512 GPUs and 82.5% on 8,192.** A step computes, and then allreduces 14 GB by halving
and doubling. Each curve's compute time is chosen to start it at 92%, so only the fall is a result. With a fixed
batch for each GPU, {sizes[-1]:,} GPUs keep {ordered:.1f}% on adaptive InfiniBand with the servers in order, and
{shuffled.mean():.1f}% on hashed Ethernet with the servers shuffled ({shuffled.min():.1f} to {shuffled.max():.1f}
over {len(seeds)} seeds). With a fixed global batch, InfiniBand falls to {strong:.0f}%. It meets the reported figure
if each GPU's batch shrinks {shrink:.1f} times as the machine grows {sizes[-1] // sizes[0]} times."""


def mark_reported(ax: Axes, level: float, words: str, left: float = 0.02) -> None:
    ax.axhline(level, color="0.6", linewidth=0.8, zorder=0)
    ax.text(
        left, level, f"reported: {words}", transform=ax.get_yaxis_transform(), va="bottom", color="0.4", size="small"
    )


def study(figure: Figure, quick: bool = False) -> str:
    figure.set_size_inches(12, 4.5)
    axes = figure.subplots(1, 3)
    findings = [part(ax, quick) for part, ax in zip((latency, turnaround, scaling), axes, strict=True)]
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(FABRICS), frameon=False)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    method = f"""
The source gives no set-up, so these are conditions under which its figures could hold. The machine is `ai-factory`:
InfiniBand has credits alone, and Ethernet has PFC and DCQCN. The first two panels are from the packet engine, with
16-port switches and {SEEDS} paired seeds; bands are their range, and bars have 95% intervals. Scaling is from the
flow engine, which sees collisions but no queues or DCQCN, and takes adaptive routing as an even split. Stragglers,
failures and overlap with compute are left out."""
    return "\n\n".join(text.strip() for text in (*findings, method))
