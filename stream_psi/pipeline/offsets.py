"""Works out where to read a topic from, so that each of a monitor's block groups goes on where it stopped."""

import logging
from collections.abc import Callable, Collection
from functools import cache

from stream_psi.clock import DAY_MS
from stream_psi.consumer.client import Client, Topic
from stream_psi.consumer.start_offsets import Start, first_starts, later_starts
from stream_psi.monitor import Monitor
from stream_psi.store.series import BlockGroup, Checkpoint, GroupState
from stream_psi.store.store import Store

log = logging.getLogger(__name__)

# What a cold start may read beyond its needs: 50,000 records of 20 columns, in about half a second.
_EXTRA_VALUES = 1_000_000
_LEAST_VALUES_A_RECORD = 20


def resolve_offsets(
    monitor: Monitor, client: Client, topic: Topic, owned: Collection[int], store: Store, now_ms: int
) -> tuple[dict[BlockGroup, GroupState], int]:
    """Registers the monitor's block groups, and gives each an offset that Kafka can serve in every partition.

    Returns the groups' states, and how many records were found to have left Kafka unread.

    Partitions that are not owned get their first offsets too. Until some replica reads them into this same
    store, every window lags, so a number never comes from part of the traffic.
    """

    @cache
    def starts_of(partitions: tuple[int, ...], since_ms: int) -> dict[int, Start]:
        return first_starts(client, partitions, since_ms, now_ms)

    def first_offsets(rewind_ms: int) -> int:
        return sum(start.offset for start in starts_of(topic.partitions, now_ms - rewind_ms).values())

    replay_from_ms = now_ms - _affordable_rewind_ms(monitor, first_offsets)
    groups = [
        group
        for series, layout in monitor.layouts(topic.id).items()
        for group in store.register(series, layout, replay_from_ms, replay_from_ms + monitor.lead_ms, now_ms)
    ]

    # An event's time may be earlier or later than its record's, so a gap among records is wider among events.
    late_ms = monitor.settings.delay.ms + monitor.lead_ms
    checkpoints, lost = [], 0
    for group, state in store.states(groups).items():
        new = starts_of(tuple(p for p in topic.partitions if p not in state.offsets), state.replay_from_ms)
        offsets = {p: offset for p, offset in state.offsets.items() if p in owned}
        watermarks = {p: state.watermarks[p] or state.replay_from_ms for p in offsets}
        moved = later_starts(client, offsets, watermarks, now_ms)
        lost = max(lost, sum(start.lost for start in moved.values()))
        if starts := new | moved:
            gaps = {start.gap for start in starts.values() if start.gap}
            checkpoint = Checkpoint(
                group,
                offsets,
                {partition: start.offset for partition, start in starts.items()},
                # A partition that has just been added held nothing before the others' watermark.
                dict.fromkeys(new, state.watermark_ms) if state.watermark_ms else {},
                gaps=tuple((since - late_ms, until + monitor.lead_ms) for since, until in gaps),
            )
            checkpoints.append(checkpoint)
    if checkpoints:
        store.commit(checkpoints, now_ms)
    if lost:
        log.warning(
            "%s: %d records left Kafka before they were read. The windows that they were in show as partial.",
            *(monitor.name, lost),
        )
    return store.states(groups), lost


def _affordable_rewind_ms(monitor: Monitor, first_offsets: Callable[[int], int]) -> int:
    """Returns how far back new counts start: as far as the windows need, and further if that takes no time.

    `first_offsets(rewind_ms)` is the sum of the partitions' offsets that long ago.
    """
    affordable = _EXTRA_VALUES // max(len(monitor.baseline.columns), _LEAST_VALUES_A_RECORD)
    for rewind_ms in (monitor.deepest_rewind_ms, DAY_MS):
        deeper = monitor.rewind_ms < rewind_ms <= monitor.deepest_rewind_ms
        if deeper and first_offsets(monitor.rewind_ms) - first_offsets(rewind_ms) <= affordable:
            return rewind_ms
    return monitor.rewind_ms
