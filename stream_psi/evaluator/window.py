"""Where a window lies, and how much of it was read."""

from collections.abc import Iterable

import numpy as np

from stream_psi.events.columns import Ints


def window_end(watermark_ms: int, delay_ms: int, step_ms: int) -> int:
    """The last pane boundary that every partition has been read past, by `delay_ms` or more."""
    return (watermark_ms - delay_ms) // step_ms * step_ms


def coverage(period: tuple[int, int], step_ms: int, unread: Iterable[tuple[int, int]]) -> float:
    """The share of a period's panes that no unread period touches.

    >>> coverage((0, 100), 10, [(-50, 11), (15, 20), (95, 96)])
    0.7
    """
    first, end = period[0] // step_ms, period[1] // step_ms
    touched, reached = 0, first
    for start_ms, end_ms in sorted(unread):
        start, stop = max(start_ms // step_ms, reached), min(-(-end_ms // step_ms), end)
        if start < stop:
            touched, reached = touched + stop - start, stop
    return (end - first - touched) / (end - first)


def newest_holding(events_before: Ints, ends: Ints, enough: int) -> Ints:
    """The first of the fewest panes before each of `ends` that hold `enough` events, or -1 if all hold fewer.

    `events_before[pane]` is the number of events in all earlier panes, so it is one longer than the panes.

    >>> newest_holding(np.array([0, 50, 60, 120]), np.array([1, 3]), 70).tolist()
    [-1, 1]
    """
    return np.asarray(np.searchsorted(events_before, events_before[ends] - enough, side="right") - 1)
