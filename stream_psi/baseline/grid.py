"""A fine histogram, frozen with the baseline, from whose counts density PSI is worked out.

A kernel density estimate needs the values themselves, but the monitor keeps only whole numbers that can be
added across panes. A grid keeps enough of those to stand in for the values. It has two parts.

**Cells.** A value x is first scaled to z = (x - centre) / scale, where the centre is the baseline's median and
the scale its interquartile range. About a thousand cells cover z. They are narrow near the centre and grow
wider away from it. A value's position in its cell is the whole number

    position = round(4096 * (z - the cell's lower bound) / the cell's width)

and each cell keeps three sums: of 1, of the positions, and of their squares. Those give the number, mean and
variance of the cell's values.

**The folded histogram.** A window that has moved very far away falls into a few wide cells, whose means and
variances do not show its shape. So values in wide cells are also counted in 512 narrow slots that wrap around:

    slot = round(z / slot_width) mod 512

The cells then say where the window is, and the slots say what shape it has there.

Here a baseline of 0 to 100 has a window with two values near 20, which share a cell, and one at 90:

>>> grid = Grid.fit(np.arange(101.0), "scott")
>>> grid.centre, grid.scale
(50.0, 50.0)
>>> [counts] = grid.count(np.array([20.1, 20.3, 90.0]), np.zeros(3, np.intp), 1, None)
>>> mass, mean, variance = grid.clusters(counts)
>>> mass.tolist()
[2.0, 1.0]
>>> (grid.centre + grid.scale * mean).round(2).tolist()
[20.2, 90.0]
>>> (grid.scale * np.sqrt(variance)).round(2).tolist()
[0.1, 0.0]
"""

from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from msgspec import Struct, field

from stream_psi.events.columns import Floats, Indices, Mask

Bandwidth: TypeAlias = Literal["scott", "silverman"]

# Stored counts depend on each constant in this block, so each must be listed in `Grid.constants`.
# The highest position in a cell. Its square leaves room in 64 bits for 5e11 events.
_LEVELS = 4096
# The cell bounds on each side of the centre, as (start, stop, number) in asinh(z). The inner ones are evenly
# spaced and the others geometrically. The far ones are for the outliers that set a bandwidth.
_INNER_BOUNDS, _OUTER_BOUNDS, _FAR_BOUNDS = (0, 2, 160), (2, 12, 300), (12, 60, 20)
# A change of unit squeezes all values towards x = 0, so more bounds lie on each side of that point. They are
# (start, stop, number), spaced geometrically, in units of the scale or of the centre, whichever is larger.
_ZERO_BOUNDS = (1e-4, 0.5, 64)
# The number of slots in the folded histogram. It counts the values of cells wider than `_WIDE_CELL_SLOTS`.
_SLOTS, _WIDE_CELL_SLOTS = 512, 16
_SUMS_PER_CELL = 3

# This only chooses a new grid's `slot_width`, which is stored with the grid.
_SLOTS_PER_DEVIATION = 32

_AROUND_CENTRE = np.sinh(
    np.concatenate(
        [
            np.linspace(*_INNER_BOUNDS, endpoint=False)[1:],
            np.geomspace(*_OUTER_BOUNDS, endpoint=False),
            np.geomspace(*_FAR_BOUNDS),
        ]
    )
)
_AROUND_ZERO = np.geomspace(*_ZERO_BOUNDS)
# Scaled values are clipped to this, which lies inside the last cell.
_MAX_SCALED = _AROUND_CENTRE[-1] / 2


class Clusters(NamedTuple):
    """A sample as groups of nearby values, in rising order.

    `mass[cluster]` is each group's number of values, and `mean[cluster]` and `variance[cluster]` are those of
    its scaled values.
    """

    mass: Floats
    mean: Floats
    variance: Floats


