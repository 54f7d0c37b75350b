"""Reads a column of event times: ISO 8601 text, datetimes, or epoch numbers in a declared unit."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import repeat
from operator import sub
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import ArrayLike

from stream_psi.errors import InputError, suggestion
from stream_psi.events.columns import Column, Floats, NumericColumn, number

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
# The year 10000. Anything further off is no date, and would overflow a count of milliseconds.
_MAX_SECONDS = 253_402_300_800


def zone(name: str) -> tzinfo:
    """The time zone of that IANA name. Raises InputError."""
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggestion(name, available_timezones()) or " Use an IANA name, such as Asia/Shanghai."
        raise InputError(f"Unknown time zone {name!r}.{hint}") from None


def times_ms(column: Column, unit: str | None, timezone: str = "UTC") -> Floats:
    """`ms[event]` since 1970, NaN where unreadable. `timezone` is that of times that state no offset.

    A number, even as text, is unreadable without a `unit`. A local time that occurs twice is the first.

    >>> from stream_psi.events.columns import from_values
    >>> column = from_values(["1970-01-01T00:00:01Z", "1970-01-01 08:00:02", 3, "soon"])
    >>> times_ms(column, "s", "Asia/Shanghai")
    array([1000., 2000., 3000.,   nan])
    """
    per_second = PER_SECOND[unit] if unit else math.nan
    if isinstance(column, NumericColumn):
        seconds = column.values / per_second
    else:
        seconds = _seconds(column.distinct, per_second, zone(timezone))[column.codes]
    seconds[np.abs(seconds) > _MAX_SECONDS] = math.nan
    # Rounded to the microsecond, or a float error could move a whole millisecond into the one before.
    return np.rint(seconds * 1e6) / 1e3


def iso_times(ms: ArrayLike) -> list[str]:
    """Each time as ISO 8601 text in UTC, with milliseconds only if one of them has any.

    >>> iso_times([0, 60_000]), iso_times([500])
    (['1970-01-01T00:00:00Z', '1970-01-01T00:01:00Z'], ['1970-01-01T00:00:00.500Z'])
    """
    times = np.asarray(ms, np.int64)
    texts: list[str] = np.datetime_as_string(
        times.astype("M8[ms]"), "ms" if (times % 1000).any() else "s", "UTC"
    ).tolist()
    return texts


def _seconds(values: Sequence[Any], per_second: float, local: tzinfo) -> Floats:
    kinds = set(map(type, values))
    with suppress(TypeError, ValueError, OverflowError):
        if kinds <= {int, float, type(None)}:
            return np.array(values, np.float64) / per_second
        if kinds == {datetime}:
            return _uniform_seconds(values, local)
        # The colon rules out epoch numbers as text, some of which also read as a date with no hyphens.
        if kinds == {str} and all(map(str.__contains__, values, repeat(":"))):
            return _uniform_seconds(list(map(datetime.fromisoformat, values)), local)
    return np.array([_one_seconds(value, per_second, local) for value in values], np.float64)


def _uniform_seconds(moments: Sequence[datetime], local: tzinfo) -> Floats:
    """`seconds[moment]` since 1970. Raises TypeError unless all the moments state an offset, or none does."""
    naive = moments[0].tzinfo is None
    spans = map(sub, moments, repeat(_NAIVE_EPOCH if naive else _EPOCH))
    if naive and local is not UTC:
        spans = map(sub, spans, map(local.utcoffset, moments))
    return np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(moments))


def _one_seconds(value: object, per_second: float, local: tzinfo) -> float:
    try:
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        if not (isinstance(value, str) and ":" in value) and (count := number(value)) is not None:
            return count / per_second
        if isinstance(value, str):
            value = datetime.fromisoformat(value.strip().upper().replace(" UTC", "Z"))
        if isinstance(value, datetime):
            return (value if value.tzinfo else value.replace(tzinfo=local)).timestamp()
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=local).timestamp()
    except (ValueError, OverflowError):
        pass
    return math.nan
