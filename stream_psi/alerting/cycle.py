"""Finds the same local time on earlier days, and which of those days may count as usual."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

import numpy as np

from stream_psi.alerting.policy import DAYS_BACK
from stream_psi.alerting.source import Series
from stream_psi.alerting.spans import Spans
from stream_psi.alerting.state import Episode
from stream_psi.clock import DAY_MS, HOUR_MS, MINUTE_MS
from stream_psi.events.columns import Indices, Ints, Mask

SATURDAY = 5
# 1 January 1970 was a Thursday, and Monday is 0.
EPOCH_WEEKDAY = 3

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The days since 1970 that `datetime` can hold in any zone.
_FIRST_DAY, _LAST_DAY = -719_160, 2_932_890


@dataclass(frozen=True)
class EarlierDays:
    """For each span, the same local time 1, 2, 3... days before: `start_ms[span, day]` and `end_ms[span, day]`.

    `usable[span, day]` says that it was read whole, ends before the span begins, and was in no alert.
    `weekday[span]` is 0 for a span whose middle is on a Monday.
    """

    start_ms: Ints
    end_ms: Ints
    usable: Mask
    weekday: Ints
    population: Ints

    @property
    def weekdays(self) -> Ints:
        """`weekday[span, day]` of the earlier days."""
        return (self.weekday[:, None] - np.arange(1, self.usable.shape[1] + 1)) % 7

    @property
    def learning(self) -> Mask:
        """For each span, whether this time of the week has yet to be seen."""
        return np.asarray(~self.usable[:, 6::7].any(axis=1))


def earlier_days(
    series: Series,
    zone: tzinfo,
    spans: Spans,
    step_ms: int,
    episodes: Mapping[int, Sequence[Episode]],
    shift_ms: int = 0,
) -> tuple[EarlierDays, Indices]:
    """The earlier days of the panes that the spans touch, moved by `shift_ms`, and `row[span]` among them.

    They are the last 28 days in hourly panes, or the last 7 in minutes. `episodes` maps a population to its
    alerts. Spans that touch the same panes, with the same alerts known, share a row.
    """
    start_ms, end_ms = spans.start_ms // step_ms * step_ms, -(-spans.end_ms // step_ms) * step_ms
    known = [episode for its in episodes.values() for episode in its]
    news_ms = sorted(ms for e in known for ms in (e.start_ms, e.end_ms, e.usual_until_ms))
    first, row = _distinct(
        (start_ms, end_ms, spans.population, np.searchsorted(news_ms, spans.at_ms, "right"))
    )
    start_ms, end_ms, spans = start_ms[first, None] + shift_ms, end_ms[first, None] + shift_ms, spans[first]

    back_ms, middle_ms = (
        np.arange((7 if step_ms == MINUTE_MS else DAYS_BACK) + 1) * DAY_MS,
        (start_ms + end_ms) // 2,
    )
    offsets = utc_offsets_ms(zone, middle_ms - back_ms)
    earlier_by_ms = back_ms[1:] + (offsets[:, 1:] - offsets[:, :1]) // step_ms * step_ms
    starts, ends = start_ms - earlier_by_ms, end_ms - earlier_by_ms
    usable = series.is_read(step_ms, starts, ends) & (back_ms[1:] >= end_ms - start_ms)
    for population, its in episodes.items():
        if its and (rows := spans.population == population).any():
            usable[rows] &= ~_in_alert(its, spans.at_ms[rows, None], starts[rows], ends[rows])
    weekday = ((middle_ms[:, 0] + offsets[:, 0]) // DAY_MS + EPOCH_WEEKDAY) % 7
    return EarlierDays(starts, ends, usable, weekday, spans.population), row


def _in_alert(episodes: Iterable[Episode], at_ms: Ints, start_ms: Ints, end_ms: Ints) -> Mask:
    """`left_out[span, day]`: whether each earlier day was in alert, by what was known at `at_ms[span, 0]`."""
    found = np.zeros(start_ms.shape, bool)
    for episode in episodes:
        counts_as_usual = (episode.end_ms <= at_ms) & (at_ms < episode.usual_until_ms)
        counts_as_usual = counts_as_usual & (np.arange(1, start_ms.shape[1] + 1) % episode.cycle_days == 0)
        known = (episode.start_ms <= at_ms) & ~counts_as_usual
        # A change may have begun before it was seen. While its alert stands, the day before must not vouch for it.
        since_ms = episode.since_ms - DAY_MS * (at_ms < episode.end_ms)
        found |= known & (start_ms < episode.end_ms) & (end_ms > since_ms)
    return found


def _distinct(keys: Sequence[Indices]) -> tuple[Indices, Indices]:
    """One place for each distinct combination of the keys, and for every place which of those it equals."""
    order = np.lexsort(keys)
    new = np.ones(len(order), bool)
    new[1:] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    equal = np.empty(len(order), np.intp)
    equal[order] = np.cumsum(new) - 1
    return order[new], equal


def utc_offsets_ms(zone: tzinfo, times_ms: Ints) -> Ints:
    """How far the zone's clocks are ahead of UTC at each time."""
    if zone is UTC or not times_ms.size:
        return np.zeros(times_ms.shape, np.int64)
    hours = times_ms // HOUR_MS
    first, last = int(hours.min()) // 24, int(hours.max()) // 24
    by_hour = np.concatenate([_offsets_on(zone, day) for day in range(first, last + 1)])
    return np.asarray(by_hour[hours - first * 24])


def midnight_of(day: int) -> datetime:
    """The start in UTC of the day that is so many after 1 January 1970, or of the nearest that Python can hold."""
    return _EPOCH + timedelta(days=min(max(day, _FIRST_DAY), _LAST_DAY))


@lru_cache(maxsize=512)
def _offsets_on(zone: tzinfo, day: int) -> Ints:
    """The offset in each hour of a day of UTC."""
    midnight = midnight_of(day)
    offsets = ((midnight + timedelta(hours=hour)).astimezone(zone).utcoffset() for hour in range(24))
    return np.array([(offset or timedelta()) // timedelta(milliseconds=1) for offset in offsets])
