"""The client of a plain install: kafka-python."""

import logging
from collections import deque
from collections.abc import Collection, Mapping
from itertools import chain
from operator import attrgetter
from typing import Any
from uuid import UUID

import numpy as np
from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_psi.config.services import KafkaSettings
from stream_psi.consumer.client import OffsetAndTimestamp, PositionLost, Records, Topic
from stream_psi.consumer.cluster import TIMEOUT_S, TUNING, ClusterClient
from stream_psi.consumer.kafka_python_group import Membership
from stream_psi.consumer.options import dotted_options
from stream_psi.consumer.security import Tokens, revealed, tls_context
from stream_psi.errors import InputError, suggestion
from stream_psi.events.columns import Ints

_POSITION_LOST = (errors.OffsetOutOfRangeError, errors.LogTruncationError, errors.NoOffsetForPartitionError)


def _only_login_steps(record: logging.LogRecord) -> bool:
    """Passes warnings, and of other lines only the names of SASL's messages.

    The library drops a refusal that arrives together with the hang-up. The last step tells which.
    """
    if record.levelno >= logging.WARNING:
        return True
    kinds = [type(argument).__name__ for argument in record.args or ()]
    record.msg, record.args = " ".join(kind for kind in kinds if kind.startswith("Sasl")), ()
    return bool(record.msg)


# The library logs every retry, its passwords at debug level, and the bytes of a reply that it cannot parse.
_LIBRARY_LOG = logging.getLogger("kafka")
_LIBRARY_LOG.propagate = False
_LIBRARY_LOG.setLevel(logging.WARNING)
_CONNECTION_LOG = logging.getLogger("kafka.net.connection")
_CONNECTION_LOG.addFilter(_only_login_steps)
_CONNECTION_LOG.setLevel(logging.DEBUG)


