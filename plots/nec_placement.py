"""How much does topology-aware placement gain on NEC's shared cluster, and can a policy make up for its lack?"""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import fabric
from plots._statistics import difference, error_bar, estimate, is_clear, setup_number

NUMBER = 2
SEEDS, SERVERS, JOBS = 5, 116, 8
AWARE, ANY = "Topology-aware", "Any free servers"
PLACEMENTS = {AWARE: "compact", ANY: str(Path(__file__).with_name("_any_servers.py"))}
COLOURS = {AWARE: "#332288", ANY: "#CC6677"}
NAMES = {"dcqcn": "DCQCN", "timely": "TIMELY", "pfc": "PFC alone"}
POLICIES = {2: ["dcqcn", "timely", "pfc"], 1: ["dcqcn"]}  # by oversubscription
SETUPS = [(ratio, policy) for ratio, policies in POLICIES.items() for policy in policies]

ByRatio = dict[int, fabric.Comparison]


def busy_morning(ratio: int, quick: bool) -> dict[str, Any]:
    """The jobs ask for 83% of the machine while they arrive."""
    arrivals = {"jobs": JOBS, "over": "2h", "ranks": [128, 256], "duration": "1h", "spread": 0.5}
    return {
        "topology": {"preset": "nec", "nodes": 4 if quick else SERVERS, "oversubscription": ratio},
        "scheduler": {
            "queue": "backfill",
            "checkpoint": {"every": "30min", "size": "2MB" if quick else "20GB"},
            "arrivals": arrivals | ({"jobs": 1, "ranks": [16]} if quick else {}),
            "traffic": [{"compute": "200ms", "size": "2MB" if quick else "2GB", "algorithm": "hierarchical"}],
            "sample_hops": 3e6,  # so that its 40 runs take half an hour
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


def draw_bars(ax: Axes, by_ratio: ByRatio) -> None:
    for place, (placement, colour) in enumerate(COLOURS.items()):
        for group, (ratio, policy) in enumerate(SETUPS):
            entry = estimate(by_ratio[ratio], "iteration_s", variant=placement, policy=policy)
            errors_ms = [[1e3 * side] for (side,) in error_bar(entry)]
            label = None if group else placement
            bar = ax.bar(
                group + 0.4 * (place - 0.5), 1e3 * entry["mean"], 0.38, yerr=errors_ms, color=colour, label=label
            )
            ax.bar_label(bar, fmt="%.0f", padding=2, size="small")
    ax.axhline(200, color="0.75", linestyle="--", linewidth=1, label="Compute alone")
    ax.set_xticks(range(len(SETUPS)), [f"{NAMES[policy]}\n{ratio}:1" for ratio, policy in SETUPS])
    ax.set(ylabel="Mean iteration (ms)", ylim=(0, 520), title="Means, with 95% intervals")
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    ax.spines[["top", "right"]].set_visible(False)


def draw_allocations(axes: dict[Any, Axes], runs: fabric.Comparison) -> None:
    for placement in PLACEMENTS:
        first = runs.summary["setups"][setup_number(runs, variant=placement, policy="dcqcn")]["runs"][0]
        fabric.plot_gantt(runs.runs[first], ax=axes[placement])
        axes[placement].set(title=f"{placement}: DCQCN at 2:1, first seed", ylabel="GPU")
        boxes = axes[placement].collections[0]
        boxes.set_clim(1, 1.2)
        assert boxes.colorbar
        boxes.colorbar.set_label("Slowdown by other jobs")
    end = max(axes[placement].get_xlim()[1] for placement in PLACEMENTS)
    axes[ANY].sharex(axes[AWARE])
    axes[ANY].set_xlim(0, end)


def row(runs: fabric.Comparison, ratio: int, policy: str) -> str:
    cells = [f"{iteration_ms(runs, placement, policy):.0f} ms" for placement in PLACEMENTS]
    cells += [change(runs, measure, variant=ANY, policy=policy) for measure in ("iteration_s", "turnaround_s")]
    return f"| {ratio}:1 | {NAMES[policy]} | {' | '.join(cells)} |"


def study(figure: Figure, quick: bool = False) -> str:
    by_ratio = {
        ratio: fabric.compare(busy_morning(ratio, quick), policies=policies, seeds=1 if quick else SEEDS)
        for ratio, policies in POLICIES.items()
    }
    figure.set_size_inches(11, 5.5)
    axes = figure.subplot_mosaic([["bars", AWARE], ["bars", ANY]], width_ratios=(2, 3))
    draw_bars(axes["bars"], by_ratio)
    draw_allocations(axes, by_ratio[2])

    headings = ["Fabric", "Policy", f"Iteration, {AWARE.lower()}", f"On {ANY.lower()}", "Change", "In turnaround"]
    rows = [row(by_ratio[ratio], ratio, policy) for ratio, policy in SETUPS]
    table = "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *rows])
    timely, pfc = (
        change(by_ratio[2], "iteration_s", "policy.name", variant=ANY, policy=each) for each in POLICIES[2][1:]
    )
    runs = [run for comparison in by_ratio.values() for run in comparison.runs]
    return f"""
On all {SERVERS} of NEC's servers, {JOBS} jobs of 128 or 256 GPUs arrive in two hours and queue, with backfill. Each
computes for 200 ms and then allreduces 2 GB, and every 30 minutes each rank writes 20 GB to storage on the same
fabric. Both placements give whole servers. The table has paired means over {SEEDS} seeds, which draw the jobs and the
hashes, with 95% intervals.

{table}

Against DCQCN, on any free servers at 2:1, an iteration changes by {timely} under TIMELY, and by {pfc} under PFC alone.
Writing checkpoints takes at most {max(sum(run.jobs["checkpoint_s"]) / sum(run.jobs["run_s"]) for run in runs):.1%} of
the running time in any run.

Every pace is [measured with packets](../docs/cluster.md#method). The samples are short, which leaves a run uncertain
by up to {max(sum(run.jobs["run_error_s"]) / sum(run.jobs["run_s"]) for run in runs):.0%}; the intervals include that.
NEC has not published its oversubscription, or whether storage shares the fabric. Turnarounds compare only within a
fabric, as each is its own reference here.
"""