class Grid(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """One feature's grid. `slot_width` is in units of `scale`, and baseline files call it `notch`.

    A sample's `counts[size]` hold every cell's number of values, then every cell's sum of positions, then
    every cell's sum of squared positions, and then the slots of the folded histogram.
    """

    centre: float
    scale: float
    slot_width: float = field(name="notch")
    bandwidth: Bandwidth

    @classmethod
    def fit(cls, ordered: Floats, bandwidth: Bandwidth) -> Self:
        """Fits a grid to the baseline's finite, ordinary values in rising order. They must not all be equal."""
        low, centre, high = (float(ordered[len(ordered) * quarter // 4]) for quarter in (1, 2, 3))
        # If the quartiles are equal, the scale is the mean distance from the centre. Values are halved
        # first, so that no difference overflows.
        scale = high / 2 - low / 2 or float((np.abs(ordered / 2 - centre / 2) / len(ordered)).sum())
        scale = min(max(2 * scale, 1e-320), 1e308)
        deviation = float(_scaled(ordered, centre, scale).std())
        return cls(centre, scale, max(deviation, 0.1) / _SLOTS_PER_DEVIATION, bandwidth)

    @property
    def size(self) -> int:
        """The length of one sample's counts."""
        return _SUMS_PER_CELL * len(self._widths) + _SLOTS

    @property
    def frame(self) -> tuple[float, ...]:
        """The fitted numbers that decide what this grid's counts mean, together with `constants`."""
        return self.centre, self.scale, self.slot_width

    @property
    def constants(self) -> dict[str, int | tuple[float, ...]]:
        """The fixed numbers that decide what any grid's counts mean. They are the same on every platform."""
        return {
            "levels": _LEVELS,
            "inner_bounds": _INNER_BOUNDS,
            "outer_bounds": _OUTER_BOUNDS,
            "far_bounds": _FAR_BOUNDS,
            "zero_bounds": _ZERO_BOUNDS,
            "slots": _SLOTS,
            "wide_cell_slots": _WIDE_CELL_SLOTS,
            "sums_per_cell": _SUMS_PER_CELL,
        }

    @cached_property
    def _bounds(self) -> Floats:
        """`bounds[cell]` is each cell's lower bound in z. One more closes the last cell."""
        zero = -self.centre / self.scale
        near_zero = _AROUND_ZERO * max(abs(zero), 1)
        sides = (-_AROUND_CENTRE, [0], _AROUND_CENTRE, zero - near_zero, zero + near_zero)
        return np.sort(np.concatenate(sides))

    @cached_property
    def _widths(self) -> Floats:
        return np.diff(self._bounds)

    def count(self, values: Floats, group: Indices, groups: int, weights: Floats | None) -> Floats:
        """Returns `counts[group, size]` of the finite `values[event]`, each of which is in `group[event]`.

        Without weights the counts are whole numbers. Those of two batches add up to those of both together.
        """
        bounds, cells = self._bounds, len(self._widths)
        scaled = _scaled(values, self.centre, self.scale)
        cell = bounds[1:-1].searchsorted(scaled, side="right")
        width = self._widths[cell]
        position = np.rint((scaled - bounds[cell]) / width * _LEVELS)
        weighted = position if weights is None else position * weights

        counts, keys = np.zeros((groups, self.size)), group * cells + cell
        for index, term in enumerate((weights, weighted, weighted * position)):
            sums = np.bincount(keys, term, groups * cells)
            counts[:, index * cells : (index + 1) * cells] = sums.reshape(groups, cells)
        if (wide := self._is_wide(width)).any():
            slots = group[wide] * _SLOTS + (np.rint(scaled[wide] / self.slot_width) % _SLOTS).astype(np.intp)
            folded = np.bincount(slots, None if weights is None else weights[wide], groups * _SLOTS)
            counts[:, -_SLOTS:] = folded.reshape(groups, _SLOTS)
        return counts

    def mass(self, counts: Floats) -> float:
        """Returns the number of values in `counts[size]`, or the sum of their weights."""
        return float(counts[: len(self._widths)].sum())

    def clusters(self, counts: Floats) -> Clusters:
        """Returns a cluster for each occupied cell of `counts[size]`."""
        sums = counts[:-_SLOTS].reshape(_SUMS_PER_CELL, -1)
        occupied = np.flatnonzero(sums[0] > 0)
        mass, positions, squares = sums.take(occupied, axis=1)
        mean_position, level_width = positions / mass, self._widths[occupied] / _LEVELS
        variance = squares / mass - mean_position**2
        # Rounding leaves equal values a tiny variance, which must not be mistaken for a real one.
        variance[variance < 1e-6] = 0
        return Clusters(mass, self._bounds[occupied] + mean_position * level_width, variance * level_width**2)

    def unfolded(self, clusters: Clusters, counts: Floats) -> Clusters:
        """Returns the `clusters` of `counts[size]`, with the folded histogram's slots in place of wide cells.

        A slot stands for many places, one in each period of 512 slots. It is taken to mean the place nearest
        to the fullest wide cell. That is right only if nearly all the folded values lie within half a period
        of that cell, so otherwise the clusters are returned as they are.
        """
        folded = counts[-_SLOTS:]
        if not (folded_mass := folded.sum()):
            return clusters
        mass, mean, variance = clusters
        wide = self._is_wide(self._widths[counts[: len(self._widths)] > 0])
        fullest, half_period = np.argmax(mass * wide), self.slot_width * _SLOTS / 2
        near = wide & (np.abs(mean - mean[fullest]) < half_period)
        near_mass = mass[near].sum()
        if not (near_mass >= 0.9 * folded_mass and 0 < variance[fullest] < (half_period / 2) ** 2):
            return clusters
        first_slot, occupied = np.rint(mean[fullest] / self.slot_width) - _SLOTS / 2, np.flatnonzero(folded)
        slots = (
            folded[occupied] * (near_mass / folded_mass),
            (first_slot + (occupied - first_slot) % _SLOTS) * self.slot_width,
            # This is the variance of values that are spread evenly over a slot.
            np.full(len(occupied), self.slot_width**2 / 12),
        )
        joined = np.hstack([np.array(clusters)[:, ~near], slots])
        return Clusters(*joined[:, np.argsort(joined[1])])

    def _is_wide(self, widths: Floats) -> Mask:
        return widths > _WIDE_CELL_SLOTS * self.slot_width


def _scaled(values: Floats, centre: float, scale: float) -> Floats:
    """Returns z for each value, clipped so that it falls in a cell."""
    with np.errstate(over="ignore"):
        return ((values - centre) / scale).clip(-_MAX_SCALED, _MAX_SCALED)
