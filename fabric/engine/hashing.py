"""Random choices as hashes of stable names, so that they depend on no slot, thread or clock."""

import numpy as np

from fabric.native.kernel import inline, shift_right

# SplitMix64's constants, as signed numbers.
_INCREMENT = 0x9E3779B97F4A7C15 - 2**64
_FIRST_FACTOR = 0xBF58476D1CE4E5B9 - 2**64
_SECOND_FACTOR = 0x94D049BB133111EB - 2**64


@inline
def mix(value: int) -> int:
    value += _INCREMENT
    value = (value ^ shift_right(value, 30)) * _FIRST_FACTOR
    value = (value ^ shift_right(value, 27)) * _SECOND_FACTOR
    return value ^ shift_right(value, 31)


@inline
def uniform(value: int) -> float:
    """In [0, 1)."""
    return shift_right(mix(value), 11) * 2.0**-53


@inline
def pick(value: int, choices: int) -> int:
    return (shift_right(mix(value), 32) * choices) >> 32


def mix_all(values: np.ndarray) -> np.ndarray:
    """`mix` for an array of int64."""
    mixed = values + _INCREMENT
    for bits, factor in ((30, _FIRST_FACTOR), (27, _SECOND_FACTOR), (31, 1)):
        mixed = (mixed ^ (mixed.view(np.uint64) >> np.uint64(bits)).view(np.int64)) * factor
    return mixed
