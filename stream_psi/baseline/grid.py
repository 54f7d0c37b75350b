"""The frozen fine grid from whose counts density PSI is worked out."""

from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from msgspec import Struct

from stream_psi.events.columns import Floats, Indices

Bandwidth: TypeAlias = Literal["scott", "silverman"]

# A value's place across its cell is a whole number up to this. Its square leaves room for 5e11 events.
_LEVELS = 4096
# Cell bounds on one side of the centre: fine ones, then coarse ones for the outliers that set a bandwidth.
_AROUND_CENTRE = np.sinh(
    np.concatenate(
        [np.linspace(0, 2, 160, False)[1:], np.geomspace(2, 12, 300, False), np.geomspace(12, 60, 20)]
    )
)
# A change of unit squeezes all values towards zero, wherever the centre is.
_AROUND_ZERO = np.geomspace(1e-4, 0.5, 64)
# The ring has this many notches, and a cell is wide if it spans this many of them.
_NOTCHES = 512
_NOTCHES_PER_DEVIATION = 32
_WIDE = 16


class Clusters(NamedTuple):
    """The `mass`, `mean` and `variance` of the values in each occupied cell, in rising order."""

    mass: Floats
    mean: Floats
    variance: Floats


class Grid(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Cells over (x - centre) / scale, most of them even in its asinh.

    Each keeps three sums: of 1, of each value's place across the cell, and of that place's square. So the
    values' mean and spread are known even when a whole window has moved far away and fits in one cell.
    For its shape there, values in wide cells are also counted modulo a short length, on a ring of notches.
    `notch` is in units of `scale`.
    """

    centre: float
    scale: float
    notch: float
    bandwidth: Bandwidth

    @classmethod
    def fit(cls, ordered: Floats, bandwidth: Bandwidth) -> Self:
        """From the baseline's finite, ordinary values in rising order, which must not all be the same."""
        low, centre, high = (float(ordered[len(ordered) * quarter // 4]) for quarter in (1, 2, 3))
        # Halved, so that no difference overflows.
        scale = high / 2 - low / 2 or float((np.abs(ordered / 2 - centre / 2) / len(ordered)).sum())
        scale = min(max(2 * scale, 1e-320), 1e308)
        deviation = float(_scaled(ordered, centre, scale).std())
        return cls(centre, scale, max(deviation, 0.1) / _NOTCHES_PER_DEVIATION, bandwidth)

    @property
    def size(self) -> int:
        return 3 * (len(self._bounds) - 1) + _NOTCHES

    @property
    def frame(self) -> tuple[float, ...]:
        """All that decides what a cell means."""
        return self.centre, self.scale, self.notch

    @cached_property
    def _bounds(self) -> Floats:
        zero = -self.centre / self.scale
        near_zero = _AROUND_ZERO * max(abs(zero), 1)
        sides = (-_AROUND_CENTRE, [0], _AROUND_CENTRE, zero - near_zero, zero + near_zero)
        return np.sort(np.concatenate(sides))

    def count(self, values: Floats, group: Indices, groups: int, weights: Floats | None) -> Floats:
        """`counts[group, cell]` of finite values. Without weights they are whole numbers, and they add up."""
        bounds, cells = self._bounds, len(self._bounds) - 1
        scaled = _scaled(values, self.centre, self.scale)
        cell = np.searchsorted(bounds[1:-1], scaled, side="right")
        width = np.diff(bounds)[cell]
        place = np.rint((scaled - bounds[cell]) / width * _LEVELS)
        weighted = place if weights is None else place * weights
        keys = group * cells + cell
        sums = [np.bincount(keys, term, groups * cells) for term in (weights, weighted, weighted * place)]

        wide = width > _WIDE * self.notch
        notches = group[wide] * _NOTCHES + (np.rint(scaled[wide] / self.notch) % _NOTCHES).astype(np.intp)
        sums.append(np.bincount(notches, None if weights is None else weights[wide], groups * _NOTCHES))
        return np.hstack([total.reshape(groups, -1) for total in sums], dtype=np.float64)

    def clusters(self, counts: Floats) -> Clusters:
        """What the cells of `counts[cell]` say about the values, in units of `scale` from `centre`."""
        sums = counts[:-_NOTCHES].reshape(3, -1)
        used = sums[0] > 0
        mass, places, squares = sums[:, used]
        place, level = places / mass, np.diff(self._bounds)[used] / _LEVELS
        spread = squares / mass - place**2
        # What rounding leaves of a constant's spread must not pass for a bandwidth.
        spread[spread < 1e-6] = 0
        return Clusters(mass, self._bounds[:-1][used] + place * level, spread * level**2)

    def shape(self, counts: Floats) -> Clusters:
        """`clusters`, with the ring unrolled in place of the wide cells if their values lie within one turn."""
        clusters, ring = self.clusters(counts), counts[-_NOTCHES:]
        mass, mean, variance = clusters
        wide = np.diff(self._bounds)[counts[: len(self._bounds) - 1] > 0] > _WIDE * self.notch
        fullest, half_turn = np.argmax(mass * wide), self.notch * _NOTCHES / 2
        near = wide & (np.abs(mean - mean[fullest]) < half_turn)
        if not (
            wide.any()
            and mass[near].sum() >= 0.9 * ring.sum()
            and 0 < variance[fullest] < (half_turn / 2) ** 2
        ):
            return clusters
        first, used = np.rint(mean[fullest] / self.notch) - _NOTCHES / 2, np.flatnonzero(ring)
        unrolled = (
            ring[used] * (mass[near].sum() / ring.sum()),
            (first + (used - first) % _NOTCHES) * self.notch,
            np.full(len(used), self.notch**2 / 12),
        )
        joined = np.hstack([np.array(clusters)[:, ~near], unrolled])
        return Clusters(*joined[:, np.argsort(joined[1])])


def _scaled(values: Floats, centre: float, scale: float) -> Floats:
    with np.errstate(over="ignore"):
        return np.clip((values - centre) / scale, -_AROUND_CENTRE[-1] / 2, _AROUND_CENTRE[-1] / 2)
