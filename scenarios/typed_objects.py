"""A scenario from typed objects: how much does a checkpoint slow the training job beside it?"""

import fabric

topology = fabric.SpineLeaf(leaves=2, hosts_per_leaf=8, spines=1)
training = fabric.Job(name="training", hosts=[0, 1, 8, 9], iterations=5, compute="1ms", size="16MB")
checkpoint = [fabric.Flow(src=host, dst=15, size="20MB", tag="checkpoint") for host in range(2, 6)]

for label, flows in {"alone": [], "beside a checkpoint": checkpoint}.items():
    result = fabric.run(fabric.Scenario(topology=topology, jobs=[training], flows=flows))
    print(f"Iteration times {label}, in ms:", (result.iterations["time_s"] * 1e3).round(2).to_list())
