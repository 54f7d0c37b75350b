"""The drift alerts that the shipped Prometheus rules would have raised over a replay."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stream_psi.backtest.replay import Replay
from stream_psi.config.rules import ALERT_P_VALUE, BANDS, Band
from stream_psi.evaluator.psi_series import PsiSeries
from stream_psi.events.columns import Floats, Ints, Mask

# A feature's alert starts once it has been in the band for over five minutes of a review, which takes
# eleven evaluations of 30 s. It ends after a whole review out of the band.
HOLD_MS = 330_000
REVIEW_MS = 900_000
_DAY_MS = 86_400_000
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Alert:
    """One alert on a whole model. `end_ms` is None if it still stood when the file ended."""

    band: Band
    start_ms: int
    end_ms: int | None
    features: tuple[str, ...]


def alerts(replays: Sequence[Replay]) -> tuple[Alert, ...]:
    """In order of time. A model has one at a time: a moderate alert gives way to a severe one."""
    timelines = [_Timeline(replay, replays) for replay in replays if len(replay.judged)]
    stands: dict[Band, list[tuple[int, int, str]]] = {
        band: [
            (start, end, series.feature)
            for timeline in timelines
            for series in timeline.replay.whole
            for start, end in timeline.stands(series, band)
        ]
        for band in ("moderate", "severe")
    }
    times = np.unique([time for own in stands.values() for start, end, _ in own for time in (start, end)])
    # From each of the times to the next, whether each feature stands in each band.
    standing: dict[Band, dict[str, Mask]] = {band: {} for band in stands}
    for band, own in stands.items():
        for start, end, name in own:
            if name not in standing[band]:
                standing[band][name] = np.zeros(len(times), bool)
            standing[band][name][np.searchsorted(times, start) : np.searchsorted(times, end)] = True
    level = np.zeros(len(times), int)
    for band, features in standing.items():
        for flags in features.values():
            level[flags] = BANDS.index(band)
    changes = np.flatnonzero(np.diff(level, prepend=0)).tolist()
    return tuple(
        Alert(
            BANDS[level[first]],
            int(times[first]),
            None if times[stop] == _NEVER else int(times[stop]),
            tuple(name for name, flags in standing[BANDS[level[first]]].items() if flags[first:stop].any()),
        )
        for first, stop in pairwise(changes)
        if level[first]
    )


class _Timeline:
    """A window's judged results, each of which is taken to hold from its end until the next is due."""

    def __init__(self, replay: Replay, all_replays: Sequence[Replay]) -> None:
        self.replay = replay
        self._from = replay.spans.end_ms[replay.judged]
        self._until = self._from + replay.every_ms
        events = replay.spans.events
        self._halved = (events < _most_in_a_day(replay.spans.end_ms, events) / 2)[replay.judged]
        # A window that stays thin for a day lets its alerts go, if events arrive and another judges them.
        thin = self._until[np.append(self._from[1:], _NEVER) > self._until + _DAY_MS] + _DAY_MS
        arriving = np.all([_holds(r.spans.end_ms, r.every_ms, thin) for r in all_replays], axis=0)
        judged = np.any([_holds(r.spans.end_ms[r.judged], r.every_ms, thin) for r in all_replays], axis=0)
        self._released = thin[arriving & judged]

    def stands(self, series: PsiSeries, band: Band) -> Iterator[tuple[int, int]]:
        """From when to when the feature's alert stood, at this band or a worse one."""
        in_band = series.band >= BANDS.index(band)
        inside = in_band & (series.p_value < ALERT_P_VALUE)
        if not inside.any():
            return
        # Drift turns inconclusive when traffic dwindles, and that is no news of a recovery.
        known = ~((series.band == BANDS.index("inconclusive")) & self._halved) & (inside | ~in_band)
        raised = self._once_held(inside)
        last_inside = np.maximum.accumulate(np.where(inside, self._until, -_NEVER))
        cleared = np.maximum(self._once_held(known), last_inside + REVIEW_MS)
        starts = raised[raised < _NEVER]
        ends = np.sort(np.concatenate([cleared[cleared <= self._until], self._released, [_NEVER]]))
        stops, first = np.unique(ends[np.searchsorted(ends, starts, side="right")], return_index=True)
        yield from zip(starts[first].tolist(), stops.tolist(), strict=True)

    def _once_held(self, flag: Mask) -> Ints:
        """For each result, when in its time the flag was up and had been for `HOLD_MS` of a review, if ever."""
        times = np.column_stack([self._from, self._until]).ravel()
        total = np.cumsum(np.column_stack([np.zeros(len(flag)), flag * self.replay.every_ms]).ravel())

        def recent(at: Ints) -> Floats:
            return np.asarray(np.interp(at, times, total) - np.interp(at - REVIEW_MS, times, total))

        wait = np.clip(HOLD_MS - recent(self._from), 0, self.replay.every_ms).astype(np.int64)
        return np.where(flag & (recent(self._until) >= HOLD_MS), self._from + wait, _NEVER)


def _holds(ends_ms: Ints, every_ms: int, times_ms: Ints) -> Mask:
    """Whether one of the results holds at each of the times."""
    return np.isin(times_ms // every_ms * every_ms, ends_ms)


def _most_in_a_day(ends_ms: Ints, events: Ints) -> Ints:
    """The most events in any window of the day up to each. `best[i]` is the most in `reach` windows up to i."""
    at = np.arange(len(ends_ms))
    first = np.searchsorted(ends_ms, ends_ms - _DAY_MS)
    most, best, reach = events.copy(), events.copy(), 1
    while (wide := at - first + 1 >= reach).any():
        most[wide] = np.maximum(best[wide], best[first[wide] + reach - 1])
        best[reach:] = np.maximum(best[reach:], best[:-reach])
        reach *= 2
    return most
