"""Finds the levels of a table's output, such as weights of evidence, and the numbers that rounding makes of them.

Throughout, `ordered` is the baseline's finite, ordinary values in rising order.
"""

from dataclasses import dataclass

import numpy as np

from stream_psi.events.columns import Floats, margins

# A tied fraction has room to be rounded to four decimals at least, and to two at most.
LEAST_ROOM, MOST_ROOM = 0.00006, 0.005
# Among more levels than this, one that crosses an edge when it is rounded moves few rows.
_MOST_LEVELS = 200


@dataclass
class _Level:
    """One or more values that count as `value`, as does every number from `low` to `high`."""

    value: float
    low: float
    high: float


def rows_by_level(ordered: Floats, most: int) -> dict[float, int]:
    """Returns the rows of each distinct value, or nothing if there are over `most` or all are whole numbers."""
    # A sample rules out most columns, and is much quicker to look through.
    for values in (ordered[:: max(len(ordered) // (2 * most), 1)], ordered):
        starts = np.flatnonzero(values[1:] != values[:-1]) + 1
        if len(starts) >= most or not len(values):
            return {}
    levels, rows = ordered[[0, *starts]].tolist(), np.diff([0, *starts, len(ordered)]).tolist()
    return {} if all(map(float.is_integer, levels)) else dict(zip(levels, rows, strict=True))


def level_spans(ordered: Floats) -> dict[float, tuple[float, float]]:
    """Returns the least and greatest number that counts as each level, in rising order. No two spans meet.

    Values that could round to the same number at four decimals or more are one level. The result is empty unless
    the column has few values, and four decimals are fine enough for it.
    """
    rows = rows_by_level(ordered, _MOST_LEVELS)
    if len(rows) < 2 or len(ordered) < 2 * len(rows):
        return {}
    levels: list[_Level] = []
    for value in rows:
        rounded = [value] if value.is_integer() else [value, *_roundings(value, 4, 5, 6)]
        if levels and min(rounded) <= levels[-1].high:
            levels[-1].high = max(levels[-1].high, *rounded)
        else:
            levels.append(_Level(value, min(rounded), max(rounded)))
    # Nobody sends such a column at four decimals, and merging its levels would hide moves among them.
    if 2 * len(levels) < len(rows) or sum(round(value, 4) == 0 for value in rows) > 1:
        return {}
    between = [levels[at].low - levels[at - 1].high for at in range(1, len(levels))] or [abs(levels[0].value)]
    gaps = [between[0], *between, between[-1]]
    return {level.value: _widened(level, gaps[at], gaps[at + 1]) for at, level in enumerate(levels)}


def _widened(level: _Level, gap_below: float, gap_above: float) -> tuple[float, float]:
    """Returns the level's span with as much more room as each gap can spare, which is never half of it."""
    if level.value.is_integer():
        return _with_float32([level.low, level.high])
    below, above = (min(max(gap / 100, LEAST_ROOM), MOST_ROOM, gap * 0.49) for gap in (gap_below, gap_above))
    ends = [level.low, level.high, level.value - below, level.value + above]
    for rounded in _roundings(level.value, 2, 3):
        if -gap_below / 3 < rounded - level.value < gap_above / 3:
            ends.append(rounded)
    return _with_float32(ends)


def _with_float32(ends: list[float]) -> tuple[float, float]:
    """Returns the span of these numbers, each of which may also go through float32."""
    low, high = min(ends), max(ends)
    return low if low.is_integer() else margins(low)[0], high if high.is_integer() else margins(high)[1]


def _roundings(value: float, *decimals: int) -> list[float]:
    """Returns the value at each number of decimals. One that lies halfway is rounded both ways."""
    return [round(value * nudge, places) for places in decimals for nudge in (1 - 2**-50, 1 + 2**-50)]
