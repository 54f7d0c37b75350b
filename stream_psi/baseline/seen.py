"""A Bloom filter that tells the categories that a baseline had from those that it never had.

Stored filters depend on every step of `_positions`, so it must never change.
"""

import zlib
from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from stream_psi.events.columns import Ints, Mask

# This many values take 1 MB.
MAX_VALUES = 500_000
# With two bytes and eight bits set for each value, about 6 in 10,000 new values pass for known ones.
_BYTES_PER_VALUE = 2
_MIN_BYTES = 64
# One odd multiplier for each bit that a value sets: powers of 2^64 over the golden ratio.
_MULTIPLIERS = np.array([pow(0x9E3779B97F4A7C15, power, 2**64) for power in range(1, 9)], np.uint64)


class SeenFilter(Struct, frozen=True, forbid_unknown_fields=True):
    """A set of names that holds none of their text. The same names always give the same `bits`.

    >>> SeenFilter.of(["oslo", "lima"]).holds(["lima", "riga"]).tolist()
    [True, False]
    """

    bits: bytes

    def __post_init__(self) -> None:
        if not self.bits:
            raise ValueError("a filter needs bits")

    @classmethod
    def of(cls, names: Sequence[str]) -> Self:
        bits = np.zeros(8 * max(_BYTES_PER_VALUE * len(names), _MIN_BYTES), np.bool_)
        bits[_positions(names, len(bits))] = True
        return cls(np.packbits(bits, bitorder="little").tobytes())

    def holds(self, names: Sequence[str]) -> Mask:
        """Returns `held[name]`, which is true for every name that the filter was made of, and for few others."""
        positions = _positions(names, 8 * len(self.bits))
        found = np.frombuffer(self.bits, np.uint8).take(positions >> 3) >> (positions & 7).astype(np.uint8)
        return np.asarray(np.bitwise_and.reduce(found) & 1, np.bool_)


def _positions(names: Sequence[str], size: int) -> Ints:
    """Returns `position[multiplier, name]`, each below `size`, by multiply-shift hashing of the names' CRC-32."""
    checksums = np.fromiter(map(zlib.crc32, map(str.encode, names)), np.uint64, len(names))
    return np.asarray((_MULTIPLIERS[:, None] * checksums >> 32) * size >> 32).view(np.int64)
