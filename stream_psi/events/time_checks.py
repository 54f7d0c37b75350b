"""Which event times can be believed."""

from stream_psi.clock import HOUR_MS
from stream_psi.events.columns import Floats, Ints, Mask

MAX_AHEAD_MS = HOUR_MS
# The year 2000. Seconds that were taken for milliseconds land in January 1970.
EARLIEST_MS = 946_684_800_000

REASONS = {
    "no_time": "its time is absent or unreadable; check `time.field` and `time.unit`",
    "future_time": "its time is over `max_skew` ahead of the record's timestamp, or an hour ahead of this clock",
    "old_time": "its time is older than any pane that is kept; check the producer's clock and `time.unit`",
}


def invalid_times(times_ms: Floats | Ints, stamps_ms: Ints, now_ms: int, max_skew_ms: int) -> dict[str, Mask]:
    """For each reason, which events it rejects. `stamps_ms` are the records' timestamps, negative if absent."""
    absent = (times_ms != times_ms) | (times_ms == -1)
    skewed = (stamps_ms >= 0) & (times_ms - max_skew_ms > stamps_ms)
    future = skewed | (times_ms > now_ms + MAX_AHEAD_MS)
    return {
        "no_time": absent,
        "future_time": future,
        "old_time": (times_ms < EARLIEST_MS) & ~absent & ~future,
    }
