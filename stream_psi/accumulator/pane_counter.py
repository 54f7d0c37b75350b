"""Events counted into time panes, in memory, until they are stored."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from stream_psi.baseline.count import count
from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.events.columns import Columns, Indices, Ints, take

_EXPIRED = np.iinfo(np.int64).min
_CELLS_AT_ONCE = 1 << 21


class SparsePanes(Mapping[int, Ints]):
    """`counts[segment, cell]` by a pane's start. Only filled cells are held, as a backfill touches many panes."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self.pieces: defaultdict[int, list[tuple[Indices, Ints]]] = defaultdict(list)

    def __getitem__(self, start: int) -> Ints:
        if start not in self.pieces:
            raise KeyError(start)
        counts = np.zeros(math.prod(self._shape), np.int64)
        for cells, added in self.pieces[start]:
            counts[cells] += added
        return counts.reshape(self._shape)

    def __iter__(self) -> Iterator[int]:
        return iter(self.pieces)

    def __len__(self) -> int:
        return len(self.pieces)


class PaneCounter:
    """`panes[step][start]` is `counts[segment, cell]`. An event is binned once, however many steps there are."""

    def __init__(self, baseline: FrozenBaseline) -> None:
        self._baseline = baseline
        self.panes: defaultdict[int, SparsePanes] = defaultdict(lambda: SparsePanes(baseline.shape))

    def add(self, columns: Columns, times_ms: Ints, kept_from: Mapping[int, int]) -> None:
        """`kept_from` gives, for each step, the start of the oldest pane that is worth filling."""
        if not len(times_ms):
            return
        finest = math.gcd(*kept_from)
        moments, group = times_ms[:1], None
        if times_ms.min() // finest != times_ms.max() // finest:
            moments, group = np.unique(times_ms // finest * finest, return_inverse=True)
        steps = np.array(list(kept_from))
        starts = moments[:, None] // steps * steps
        starts[starts < list(kept_from.values())] = _EXPIRED
        if group is not None:
            # Moments that fall in the same panes are counted as one, so the kept panes bound the memory.
            differs = np.concatenate([[True], (starts[1:] != starts[:-1]).any(axis=1)])
            starts, group = starts[differs], (np.cumsum(differs) - 1)[group]
        for first, counts in self._counted(columns, group, len(starts)):
            for own, added in zip(starts[first : first + len(counts)].tolist(), counts, strict=True):
                cells = np.flatnonzero(added)
                piece = cells, added.take(cells)
                for step, start in zip(kept_from, own, strict=True):
                    self.panes[step].pieces[start].append(piece)
        for step, oldest in kept_from.items():
            pieces = self.panes[step].pieces
            for start in [start for start in pieces if start < oldest]:
                del pieces[start]

    def _counted(self, columns: Columns, group: Indices | None, groups: int) -> Iterator[tuple[int, Ints]]:
        """`counts[group, segment, cell]`, a few groups at a time, each with the number of its first."""
        most = max(_CELLS_AT_ONCE // math.prod(self._baseline.shape), 1)
        if group is None or groups <= most:
            yield 0, count(self._baseline, columns, group, groups)
            return
        for first in range(0, groups, most):
            own = np.flatnonzero((group >= first) & (group < first + most))
            part = {name: take(column, own) for name, column in columns.items()}
            yield first, count(self._baseline, part, group[own] - first, min(most, groups - first))
