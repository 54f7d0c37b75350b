"""What decoding a batch of messages gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stream_psi.events.columns import Columns, Floats, Indices

# Every reason for which the decoder turns a record away, with the words that a log line uses for it.
REASONS = {
    "empty": "the message is null or empty",
    "malformed": "the message cannot be read in the monitor's `format`",
    "not_an_object": "the message or row is not an object",
    "over_limit": "the message is past a limit on size, nesting or rows",
    "no_rows": "there are no rows at the `rows` path",
    "unknown_schema": "the registry has no usable schema under the message's ID",
    "filtered": "it does not match `where` or `message_type`",
}


@dataclass(frozen=True)
class Events:
    """The events in a batch. Each message gives one event or rejection, or one for each of its rows.

    `messages[event]` is the position in the batch of the message that an event came from, and never falls.
    `times_ms[event]` is the declared time field, NaN where it is absent or unreadable, or None if there is no
    such field. `rejected` gives, for each reason that occurred, a message's position for each rejection.
    """

    columns: Columns
    messages: Indices
    times_ms: Floats | None
    rejected: Mapping[str, Sequence[int]]
