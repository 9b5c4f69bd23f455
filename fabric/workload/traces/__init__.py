"""Reads a recorded or hand-written workload, whatever its format."""

from fabric.workload.traces.describe import describe_trace
from fabric.workload.traces.formats import is_trace, read_trace

__all__ = ["describe_trace", "is_trace", "read_trace"]
