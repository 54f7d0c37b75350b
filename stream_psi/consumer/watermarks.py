"""Watermarks: the time up to which each partition has been read, whatever times its records carry."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping

_MAX_MARKS = 600


class WatermarkTracker:
    """Works out each partition's watermark from how far it has been read.

    Suppose that a partition ended at offset 50 at 12:00. Once the consumer reaches offset 50, it has read every
    record that arrived before 12:00, so the watermark is 12:00. The tracker keeps such pairs of an end offset
    and a time, called marks. When there are too many it drops every second one, which can only delay a
    watermark.
    """

    def __init__(self) -> None:
        self._marks: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def record_ends(self, time_ms: int, ends: Mapping[int, int]) -> None:
        """Records each partition's end offset at `time_ms`, which must be taken before asking for the ends."""
        for partition, end in ends.items():
            marks = self._marks[partition]
            while marks and marks[-1][0] >= end:
                marks.pop()
            marks.append((end, time_ms))
            if len(marks) > _MAX_MARKS:
                del marks[1:-1:2]

    def watermarks_at(self, offsets: Mapping[int, int]) -> dict[int, int]:
        """Returns each partition's watermark in milliseconds, given the next offset that it will read.

        A partition that has not reached any mark yet is left out.
        """
        passed = {partition: self._passed(partition, offset) for partition, offset in offsets.items()}
        return {
            partition: self._marks[partition][count - 1][1] for partition, count in passed.items() if count
        }

    def forget(self, offsets: Mapping[int, int]) -> None:
        """Drops the marks that these offsets have passed."""
        for partition, offset in offsets.items():
            del self._marks[partition][: self._passed(partition, offset)]

    def _passed(self, partition: int, offset: int) -> int:
        """Returns how many of the partition's marks this offset has reached."""
        return bisect_right(self._marks[partition], offset, key=lambda mark: mark[0])
