"""The Kafka client built on kafka-python, which a plain install uses."""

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
from stream_psi.consumer.kafka_python_workarounds import ClientFactory, Membership, typed_option
from stream_psi.consumer.options import dotted_options
from stream_psi.consumer.security import Tokens, revealed, tls_context
from stream_psi.events.columns import Ints

_POSITION_LOST = (errors.OffsetOutOfRangeError, errors.LogTruncationError, errors.NoOffsetForPartitionError)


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
            **dict(typed_option(name, text) for name, text in (TUNING | dotted_options(settings)).items()),
            **_security(settings, self._tokens),
            "bootstrap_servers": [server.strip() for server in settings.bootstrap_servers.split(",")],
            "group_id": settings.group_id,
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "allow_auto_create_topics": False,
            "auto_offset_reset": "none",
            "partition_assignment_strategy": [RangePartitionAssignor],
        }
        self._admin: Any = None
        self._reading: list[TopicPartition] = []
        self._factory = ClientFactory(self._errors)

    def _administrator(self) -> Any:
        if self._admin is None:
            self._admin = self._factory.build(KafkaAdminClient, self._config)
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
        self._consumer = self._factory.build(KafkaConsumer, self._config)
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
        self._factory.close()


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
