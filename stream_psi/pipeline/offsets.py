"""Gives each of a monitor's tracks an offset in each partition that Kafka can still serve."""

import logging
from collections.abc import Collection
from functools import cache

from stream_psi.consumer.client import Client, Topic
from stream_psi.consumer.start_offsets import Start, first_starts, later_starts
from stream_psi.monitor import Monitor
from stream_psi.store.series import Checkpoint, PaneSeries, SeriesState
from stream_psi.store.store import Store

log = logging.getLogger(__name__)


def resolve_offsets(
    monitor: Monitor,
    tracks: Collection[PaneSeries],
    client: Client,
    topic: Topic,
    owned: Collection[int],
    store: Store,
    now_ms: int,
) -> tuple[dict[PaneSeries, SeriesState], int]:
    """The tracks' states, and how many records were found to have left Kafka unread.

    Partitions that are not owned get their first offsets too. Until someone reads them through into this
    same store, every window lags, so a number never comes from part of the traffic.
    """
    replay_from_ms = now_ms - monitor.rewind_ms
    for track in tracks:
        store.register(track, replay_from_ms, replay_from_ms + monitor.lead_ms, now_ms)

    @cache
    def starts_of(partitions: tuple[int, ...], since_ms: int) -> dict[int, Start]:
        return first_starts(client, partitions, since_ms, now_ms)

    # An event's time may be off its record's either way.
    late_ms = monitor.settings.delay.ms + monitor.lead_ms
    advances, lost = [], 0
    for track, state in store.states(tracks).items():
        new = starts_of(tuple(p for p in topic.partitions if p not in state.offsets), state.replay_from_ms)
        offsets = {p: offset for p, offset in state.offsets.items() if p in owned}
        read_through = {p: state.read_through[p] or state.replay_from_ms for p in offsets}
        moved = later_starts(client, offsets, read_through, now_ms)
        lost = max(lost, sum(start.lost for start in moved.values()))
        if starts := new | moved:
            unread = {start.unread for start in starts.values() if start.unread}
            advance = Checkpoint(
                track,
                offsets,
                {partition: start.offset for partition, start in starts.items()},
                # A partition that has just been added held nothing when the others were last read through.
                dict.fromkeys(new, state.watermark_ms) if state.watermark_ms else {},
                unread=tuple((since - late_ms, until + monitor.lead_ms) for since, until in unread),
            )
            advances.append(advance)
    if advances:
        store.advance(advances, now_ms)
    if lost:
        log.warning(
            "%s: %d records left Kafka before they were read. The windows that they were in show as partial.",
            *(monitor.name, lost),
        )
    return store.states(tracks), lost