class KafkaPython(ClusterClient):
    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        super().__init__(settings, topic)
        self._config: dict[str, Any] = {
            # A poll should take a whole fetch. If it leaves some, the next fetch is for the other partitions
            # alone, and waits for them while the busy one has more.
            "max_poll_records": 40_000,
            "metrics_enabled": False,
            "metadata_max_age_ms": 30_000,
            "bootstrap_timeout_ms": TIMEOUT_S * 1000,
            **dict(_typed(name, text) for name, text in (TUNING | dotted_options(settings)).items()),
            **_security(settings, self._tokens),
            "bootstrap_servers": [server.strip() for server in settings.bootstrap_servers.split(",")],
            "group_id": settings.group_id,
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "allow_auto_create_topics": False,
            "auto_offset_reset": "none",
            "partition_assignment_strategy": [RangePartitionAssignor],
            "kafka_client": self._open_network,
        }
        self._admin: Any = None
        self._networks: list[Any] = []
        self._reading: list[TopicPartition] = []
        # A failed login or handshake is only logged: the caller just sees a timeout.
        self._log_capture = LogCapture(self._errors)
        _LIBRARY_LOG.addHandler(self._log_capture)

    def _open_network(self, **settings: Any) -> Any:
        """Kept so as to be closed: a constructor that cannot reach Kafka leaves its thread running."""
        self._networks.append(KafkaConsumer.DEFAULT_CONFIG["kafka_client"](**settings))
        return self._networks[-1]

    def _built(self, kind: Any) -> Any:
        try:
            return kind(
                **{name: value for name, value in self._config.items() if name in kind.DEFAULT_CONFIG}
            )
        except (errors.KafkaConfigurationError, ValueError, TypeError):
            raise InputError(
                "kafka-python cannot use these settings. "
                "Check that kafka.bootstrap_servers is HOST:PORT, and the values in kafka.options."
            ) from None

    def _administrator(self) -> Any:
        if self._admin is None:
            self._admin = self._built(KafkaAdminClient)
        return self._admin

    def _look_up(self) -> tuple[Topic, Collection[str]] | None:
        [found] = self._administrator().describe_topics([self._topic])
        if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            return None
        if found["error_code"]:
            raise errors.for_code(found["error_code"])()
        partitions = sorted(partition["partition_index"] for partition in found["partitions"])
        topic_id = UUID(str(found.get("topic_id") or UUID(int=0)))
        return Topic(topic_id.hex, tuple(partitions)), found.get("authorized_operations") or ()

    def _topic_names(self) -> Collection[str]:
        return list(self._administrator().list_topics())

    def _try_group(self) -> None:
        self._administrator().list_group_offsets({self._settings.group_id: [TopicPartition(self._topic, 0)]})

    def _list_offsets(self, partitions: Collection[int], time_ms: int) -> dict[int, OffsetAndTimestamp]:
        wanted = {TopicPartition(self._topic, partition): time_ms for partition in partitions}
        found = self._administrator().list_partition_offsets(wanted, timeout_ms=TIMEOUT_S * 1000)
        return {
            key.partition: OffsetAndTimestamp(place.offset, place.timestamp) for key, place in found.items()
        }

    def _open_consumer(self) -> None:
        self._consumer = self._built(KafkaConsumer)
        # A join may have to wait out a dead member's session.
        self._membership = Membership(
            self._consumer, self._rebalanced, 2 * self._config["session_timeout_ms"]
        )
        if self._settings.group_id:
            self._consumer.subscribe([self._topic], listener=self._membership)
            # This waits for the topic's metadata. A leader that lacks it shares out nothing, and joins again.
            self._consumer.beginning_offsets([TopicPartition(self._topic, 0)], TIMEOUT_S * 1000)

    def _seek(self, offsets: Mapping[int, int]) -> None:
        self._reading = [TopicPartition(self._topic, partition) for partition in offsets]
        if not self._settings.group_id:
            self._consumer.assign(self._reading)
        # The group may know of a partition before the caller does.
        self._consumer.pause(*self._consumer.assignment())
        self._consumer.resume(*self._reading)
        for key in self._reading:
            self._consumer.seek(key, int(offsets[key.partition]))

    def _poll(self, timeout_s: float) -> Records | None:
        if self._membership.is_joining:
            if not self._membership.join(timeout_s):
                self._stop_reading()
            return None
        try:
            fetched = self._consumer.poll(timeout_ms=timeout_s * 1000)
        except _POSITION_LOST:
            raise PositionLost from None
        if not fetched:
            return None
        records = list(chain.from_iterable(fetched.values()))

        def column(name: str) -> Ints:
            return np.fromiter(map(attrgetter(name), records), np.int64, len(records))

        values = list(map(attrgetter("value"), records))
        return Records(values, column("timestamp"), lambda: (column("partition"), column("offset")))

    def _positions(self) -> dict[int, int]:
        try:
            # With no time to wait, this gives a position that a new leader has yet to confirm.
            return {key.partition: self._consumer.position(key, timeout_ms=0) for key in self._reading}
        except _POSITION_LOST:
            raise PositionLost from None

    def _commit(self, offsets: Mapping[int, int]) -> None:
        self._consumer.commit_async(
            {
                TopicPartition(self._topic, at): OffsetAndMetadata(offset, "", -1)
                for at, offset in offsets.items()
            }
        )

    def _close_consumer(self) -> None:
        self._reading = []
        self._membership.leave()
        self._consumer.close(autocommit=False, timeout_ms=2000)

    def _disconnect(self) -> None:
        _LIBRARY_LOG.removeHandler(self._log_capture)
        for network in self._networks:
            network.close()


class LogCapture(logging.Handler):
    def __init__(self, messages: deque[str]) -> None:
        super().__init__()
        self._errors = messages

    def emit(self, record: logging.LogRecord) -> None:
        self._errors.append(record.getMessage()[:500])


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def token(self) -> str:
        return self._tokens.current()


def _security(settings: KafkaSettings, tokens: Tokens | None) -> dict[str, object]:
    security: dict[str, object] = {"security_protocol": settings.protocol}
    if settings.protocol.endswith("SSL"):
        security["ssl_context"] = tls_context(settings.tls)
    if sasl := settings.sasl:
        security |= {
            "sasl_mechanism": sasl.mechanism,
            "sasl_plain_username": sasl.username,
            "sasl_plain_password": revealed(sasl.password),
            "sasl_oauth_token_provider": tokens and _TokenProvider(tokens),
        }
    return security


def _typed(dotted: str, text: str) -> tuple[str, object]:
    """The library wants each setting under its Python name, and in the type of its default."""
    name, defaults = dotted.replace(".", "_"), KafkaConsumer.DEFAULT_CONFIG
    if name not in defaults or not isinstance(defaults[name], str | int | None):
        known = (name.replace("_", ".") for name in defaults)
        raise InputError(f"kafka.options: kafka-python has no setting {dotted!r}.{suggestion(dotted, known)}")
    try:
        if isinstance(defaults[name], bool):
            return name, {"true": True, "false": False}[text.lower()]
        return name, int(text) if isinstance(defaults[name], int) or name.endswith("_bytes") else text
    except (KeyError, ValueError):
        kind = "true or false" if isinstance(defaults[name], bool) else "a whole number"
        raise InputError(f"kafka.options: {dotted} must be {kind}.") from None
