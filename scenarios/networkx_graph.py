"""A networkx graph as the fabric: which links of a ring of switches limit an all-to-all?"""

import networkx as nx

import fabric

graph = nx.Graph(link_rate="100Gbps")
nx.add_cycle(graph, [f"switch{number}" for number in range(6)], rate="200Gbps")
graph.add_edges_from((f"host{number}", f"switch{number // 4}") for number in range(24))  # one link makes a host

result = fabric.run({"topology": graph, "jobs": [{"ranks": 24, "collective": "alltoall", "size": "8MB"}]})

print(f"The all-to-all takes {result.summary['makespan_s'] * 1e3:.2f} ms. The busiest ports:")
print(result.ports.sort("utilization", descending=True).select("node", "peer", "utilization", "paused_s").head(5))
