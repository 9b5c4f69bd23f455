"""How much does topology-aware placement gain on NEC's shared cluster, and can a policy make up for its lack?"""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import fabric
from plots._statistics import difference, error_bar, estimate, is_clear, setup_number

NUMBER = 2
SEEDS, SERVERS, JOBS = 5, 116, 6
AWARE, ANY = "Topology-aware", "Any free servers"
PLACEMENTS = {AWARE: "compact", ANY: str(Path(__file__).with_name("_any_servers.py"))}
COLOURS = {AWARE: "#332288", ANY: "#CC6677"}
NAMES = {"dcqcn": "DCQCN", "timely": "TIMELY", "pfc": "PFC alone"}
COMPUTE_MS = 1.6


def busy_morning(quick: bool) -> dict[str, Any]:
    """The jobs ask for 83% of the machine while they arrive."""
    arrivals = {"jobs": JOBS, "over": "90min", "ranks": [128, 256], "duration": "1h", "spread": 0.5}
    return {
        "topology": {"preset": "nec", "nodes": 4 if quick else SERVERS, "oversubscription": 2},
        "scheduler": {
            "queue": "backfill",
            "arrivals": arrivals | ({"jobs": 1, "ranks": [16]} if quick else {}),
            "traffic": [
                {"compute": f"{COMPUTE_MS}ms", "size": "2MB" if quick else "16MB", "algorithm": "hierarchical"}
            ],
            "sample_hops": 8e6,  # these two so that a run takes a minute
            "precision": 0.05,
        },
        "variants": {name: {"scheduler.placement": placement} for name, placement in PLACEMENTS.items()},
    }


def change(runs: fabric.Comparison, measure: str, key: str = "scenario", **which: str) -> str:
    entry = difference(runs, measure, key, **which)
    spread = entry["verdict"]
    if is_clear(entry):
        base = runs.summary["setups"][entry["baseline"]]["estimates"][measure]["mean"]
        spread = f"{entry['low'] / base:+.0%} to {entry['high'] / base:+.0%}"
    return f"{entry['relative']:+.1%} ({spread})"


def iteration_ms(runs: fabric.Comparison, placement: str, policy: str) -> float:
    return 1e3 * estimate(runs, "iteration_s", variant=placement, policy=policy)["mean"]


def draw_bars(ax: Axes, runs: fabric.Comparison) -> None:
    for place, (placement, colour) in enumerate(COLOURS.items()):
        for group, policy in enumerate(NAMES):
            entry = estimate(runs, "iteration_s", variant=placement, policy=policy)
            errors_ms = [[1e3 * side] for (side,) in error_bar(entry)]
            label = None if group else placement
            bar = ax.bar(
                group + 0.4 * (place - 0.5), 1e3 * entry["mean"], 0.38, yerr=errors_ms, color=colour, label=label
            )
            ax.bar_label(bar, fmt="%.2f", padding=2, size="small")
    ax.axhline(COMPUTE_MS, color="0.75", linestyle="--", linewidth=1, label="Compute alone")
    ax.set_xticks(range(len(NAMES)), NAMES.values())
    ax.set(ylabel="Mean iteration (ms)", title="Means, with 95% intervals")
    ax.margins(y=0.25)
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    ax.spines[["top", "right"]].set_visible(False)


def draw_allocations(axes: dict[Any, Axes], runs: fabric.Comparison) -> None:
    for placement in PLACEMENTS:
        first = runs.summary["setups"][setup_number(runs, variant=placement, policy="dcqcn")]["runs"][0]
        fabric.plot_gantt(runs.runs[first], ax=axes[placement])
        axes[placement].set(title=f"{placement}: DCQCN, first seed", ylabel="GPU")
        boxes = axes[placement].collections[0]
        boxes.set_clim(1, 1.3)
        assert boxes.colorbar
        boxes.colorbar.set_label("Slowdown by other jobs")
    end = max(axes[placement].get_xlim()[1] for placement in PLACEMENTS)
    axes[ANY].sharex(axes[AWARE])
    axes[ANY].set_xlim(0, end)


def row(runs: fabric.Comparison, policy: str) -> str:
    cells = [f"{iteration_ms(runs, placement, policy):.2f} ms" for placement in PLACEMENTS]
    cells += [change(runs, measure, variant=ANY, policy=policy) for measure in ("iteration_s", "turnaround_s")]
    return f"| {NAMES[policy]} | {' | '.join(cells)} |"


def study(figure: Figure, quick: bool = False) -> str:
    runs = fabric.compare(busy_morning(quick), policies=list(NAMES), seeds=1 if quick else SEEDS)
    figure.set_size_inches(11, 5.5)
    axes = figure.subplot_mosaic([["bars", AWARE], ["bars", ANY]], width_ratios=(2, 3))
    draw_bars(axes["bars"], runs)
    draw_allocations(axes, runs)

    headings = ["Policy", f"Iteration, {AWARE.lower()}", f"On {ANY.lower()}", "Change", "In turnaround"]
    table = "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *(row(runs, it) for it in NAMES)])
    timely, pfc = (change(runs, "iteration_s", "policy.name", variant=ANY, policy=it) for it in ("timely", "pfc"))
    error = max(sum(run.jobs["run_error_s"]) / sum(run.jobs["run_s"]) for run in runs.runs)
    return f"""
On all {SERVERS} of NEC's servers, at 2:1, {JOBS} jobs of 128 or 256 GPUs arrive in 90 minutes and queue, with backfill.
For about an hour each computes for {COMPUTE_MS} ms and then allreduces a bucket of 16 MB, over and over. Both
placements give whole servers. The table has paired means over {SEEDS} seeds, which draw the jobs and the hashes, with
95% intervals.

{table}

Against DCQCN, on any free servers, an iteration changes by {timely} under TIMELY, and by {pfc} under PFC alone.

Every pace is [measured with packets](../docs/guide/cluster.md). The samples are short, which leaves a run uncertain
by up to {error:.0%}; the intervals include that. NEC has not published its oversubscription.
"""
