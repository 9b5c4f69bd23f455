"""How much does topology-aware placement gain on NEC's shared cluster, at 1:1 and 2:1?"""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import fabric
from plots._statistics import difference, error_bar, estimate, is_clear, setup_number

NUMBER = 2
SEEDS, SERVERS, JOBS, RATIOS = 5, 32, 8, (1, 2)
AWARE, FIRST, ANY = "Topology-aware", "First free servers", "Any free servers"
FRAGMENTED = {FIRST: "packed", ANY: str(Path(__file__).with_name("_any_servers.py"))}
COLOURS = {AWARE: "#332288", FIRST: "#44AA99", ANY: "#CC6677"}


def working_day(ratio: int, quick: bool) -> dict[str, Any]:
    """The jobs ask for 83% of the machine while they arrive."""
    arrivals = {"jobs": JOBS, "over": "100min", "ranks": [16, 32, 64, 128], "weights": [3, 3, 2, 1], "duration": "1h"}
    return {
        "engine": "flow",
        "topology": {"preset": "nec", "nodes": 8 if quick else SERVERS, "oversubscription": ratio},
        "scheduler": {
            "queue": "backfill",
            "placement": "compact",
            "checkpoint": {"every": "15min", "size": "20GB"},
            "arrivals": arrivals | {"spread": 0.5} | ({"jobs": 1, "ranks": [16], "weights": [1]} if quick else {}),
            "traffic": [{"compute": "200ms", "size": "2GB", "algorithm": "hierarchical"}],
            "sample_hops": 0,
        },
    }


def against_aware(scenario: dict[str, Any], placements: list[str], quick: bool) -> fabric.Comparison:
    variants: dict[str, Any] = {AWARE: {}} | {name: {"scheduler.placement": FRAGMENTED[name]} for name in placements}
    return fabric.compare(scenario | {"variants": variants}, seeds=1 if quick else SEEDS)


def change(runs: fabric.Comparison, measure: str, placement: str) -> str:
    entry = difference(runs, measure, variant=placement)
    spread = entry["verdict"]
    if is_clear(entry):
        base = estimate(runs, measure, variant=AWARE)["mean"]
        spread = f"{entry['low'] / base:+.1%} to {entry['high'] / base:+.1%}"
    return f"{entry['relative']:+.1%} ({spread})"


def iteration_ms(runs: fabric.Comparison, placement: str) -> float:
    return 1e3 * estimate(runs, "iteration_s", variant=placement)["mean"]


def checkpoint_share(runs: fabric.Comparison) -> float:
    return max(sum(run.jobs["checkpoint_s"]) / sum(run.jobs["run_s"]) for run in runs.runs)


def draw_bars(ax: Axes, by_ratio: dict[int, fabric.Comparison]) -> None:
    for place, (placement, colour) in enumerate(COLOURS.items()):
        for group, runs in enumerate(by_ratio.values()):
            entry = estimate(runs, "iteration_s", variant=placement)
            errors_ms = [[1e3 * side] for (side,) in error_bar(entry)]
            label = None if group else placement
            bar = ax.bar(
                group + 0.28 * (place - 1), 1e3 * entry["mean"], 0.26, yerr=errors_ms, color=colour, label=label
            )
            ax.bar_label(bar, fmt="%.0f", padding=2, size="small")
    ax.axhline(200, color="0.75", linestyle="--", linewidth=1, label="Compute alone")
    ax.set_xticks(range(len(by_ratio)), [f"{ratio}:1" for ratio in by_ratio])
    ax.set(xlabel="Oversubscription", ylabel="Mean iteration (ms)", ylim=(0, 420), title="Means, with 95% intervals")
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    ax.spines[["top", "right"]].set_visible(False)


def study(figure: Figure, quick: bool = False) -> str:
    by_ratio = {ratio: against_aware(working_day(ratio, quick), [FIRST, ANY], quick) for ratio in RATIOS}
    balanced = against_aware(working_day(1, quick) | {"network": {"routing": "adaptive"}}, [ANY], quick)

    figure.set_size_inches(11, 5.5)
    axes = figure.subplot_mosaic([["bars", AWARE], ["bars", ANY]], width_ratios=(2, 3))
    draw_bars(axes["bars"], by_ratio)
    for placement in (AWARE, ANY):
        first = by_ratio[2].summary["setups"][setup_number(by_ratio[2], variant=placement)]["runs"][0]
        fabric.plot_gantt(by_ratio[2].runs[first], ax=axes[placement])
        axes[placement].set(title=f"{placement}, at 2:1, first seed", ylabel="GPU")
        boxes = axes[placement].collections[0]
        boxes.set_clim(1, 1.2)
        assert boxes.colorbar
        boxes.colorbar.set_label("Slowdown by other jobs")
    end = max(axes[placement].get_xlim()[1] for placement in (AWARE, ANY))
    axes[ANY].sharex(axes[AWARE])
    axes[ANY].set_xlim(0, end)

    rows = [
        f"| {ratio}:1 | {name} | {change(runs, 'iteration_s', name)} | {change(runs, 'turnaround_s', name)} |"
        for ratio, runs in by_ratio.items()
        for name in (FIRST, ANY)
    ]
    table = "\n".join(["| Fabric | Against topology-aware | Iteration | Turnaround |", "|---|---|---|---|", *rows])
    return f"""
On {SERVERS} of NEC's servers, {JOBS} jobs of 16 to 128 GPUs arrive in 100 minutes and queue, with backfill. Each
computes for 200 ms and then allreduces 2 GB, and every 15 minutes each rank writes 20 GB to storage on the same
fabric. All placements give whole servers. The table has paired means over {SEEDS} seeds, which draw the jobs and the
hashes, with 95% intervals.

{table}

Going from 1:1 to 2:1 takes an iteration from {iteration_ms(by_ratio[1], AWARE):.0f} to
{iteration_ms(by_ratio[2], AWARE):.0f} ms with topology-aware placement, and from
{iteration_ms(by_ratio[1], ANY):.0f} to {iteration_ms(by_ratio[2], ANY):.0f} ms on any free servers. At 1:1 there are
links enough, so what scattering costs there is hash collisions: with traffic spread evenly over the spines it is
{difference(balanced, "iteration_s", variant=ANY)["relative"]:+.2%}. Writing checkpoints takes at most
{max(map(checkpoint_share, by_ratio.values())):.1%} of the running time in any run.

These figures come from the scheduler's [samples](../docs/cluster.md#method) on the flow engine. That sees no queues,
pauses or DCQCN, and so understates heavy contention. NEC has not published its oversubscription, or whether storage
shares the fabric. Turnarounds compare only within a fabric, since each is the reference for its own jobs' work.
"""
