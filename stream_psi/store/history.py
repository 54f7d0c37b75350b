"""A monitor's stored hourly counts over a period, and how far each hour can be vouched for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from stream_psi.baseline.count import events_in
from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.clock import HOUR_MS, Period
from stream_psi.errors import ServiceError
from stream_psi.evaluator.window import window_end
from stream_psi.events.columns import Floats, Indices, Ints, Mask
from stream_psi.store.series import PaneSeries, SeriesState, unpack
from stream_psi.store.store import OffsetConflict, Store

Reading: TypeAlias = Literal["read", "partly read", "not read", "not yet read"]

READINGS: tuple[Reading, ...] = get_args(Reading)
_READ, _PARTLY, _UNREAD, _NOT_YET = range(len(READINGS))
_HOURS_AT_ONCE = 500


@dataclass(frozen=True)
class History:
    """Part i of the period runs from `edges_ms[i]` to the next. `hours[hour]` indexes `READINGS`.

    `counts[segment, cell]` are the whole period's, and `parts[feature][part, bin]` the whole population's.
    `inherited_hours` were counted from an earlier topic or under other message settings.
    `foreign_hours` have counts under other bins, which were not used.
    """

    edges_ms: Ints
    hours: Indices
    counts: Ints
    parts: tuple[Ints, ...]
    inherited_hours: int
    foreign_hours: int

    @property
    def period(self) -> Period:
        return int(self.edges_ms[0]), int(self.edges_ms[-1])

    @property
    def events(self) -> Ints:
        """`events[part]`."""
        return np.asarray(self.parts[0].sum(axis=1))

    @property
    def coverage(self) -> float:
        return float((self.hours == _READ).mean())

    @property
    def part_coverage(self) -> Floats:
        firsts = (self.edges_ms - self.edges_ms[0]) // HOUR_MS
        return np.asarray(np.add.reduceat((self.hours == _READ).astype(float), firsts[:-1]) / np.diff(firsts))

    def stretches(self) -> Iterator[tuple[Reading, Period]]:
        """Each run of hours that were read alike."""
        firsts = np.flatnonzero(np.diff(self.hours, prepend=-1)).tolist()
        for first, stop in zip(firsts, [*firsts[1:], len(self.hours)], strict=True):
            yield (
                READINGS[self.hours[first]],
                (self.period[0] + first * HOUR_MS, self.period[0] + stop * HOUR_MS),
            )


def read_history(
    store: Store, monitor: str, baseline: FrozenBaseline, delay_ms: int, edges_ms: Ints
) -> History:
    """`edges_ms` are whole hours. Each hour comes from one track, since two may have counted the same events."""
    period = int(edges_ms[0]), int(edges_ms[-1])
    stored = store.hourly_tracks(monitor)
    tracks = [track for track in stored if track.bins == baseline.bins_hash]
    try:
        states = store.states(tracks)
    except OffsetConflict:
        raise ServiceError("Old counts expired while they were being read. Run the command again.") from None
    starts = np.arange(*period, HOUR_MS)
    ends = {track: window_end(states[track].watermark_ms or 0, delay_ms, HOUR_MS) for track in tracks}
    read = {track: _vouched(states[track], starts) & (starts < ends[track]) for track in tracks}
    hours = np.where(starts < max(ends.values(), default=period[1]), _UNREAD, _NOT_YET)
    for own in read.values():
        hours[own] = _READ

    # The fine grids are left out of the parts, which may be thousands.
    cells = np.concatenate([np.arange(own.bins.start, own.bins.stop) for own in baseline.cells])
    counts, parts = np.zeros(baseline.shape, np.int64), np.zeros((len(edges_ms) - 1, len(cells)), np.int64)
    part_of, inherited = np.searchsorted(edges_ms, starts, side="right") - 1, 0
    for start, packed in _hours(store, tracks, period):
        hour = (start - period[0]) // HOUR_MS
        panes = {track: unpack(own, baseline.shape) for track, own in packed.items()}
        whole = [track for track in panes if read[track][hour]]
        track = whole[0] if whole else max(panes, key=lambda own: events_in(baseline, panes[own]).sum())
        hours[hour] = _READ if whole and len({own.topic_id for own in panes}) == 1 else _PARTLY
        counts += panes[track]
        parts[part_of[hour]] += panes[track][:, cells].sum(axis=0)
        inherited += track != tracks[0]
    foreign = sum(1 for _ in _hours(store, [track for track in stored if track not in tracks], period))
    splits = np.cumsum([len(feature.bins.labels) for feature in baseline.features])[:-1]
    return History(edges_ms, hours, counts, tuple(np.split(parts, splits, axis=1)), inherited, foreign)


def _vouched(state: SeriesState, starts: Ints) -> Mask:
    """`vouched[hour]`: whether no event of that hour can have been missed, once the track has read past it."""
    vouched = starts >= 0
    for start_ms, end_ms in state.unread:
        vouched &= (starts + HOUR_MS <= start_ms) | (starts >= end_ms)
    return np.asarray(vouched)


def _hours(
    store: Store, tracks: Sequence[PaneSeries], period: Period
) -> Iterator[tuple[int, dict[PaneSeries, bytes]]]:
    """Each hour that has counts, with every track's pane for it, in the tracks' order."""
    for first in range(*period, _HOURS_AT_ONCE * HOUR_MS):
        found: dict[int, dict[PaneSeries, bytes]] = defaultdict(dict)
        for track in tracks:
            for start, packed in store.panes(
                track, (first, min(first + _HOURS_AT_ONCE * HOUR_MS, period[1]))
            ):
                found[start][track] = packed
        yield from found.items()
