"""From the ranks that were recorded to the ranks that a job has. docs/guide/workloads.md gives the rules."""

from fabric.workload.scaling.missing import filled_in
from fabric.workload.scaling.replicas import find_replicas
from fabric.workload.scaling.resize import resized

__all__ = ["filled_in", "find_replicas", "resized"]
