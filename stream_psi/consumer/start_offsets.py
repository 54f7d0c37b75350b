"""Finds the offset to read each partition from, and any period whose records can no longer be read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from stream_psi.consumer.client import Client


@dataclass(frozen=True)
class Start:
    """The offset at which to start reading a partition.

    If records before it are gone, `gap` is the period that they may be from, and `lost` is their number
    where that is known.
    """

    offset: int
    gap: tuple[int, int] | None = None
    lost: int = 0


def first_starts(client: Client, partitions: Collection[int], since_ms: int, now_ms: int) -> dict[int, Start]:
    """Returns where to start partitions that were never read: at their first records since `since_ms`."""
    if not partitions:
        return {}
    # In this order, a record that arrives or expires between the calls is neither skipped nor overlooked.
    ends = client.end_offsets(partitions)
    firsts = client.first_since(partitions, since_ms)
    oldest = client.start_offsets(partitions)
    starts = {}
    for partition in partitions:
        first = firsts.get(partition)
        offset = first.offset if first else ends[partition]
        # Where no older record is left, those that were deleted may have been recent too.
        trimmed = 0 < oldest[partition] >= offset
        until_ms = min(first.timestamp_ms, now_ms) if first else now_ms
        starts[partition] = Start(offset, (since_ms, until_ms + 1) if trimmed else None)
    return starts


def later_starts(
    client: Client, offsets: Mapping[int, int], watermarks: Mapping[int, int], now_ms: int
) -> dict[int, Start]:
    """Returns where to resume each partition whose stored offset is no longer in its log.

    The other partitions are left out. `watermarks` are those that were stored with the offsets.
    """
    if not offsets:
        return {}
    oldest, ends = client.start_offsets(offsets), client.end_offsets(offsets)
    trimmed = [partition for partition, offset in offsets.items() if offset < oldest[partition]]
    firsts = client.first_since(trimmed, 0) if trimmed else {}
    starts = {}
    for partition, offset in offsets.items():
        if partition in trimmed:
            start, first = oldest[partition], firsts.get(partition)
            until_ms = min(first.timestamp_ms, now_ms) if first else now_ms
        elif offset > ends[partition]:
            # The log was cut back, as after an unclean leader election.
            start, until_ms = ends[partition], now_ms
        else:
            continue
        since_ms = watermarks[partition]
        if until_ms < since_ms:
            # Records here are stamped long before they arrive, so the lost ones may be from any time since.
            since_ms, until_ms = until_ms, now_ms
        starts[partition] = Start(start, (since_ms, until_ms + 1), abs(start - offset))
    return starts
