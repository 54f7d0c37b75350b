"""A pair of features, and the small table that counts how their values go together.

Each feature's bins are joined into a few groups, so a value is binned once however many pairs it is in.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from stream_psi.events.columns import Floats, Indices, Ints

# Ordinary values fall in up to four groups, which rise if the feature is numeric. The fifth group is for missing
# values and special codes. Every pair's table has a row and a column for all five, used or not.
ORDINARY_GROUPS = 4
GROUPS = ORDINARY_GROUPS + 1
# The group of a bin that the baseline has too few rows in, such as `invalid`. Its events are in no table.
LEFT_OUT = GROUPS
CROSS_KEYS = (GROUPS + 1) ** 2
# In the baseline alone, each group of numbers is cut again by rank into this many slices.
SLICES = 4
# So that no cell is impossible, each is taken to hold this many more rows than it does.
_PRIOR_ROWS = 0.02


class Pair(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Two features, with the baseline's `counts[group of feature][group of other]`.

    `size` is the number of rows in `counts`, or with weights their effective number. `slices` is the same
    table with each group cut into `SLICES`. It gives only the shape within each cell of `counts`.
    """

    feature: str
    other: str
    size: float
    counts: tuple[tuple[float, ...], ...]
    slices: tuple[tuple[int | float, ...], ...]

    def __post_init__(self) -> None:
        for table, side in ((self.counts, GROUPS), (self.slices, GROUPS * SLICES)):
            if len(table) != side or any(len(row) != side or min(row) < 0 for row in table):
                raise ValueError(f"the pair of {self.feature} and {self.other} needs a count for each cell")

    @property
    def names(self) -> tuple[str, str]:
        return self.feature, self.other

    @cached_property
    def sliced_shares(self) -> Floats:
        """`shares[slice of feature, slice of other]`, whose sum over any cell is that cell's share of `counts`."""
        return spread(np.array(self.counts, float), np.array(self.size), np.array(self.slices, float))


def spread(counts: Ints | Floats, size: Floats, slices: Floats) -> Floats:
    """Returns `shares[..., slice, slice]`: each cell of `counts[..., group, group]` spread as it is in `slices`."""
    total = counts.sum(axis=(-2, -1), keepdims=True)
    cells = counts / np.where(total > 0, total, 1) + _PRIOR_ROWS / np.maximum(size, 1)[..., None, None]
    cells /= cells.sum(axis=(-2, -1), keepdims=True)
    within = slices.reshape(*slices.shape[:-2], GROUPS, SLICES, GROUPS, SLICES) + 1e-30
    shares = within / within.sum(axis=(-3, -1), keepdims=True) * cells[..., :, None, :, None]
    return np.asarray(shares.reshape(*shares.shape[:-4], GROUPS * SLICES, GROUPS * SLICES))


def cross_keys(groups: Indices, other_groups: Indices) -> Indices:
    """Returns `key[event]`, a number below `CROSS_KEYS` for the event's two groups."""
    return groups * np.uint8(GROUPS + 1) + other_groups


def tables_of(key_counts: Ints) -> Ints:
    """Returns `tables[part, group, other group]` from the counts of each part's keys, less the events left out."""
    return key_counts.reshape(-1, GROUPS + 1, GROUPS + 1)[:, :GROUPS, :GROUPS]
