"""The sum of a window's panes, kept up by adding those that enter and taking away those that leave."""

from typing import NamedTuple

import numpy as np

from stream_psi.baseline.count import events_in
from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.clock import Period
from stream_psi.evaluator.window import newest_holding
from stream_psi.events.columns import Ints
from stream_psi.store.series import PaneSeries, unpack
from stream_psi.store.store import Store


class _Pane(NamedTuple):
    events: int
    packed: bytes


class WindowTotals:
    """`counts[segment, cell]` and `events` are those of `period`. `counts` is a new array whenever it changes."""

    def __init__(self, store: Store, track: PaneSeries, baseline: FrozenBaseline) -> None:
        self._store, self._track, self._baseline = store, track, baseline
        self._held: Period = (0, 0)
        self._revision = 0
        self._panes: dict[int, _Pane] = {}
        self._summed: dict[int, _Pane] = {}
        self.period: Period = (0, 0)
        self.counts: Ints = np.zeros(baseline.shape, np.int64)
        self.events = 0

    def move_to(self, period: Period, revision: int, enough: int | None = None) -> None:
        """Sums the panes of `period`, or only its newest that hold `enough` events.

        `revision` is the track's, as read before this call.
        """
        if (period, revision) == (self._held, self._revision):
            return
        shape = self._baseline.shape
        panes = {start: pane for start, pane in self._panes.items() if period[0] <= start < period[1]}
        for start, packed in self._store.panes(self._track, period, self._held, self._revision):
            panes[start] = _Pane(int(events_in(self._baseline, unpack(packed, shape)).sum()), packed)
        first = period[0]
        if enough:
            starts = np.array(sorted(panes), np.int64)
            through = np.cumsum([0, *(panes[start].events for start in starts.tolist())])
            oldest = int(newest_holding(through, np.array(len(starts)), enough))
            first = int(starts[oldest]) if oldest >= 0 else first
        summed = {start: pane for start, pane in panes.items() if start >= first}
        if summed != self._summed:
            counts = self.counts.copy()
            for _, pane in self._summed.items() - summed.items():
                counts -= unpack(pane.packed, shape)
            for _, pane in summed.items() - self._summed.items():
                counts += unpack(pane.packed, shape)
            self.counts, self.events = counts, sum(pane.events for pane in summed.values())
        self._held, self._revision, self._panes, self._summed = period, revision, panes, summed
        self.period = (first, period[1])
