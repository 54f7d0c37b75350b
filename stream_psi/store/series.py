"""A track: one monitor's panes of one length, with the offsets that they count up to.

Each track has its own offsets, so a window added later can be filled from Kafka while the others keep theirs.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stream_psi.baseline.frozen import digest
from stream_psi.clock import Period
from stream_psi.errors import ServiceError
from stream_psi.events.columns import Ints


@dataclass(frozen=True)
class PaneSeries:
    """`source` is a hash of how messages become events. A change to anything but `keep_ms` is a new track."""

    monitor: str
    bins: str
    source: str
    topic_id: str
    step_ms: int
    keep_ms: int

    @cached_property
    def id(self) -> str:
        return digest((self.monitor, self.bins, self.source, self.topic_id, self.step_ms))[:20]


@dataclass(frozen=True)
class SeriesState:
    """A track as stored. `unread` are the periods from which events may be lacking.

    A partition that is new to the track is read from `replay_from_ms`. `revision` rises whenever a pane does.
    """

    replay_from_ms: int
    revision: int
    last_event_ms: int | None
    offsets: Mapping[int, int]
    read_through: Mapping[int, int | None]
    unread: tuple[Period, ...]

    @property
    def watermark_ms(self) -> int | None:
        """The time through which every partition has been read."""
        times = [time for time in self.read_through.values() if time is not None]
        return min(times) if times and len(times) == len(self.read_through) else None


@dataclass(frozen=True)
class Checkpoint:
    """One writer's step on one track, from the offsets `before` to those `after`.

    A partition that is in `after` alone is new. `panes` maps a pane's start to `counts[segment, cell]` to add.
    Events from before `kept_from_ms` were left out.
    """

    track: PaneSeries
    before: Mapping[int, int]
    after: Mapping[int, int]
    read_through: Mapping[int, int] = field(default_factory=dict)
    panes: Mapping[int, Ints] = field(default_factory=dict)
    unread: tuple[Period, ...] = ()
    last_event_ms: int | None = None
    kept_from_ms: int = 0


def kept_from(keep_ms: int, step_ms: int, now_ms: int, last_event_ms: int) -> int:
    """The start of the oldest pane to keep.

    The clock and the events must both say that a pane is old, so neither a wrong clock nor a wrong event
    can evict it.
    """
    return (min(now_ms, last_event_ms) - keep_ms) // step_ms * step_ms


def pack(counts: Ints) -> bytes:
    return zlib.compress(counts.astype("<i8", copy=False).tobytes(), 1)


def unpack(packed: bytes, shape: tuple[int, ...]) -> Ints:
    try:
        return np.frombuffer(zlib.decompress(packed), "<i8").reshape(shape)
    except (zlib.error, ValueError):
        raise ServiceError(
            "The state is damaged: a pane's counts fail their checksum. Restore a backup, or move the state "
            "away to count afresh from Kafka."
        ) from None
