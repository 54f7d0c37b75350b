"""What the two real clients share: deadlines, explained failures, and who owns which partition."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from stream_psi.config.services import KafkaSettings
from stream_psi.consumer import diagnosis
from stream_psi.consumer.client import OffsetAndTimestamp, PositionLost, Records, Topic
from stream_psi.consumer.security import Tokens
from stream_psi.errors import InputError, ServiceError, suggestion

T = TypeVar("T")

TIMEOUT_S = 8.0
# The times that ask Kafka for a partition's ends.
EARLIEST, LATEST = -2, -1

# Settings that both libraries know by these names. `kafka.options` may change them.
TUNING = {
    "client.id": "stream-psi",
    "check.crcs": "true",
    # A dead replica's partitions move well within the default max_lag.
    "session.timeout.ms": "10000",
    "heartbeat.interval.ms": "1000",
    "max.poll.interval.ms": "60000",
    "reconnect.backoff.max.ms": "2000",
    # A trickle arrives in two batches a second, not record by record.
    "fetch.min.bytes": "65536",
    "fetch.max.bytes": str(2 << 20),
}


class ClusterClient(ABC):
    """The part of a `Client` that is the same for both libraries. A subclass supplies the library's calls.

    Questions about the topic use a separate connection, so that they never wait behind a fetch. The consumer is
    not opened until `owned` is called, so a client that only asks questions joins no group.
    """

    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        self._settings, self._topic = settings, topic
        sasl = settings.sasl
        self._tokens = Tokens(sasl, settings.tls) if sasl and sasl.mechanism == "OAUTHBEARER" else None
        self._errors: deque[str] = deque(maxlen=100)
        self._described: Topic | None = None
        self._is_reading = False
        # A rebalance puts a new set in `_assigned`, perhaps from a library's thread. `_owned` is the one that
        # the caller was last told of, and `_sought` the one for which it gave offsets.
        self._assigned: set[int] = set()
        self._owned = self._sought = self._assigned

    def describe(self) -> Topic:
        if self._tokens and not self._described:
            self._tokens.current()
        found = self._ask(self._look_up)
        if found is None:
            nearest = suggestion(self._topic, self._ask(self._topic_names))
            raise self._failure(f"the topic does not exist.{nearest or ' Check its name, or create it.'}")
        topic, operations = found
        # Some services that speak Kafka's protocol list no operations at all.
        if operations and "READ" not in operations:
            raise self._failure("permission to read the topic was refused. Grant Read on it.")
        if self._settings.group_id and not self._described:
            self._ask(self._try_group)
        if topic != self._described:
            # A new consumer knows nothing of a deleted topic, and its joining shares out new partitions.
            self._stop_reading()
        self._described = topic
        return topic

    def start_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        return {partition: place.offset for partition, place in self._find(partitions, EARLIEST).items()}

    def end_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        return {partition: place.offset for partition, place in self._find(partitions, LATEST).items()}

    def first_since(self, partitions: Collection[int], time_ms: int) -> dict[int, OffsetAndTimestamp]:
        places = self._find(partitions, max(time_ms, 0))
        return {partition: place for partition, place in places.items() if place.offset >= 0}

    def owned(self, partitions: Collection[int]) -> set[int]:
        if not self._is_reading:
            self._ask(self._open_consumer)
            self._is_reading = True
        if not self._settings.group_id:
            self._assigned = set(partitions)
        self._owned = self._assigned
        if not self._owned:
            self._sought = self._owned
        return self._owned & set(partitions)

    def seek(self, offsets: Mapping[int, int]) -> None:
        self._while_holding(self._owned, lambda: self._seek(offsets))
        self._sought = self._owned

    def poll(self, timeout_s: float) -> Records | None:
        return self._while_holding(self._sought, lambda: self._poll(timeout_s))

    def positions(self) -> dict[int, int]:
        return self._while_holding(self._sought, self._positions)

    def commit(self, offsets: Mapping[int, int]) -> None:
        if self._settings.group_id and offsets and self._sought is self._assigned:
            with suppress(Exception):
                self._commit(offsets)

    def close(self) -> None:
        self._stop_reading()
        with suppress(Exception):
            self._disconnect()

    def _rebalanced(self, partitions: Collection[int]) -> None:
        self._assigned = set(partitions)

    def _stop_reading(self) -> None:
        if self._is_reading:
            with suppress(Exception):
                self._close_consumer()
        self._is_reading = False
        self._rebalanced(())

    def _while_holding(self, partitions: set[int], call: Callable[[], T]) -> T:
        """Returns `call()`, or raises `PositionLost` if the partitions were reassigned before it ended.

        After a rebalance the library chooses its own offsets, so what it read cannot be trusted.
        """
        try:
            if partitions is self._assigned:
                result = call()
        except (PositionLost, ServiceError):
            raise
        except Exception as error:
            if partitions is self._assigned:
                cause = diagnosis.refusal([repr(error), *self._recent_errors()], self._settings)
                raise self._failure(cause or f"reading failed with {self._name_of(error)}.") from None
        if partitions is not self._assigned:
            raise PositionLost
        return result

    def _find(self, partitions: Collection[int], time_ms: int) -> dict[int, OffsetAndTimestamp]:
        return self._ask(lambda: self._list_offsets(partitions, time_ms)) if partitions else {}

    def _ask(self, question: Callable[[], T]) -> T:
        """Returns `question()`, retrying until the deadline so that a change of leader is not a failure."""
        deadline = time.monotonic() + TIMEOUT_S
        self._recent_errors()
        self._errors.clear()
        answer = in_background(question)
        while not wait([answer], 0.1).done or answer.exception():
            error = answer.exception() if answer.done() else None
            if isinstance(error, InputError):
                raise error
            if error:
                self._errors.append(repr(error))
            if cause := diagnosis.refusal(self._recent_errors(), self._settings):
                raise self._failure(cause)
            if time.monotonic() > deadline:
                if self._tokens:
                    self._tokens.current()
                raise self._failure(diagnosis.outage(self._recent_errors(), self._settings))
            if error:
                time.sleep(0.2)
                answer = in_background(question)
        return answer.result()

    def _failure(self, cause: str) -> ServiceError:
        return ServiceError(
            f"Cannot read topic {self._topic!r} from Kafka at {self._settings.bootstrap_servers}: {cause}"
        )

    def _recent_errors(self) -> list[str]:
        return list(self._errors.copy())

    def _name_of(self, error: Exception) -> str:
        return type(error).__name__

    @abstractmethod
    def _look_up(self) -> tuple[Topic, Collection[str]] | None:
        """Returns the topic and the operations allowed on it, or None if there is no such topic."""

    @abstractmethod
    def _topic_names(self) -> Collection[str]: ...

    @abstractmethod
    def _try_group(self) -> None:
        """Asks about the group, which needs permission but changes nothing."""

    @abstractmethod
    def _list_offsets(self, partitions: Collection[int], time_ms: int) -> dict[int, OffsetAndTimestamp]:
        """Sends Kafka's ListOffsets request, which counts uncommitted records too."""

    @abstractmethod
    def _open_consumer(self) -> None:
        """Opens the consumer. In a group, it subscribes and reports each new assignment to `_rebalanced`."""

    @abstractmethod
    def _seek(self, offsets: Mapping[int, int]) -> None: ...

    @abstractmethod
    def _poll(self, timeout_s: float) -> Records | None: ...

    @abstractmethod
    def _positions(self) -> dict[int, int]: ...

    @abstractmethod
    def _commit(self, offsets: Mapping[int, int]) -> None: ...

    @abstractmethod
    def _close_consumer(self) -> None: ...

    @abstractmethod
    def _disconnect(self) -> None:
        """Ends every connection, and with them any question that still waits."""


def in_background(question: Callable[[], T]) -> Future[T]:
    """Runs `question` on a new thread, and returns its future.

    Neither library has a timeout for every step of connecting, so the caller must be free to stop waiting.
    """
    answer: Future[T] = Future()

    def ask() -> None:
        try:
            answer.set_result(question())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer
