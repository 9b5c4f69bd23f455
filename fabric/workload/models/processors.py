"""A few physical figures for each processor. docs/internals/model.md says which are published, and which fitted."""

from typing import Any, NamedTuple

from fabric.scenario.section import rate_bps, size_bytes

_GIB = 2**30


class Processor(NamedTuple):
    name: str
    peak_teraflops: float  # on dense matrices of 16-bit values; FP8 doubles it, and 32 bits halve it
    fp64_teraflops: float
    memory_bytes: float
    memory_bytes_per_s: float
    # The shares of its peak that it reaches.
    matrix_efficiency: float  # on large ones
    attention_efficiency: float  # of a fused kernel
    fp8_efficiency: float | None = None


PROCESSORS = {
    "v100": Processor("V100", 125, 7.8, 32 * _GIB, 0.9e12, 0.83, 0.4),
    "a100": Processor("A100", 312, 19.5, 80 * _GIB, 2.039e12, 0.83, 0.55),
    "h100": Processor("H100", 989, 67, 80 * _GIB, 3.35e12, 0.74, 0.6, 0.66),
    "b200": Processor("B200", 2250, 37, 180 * _GIB, 8e12, 0.74, 0.5, 0.66),
    "a64fx": Processor("A64FX", 12.3, 3.07, 32 * _GIB, 1.024e12, 0.55, 0.3),
}


def processor_of(name: str | None, server: dict[str, Any]) -> Processor | None:
    """With the figures that the server's keys change. It is never guessed from the links, or a study of link rates
    would change the compute too.
    """
    if name is None:
        return None
    usual = PROCESSORS[name]
    peak_teraflops = server.get("peak_teraflops", usual.peak_teraflops)
    return usual._replace(
        peak_teraflops=peak_teraflops,
        fp64_teraflops=usual.fp64_teraflops * peak_teraflops / usual.peak_teraflops,
        memory_bytes=size_bytes(server["memory"]) if "memory" in server else usual.memory_bytes,
        memory_bytes_per_s=rate_bps(server["memory_rate"]) / 8 if "memory_rate" in server else usual.memory_bytes_per_s,
    )
