"""A comparison and its plot: three policies on an all-to-all, at two oversubscriptions. Writes out/policies.png."""

from pathlib import Path

import fabric

scenario = fabric.Scenario(
    name="all-to-all",
    topology=fabric.SpineLeaf(leaves=4, hosts_per_leaf=8, spines=8),
    jobs=[fabric.Job(ranks=32, collective="alltoall", size="8MB", iterations=2)],
    variants={"1:1": {}, "4:1": {"topology.spines": 2}},
)
comparison = fabric.compare(scenario, policies=["dcqcn", "timely", "pfc"])
print(comparison.table.select("variant", "policy", "turnaround_s", "latency_p999_s", "pauses"))

Path("out").mkdir(exist_ok=True)
fabric.plot_tail(comparison).savefig("out/policies.png")
print("The plot is out/policies.png")
