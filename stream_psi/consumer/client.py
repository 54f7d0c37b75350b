"""What the loop needs from a Kafka client, which reads one topic."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import numpy as np

from stream_psi.events.columns import Ints, Mask


class PositionLost(Exception):
    """Partitions changed hands, or an offset left the log. Drop what was read, then call `owned` and `seek`."""


@dataclass(frozen=True)
class Topic:
    """`id` changes when the topic is recreated."""

    id: str
    partitions: tuple[int, ...]


@dataclass(frozen=True)
class OffsetAndTimestamp:
    offset: int
    timestamp_ms: int


@dataclass(frozen=True)
class Records:
    """Committed records from any partitions, in order within each.

    `timestamps_ms[record]` is negative where a record has none. `locate()` gives `partitions[record]` and
    `offsets[record]`; it is a call because the loop seldom needs them.
    """

    values: Sequence[bytes | None]
    timestamps_ms: Ints
    locate: Callable[[], tuple[Ints, Ints]]

    @staticmethod
    def joined(parts: Sequence["Records"]) -> "Records":
        if len(parts) == 1:
            return parts[0]

        def locate() -> tuple[Ints, Ints]:
            partitions, offsets = zip(*(part.locate() for part in parts), strict=True)
            return np.concatenate(partitions), np.concatenate(offsets)

        values = list(chain.from_iterable(part.values for part in parts))
        return Records(values, np.concatenate([part.timestamps_ms for part in parts]), locate)

    def at_or_after(self, starts: Mapping[int, int]) -> Mask:
        """Returns whether each record is at or past its partition's offset in `starts`."""
        partitions, offsets = self.locate()
        floor = np.zeros(max(starts) + 1, np.int64)
        floor[list(starts)] = list(starts.values())
        return np.asarray(offsets >= floor[partitions])


class Client(Protocol):
    """Used from one thread. No call blocks for much over ten seconds.

    A call that cannot be served raises `ServiceError`, after which the client is only fit to be closed.
    """

    def describe(self) -> Topic:
        """Asks the cluster now, never a cache."""

    def start_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        """The first offset that each partition still holds."""

    def end_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        """High watermarks, which count records of open transactions too."""

    def first_since(self, partitions: Collection[int], time_ms: int) -> dict[int, OffsetAndTimestamp]:
        """Each partition's first record stamped `time_ms` or later. One that has none is left out."""

    def owned(self, partitions: Collection[int]) -> set[int]:
        """Those of the topic's partitions that are this client's to read now: all, unless it is in a group.

        Any later change raises `PositionLost` from `seek`, `poll` or `positions`, until this is called again.
        """

    def seek(self, offsets: Mapping[int, int]) -> None:
        """Reads each owned partition from its offset on, and drops whatever was fetched before."""

    def poll(self, timeout_s: float) -> Records | None:
        """The next records, or None. It never skips an offset that left the log, but raises `PositionLost`."""

    def positions(self) -> dict[int, int]:
        """Each owned partition's next offset: `poll` has returned every committed record below it, and no other.

        Transaction markers and aborted records move it too.
        """

    def commit(self, offsets: Mapping[int, int]) -> None:
        """Tells the group, if there is one, for the sake of lag tools. Never blocks or raises."""

    def close(self) -> None:
        """Never raises."""
