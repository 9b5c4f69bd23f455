"""Real switch chips' buffers, and operators' ECN settings. docs/internals/model.md gives the sources."""

from typing import NamedTuple

import numpy as np


class Chip(NamedTuple):
    name: str
    capacity_bps: float
    port_bps: float  # the fastest that it offers
    buffer_bytes: float


CHIPS = (
    Chip("Trident+", 0.64e12, 10e9, 9e6),
    Chip("Trident II", 1.28e12, 40e9, 12e6),
    Chip("Trident 3", 3.2e12, 100e9, 32e6),
    Chip("Spectrum-2", 6.4e12, 200e9, 42e6),
    Chip("Spectrum-3", 12.8e12, 400e9, 64e6),
    Chip("Tomahawk 4", 25.6e12, 400e9, 114e6),
    Chip("Spectrum-4", 51.2e12, 800e9, 160e6),
    Chip("Spectrum-6", 102.4e12, 1600e9, 226e6),
)
LOSSLESS_SHARE = 0.5  # of a chip's buffer; the rest is for headroom, and for traffic that may be dropped
PFC_ALPHA = 1 / 8
QUEUE_ALPHA = 1.0


class Ramp(NamedTuple):
    """ECN's, by port."""

    kmin_bytes: np.ndarray
    kmax_bytes: np.ndarray
    pmax: np.ndarray


KMAX_PER_KMIN, PMAX = 4, 0.2
_KMAX_S = 128e-6  # of the port's rate: 400 kB at 25 Gb/s
_FASTEST_SCALED_BPS = 100e9
_SONIC_KMIN_BYTES, _SONIC_KMAX_BYTES, _SONIC_PMAX = 2**20, 2**21, 0.05


def chip_numbers(capacity_bps: np.ndarray, port_bps: np.ndarray) -> np.ndarray:
    """For each switch, the smallest chip that has its capacity and its fastest port; or else the largest."""
    by_capacity = np.searchsorted([chip.capacity_bps for chip in CHIPS], capacity_bps.round())
    by_port = np.searchsorted([chip.port_bps for chip in CHIPS], port_bps.round())
    return np.minimum(np.maximum(by_capacity, by_port), len(CHIPS) - 1)


def buffer_bytes(capacity_bps: np.ndarray, port_bps: np.ndarray) -> np.ndarray:
    """A switch that is larger than any chip has the largest one's buffer for each bit a second."""
    sizes_bytes = np.array([chip.buffer_bytes for chip in CHIPS])[chip_numbers(capacity_bps, port_bps)]
    return sizes_bytes * np.maximum(capacity_bps / CHIPS[-1].capacity_bps, 1)


def usual_ramp(rate_bps: np.ndarray) -> Ramp:
    """Alibaba's, which follows the rate, up to 100 Gb/s; and SONiC's beyond."""
    is_scaled, scaled_bytes = rate_bps <= _FASTEST_SCALED_BPS, np.rint(_KMAX_S * rate_bps / 8)
    return Ramp(
        np.where(is_scaled, scaled_bytes // KMAX_PER_KMIN, _SONIC_KMIN_BYTES),
        np.where(is_scaled, scaled_bytes, _SONIC_KMAX_BYTES),
        np.where(is_scaled, PMAX, _SONIC_PMAX),
    )
