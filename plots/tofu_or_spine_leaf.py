"""Does the congestion policy matter to a real training step, on Tofu and on a spine-leaf?"""

from pathlib import Path

from matplotlib.figure import Figure

import fabric
from validation.markdown import table

NUMBER = 9
SCENARIO = Path(__file__).with_suffix(".toml")
POLICIES = {"dcqcn": "DCQCN", "timely": "TIMELY", "pfc": "PFC alone"}
QUICK = {"jobs.0.ranks": 12, "jobs.0.model": {"layers": 2, "hidden": 96, "sequence": 64, "vocabulary": 96}}


def study(figure: Figure, quick: bool = False) -> str:
    runs = fabric.compare(SCENARIO, policies=list(POLICIES), settings=QUICK if quick else {})
    figure.set_size_inches(10, 3.6)
    fabric.plot_tail(runs, ax=figure.subplots(1, 2, sharex=True, sharey=True))
    rows = [
        [
            run["variant"],
            POLICIES[run["policy"]],
            f"{run['makespan_s']:.1f} s",
            f"{run['jobs'][0]['exposed_comm_s']:.1f} s",
            *(f"{run['messages']['latency_s'][name] * 1e3:.1f} ms" for name in ("p99", "p999")),
            f"{run['network']['pauses']:,}",
        ]
        for run in runs.summary["runs"]
    ]
    error = max(run.get("hybrid", {}).get("error", 0) for run in runs.summary["runs"])
    steps_s = runs.table["makespan_s"].to_numpy()
    return f"""
Fugaku-LLM, with 13 billion parameters, takes one training step on 1,536 nodes. [Both fabrics]({SCENARIO.name}) have
links of 54.4 Gb/s, PFC and ring collectives. The spine-leaf is oversubscribed 2:1, and ranks are placed in order.

{table(["Fabric", "Policy", "Step", "Waiting for the network", "p99 latency", "p99.9", "Pauses"], rows)}

The slowest step is {steps_s.max() / steps_s.min() - 1:.1%} longer than the quickest, and each is known to within
{error:.1%}. Every row is one run of the hybrid engine, with one seed.
"""
