"""The read-through clock: how far in time each partition has been read, whatever its records say."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping

_MAX_MARKS = 600


class WatermarkTracker:
    """Remembers where partitions ended, and when. One that is read up to such an end is read through then."""

    def __init__(self) -> None:
        self._marks: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def note(self, time_ms: int, ends: Mapping[int, int]) -> None:
        """`time_ms` must have been read before the ends were asked for."""
        for partition, end in ends.items():
            marks = self._marks[partition]
            while marks and marks[-1][0] >= end:
                marks.pop()
            marks.append((end, time_ms))
            if len(marks) > _MAX_MARKS:
                del marks[1:-1:2]

    def read_through(self, offsets: Mapping[int, int]) -> dict[int, int]:
        """The latest time that each of these next offsets has passed. One that has passed none is left out."""
        passed = {partition: self._passed(partition, offset) for partition, offset in offsets.items()}
        return {
            partition: self._marks[partition][count - 1][1] for partition, count in passed.items() if count
        }

    def forget(self, offsets: Mapping[int, int]) -> None:
        """Drops the marks that these offsets have passed."""
        for partition, offset in offsets.items():
            del self._marks[partition][: self._passed(partition, offset)]

    def _passed(self, partition: int, offset: int) -> int:
        return bisect_right(self._marks[partition], offset, key=lambda mark: mark[0])
