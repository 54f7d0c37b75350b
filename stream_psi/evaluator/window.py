"""The definition of a window: where it lies, how much of it was read, and what it may be compared with.

The live monitor asks about one window at a time, and `backtest` and `report` about thousands at once.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stream_psi.clock import Period
from stream_psi.config.monitor import WindowSettings
from stream_psi.evaluator.batches import whole_batches
from stream_psi.events.columns import Floats, Ints, Mask


def window_end(watermark_ms: int, delay_ms: int, step_ms: int) -> int:
    """Returns the last pane boundary that every partition has been read past, by `delay_ms` or more."""
    return (watermark_ms - delay_ms) // step_ms * step_ms


@dataclass(frozen=True)
class PaneIndex:
    """The panes that hold events. `starts_ms[pane]` rises.

    `events_before[pane]` is the number of events in all earlier panes. It has one more item, the total.
    """

    starts_ms: Ints
    events_before: Ints

    @classmethod
    def of(cls, starts_ms: Iterable[int], events: Iterable[int]) -> Self:
        return cls(np.fromiter(starts_ms, np.int64), np.cumsum([0, *events]))


@dataclass(frozen=True)
class WindowSpans:
    """Window i runs from `start_ms[i]` up to `end_ms[i]`, in panes of `step_ms`.

    With the events numbered in order of time, it holds those from `first[i]` up to `stop[i]`.
    `gaps` are the periods from which events may be lacking.
    """

    step_ms: int
    start_ms: Ints
    end_ms: Ints
    first: Ints
    stop: Ints
    gaps: Sequence[Period]

    @property
    def events(self) -> Ints:
        return self.stop - self.first

    @cached_property
    def coverage(self) -> Floats:
        """`coverage[i]`: the share of the window's panes that were read in full."""
        return coverage(self.start_ms, self.end_ms, self.step_ms, self.gaps)

    def can_be_reference(self, min_events: int) -> Mask:
        """Returns whether each window may stand in for the baseline under `compare_to`: only a whole one may."""
        return np.asarray((self.events >= min_events) & (self.coverage == 1))


def window_spans(
    window: WindowSettings, end_ms: Ints, panes: PaneIndex, gaps: Sequence[Period] = (), ago_ms: int = 0
) -> WindowSpans:
    """Returns the window as it stood `ago_ms` before each of these ends.

    It reaches back by its `size`. With `events`, it stops as soon as its panes hold that many.

    >>> window = WindowSettings(size="3s", step="1s", events=70)
    >>> spans = window_spans(window, np.array([1000, 3000]), PaneIndex.of([0, 1000, 2000], [50, 10, 60]))
    >>> spans.start_ms.tolist(), spans.events.tolist()
    ([-2000, 1000], [50, 70])
    """
    end_ms = end_ms - ago_ms
    start_ms = end_ms - window.size.ms
    stop = panes.events_before[np.searchsorted(panes.starts_ms, end_ms)]
    if window.events and len(panes.starts_ms):
        oldest = np.searchsorted(panes.events_before, stop - window.events, side="right") - 1
        start_ms = np.where(oldest < 0, start_ms, np.maximum(start_ms, panes.starts_ms[oldest]))
    first = panes.events_before[np.searchsorted(panes.starts_ms, start_ms)]
    return WindowSpans(window.step_ms, start_ms, end_ms, first, stop, gaps)


def batch_span(window: WindowSettings, end_ms: int, panes: PaneIndex, gaps: Sequence[Period]) -> WindowSpans:
    """Returns a batch window at `end_ms`: the last whole batch within its size, or else a span with no events."""
    assert window.batch
    read = periods_between(gaps, (end_ms - window.size.ms, end_ms))
    batches = whole_batches(panes.starts_ms, window.step_ms, window.batch.gap.ms, read)
    if not len(batches.start_ms):
        none = np.zeros(1, np.int64)
        return WindowSpans(window.step_ms, none + end_ms - window.step_ms, none + end_ms, none, none, gaps)
    bounds = batches.start_ms[-1:], batches.end_ms[-1:]
    first, stop = (panes.events_before[np.searchsorted(panes.starts_ms, times)] for times in bounds)
    return WindowSpans(window.step_ms, *bounds, first, stop, gaps)


def periods_between(gaps: Iterable[Period], within: Period) -> list[Period]:
    """Returns the parts of a period that no gap touches, in order.

    >>> periods_between([(30, 40), (0, 15), (35, 50)], (10, 100))
    [(15, 30), (50, 100)]
    """
    periods, (reached_ms, last_ms) = [], within
    for start_ms, end_ms in [*sorted(gap for gap in gaps if gap[0] < gap[1]), (last_ms, last_ms)]:
        if reached_ms < min(start_ms, last_ms):
            periods.append((reached_ms, min(start_ms, last_ms)))
        reached_ms = max(reached_ms, end_ms)
    return periods


def coverage(start_ms: Ints, end_ms: Ints, step_ms: int, gaps: Iterable[Period]) -> Floats:
    """Returns the share of each period's panes that no gap touches.

    >>> coverage(np.array([0, 20]), np.array([100, 90]), 10, [(-50, 11), (15, 20), (95, 96)]).tolist()
    [0.7, 1.0]
    """
    first, stop = start_ms // step_ms, end_ms // step_ms
    # The panes that gaps touch, as runs that do not overlap.
    runs = np.array(
        sorted((start // step_ms, -(-end // step_ms)) for start, end in gaps if start < end), np.int64
    )
    if not len(runs):
        return np.ones(len(first))
    run_stops = np.maximum.accumulate(runs[:, 1])
    run_firsts = np.maximum(runs[:, 0], np.concatenate([runs[:1, 0], run_stops[:-1]]))
    touched_through = np.cumsum(run_stops - run_firsts)

    def touched_before(pane: Ints) -> Ints:
        run = np.searchsorted(run_firsts, pane, side="right") - 1
        return np.where(run < 0, 0, touched_through[run] - np.maximum(run_stops[run] - pane, 0))

    return np.asarray((stop - first - touched_before(stop) + touched_before(first)) / (stop - first))
