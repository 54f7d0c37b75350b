"""The contract of `Client`, which both real clients and the one in memory keep."""

from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from stream_psi.config.services import KafkaSettings
from stream_psi.consumer.client import OffsetAndTimestamp, PositionLost
from stream_psi.consumer.connect import connect
from stream_psi.consumer.memory import MemoryClient, MemoryTopic
from tests.support import wait_for
from tests.support.reading import Reader

THEN = 1_700_000_000_000


@pytest.fixture(params=["memory", "kafka-python", "librdkafka"])
def topic(request):
    """Two partitions, and a client of them."""
    if request.param == "memory":
        log = MemoryTopic(2)
        yield SimpleNamespace(
            client=MemoryClient(log),
            send=lambda values, partition, timestamp_ms: log.send(partition, values, timestamp_ms),
            delete=lambda partition, before: log.trim(partition, len(log.logs[partition]) - before),
        )
        return
    kafka = request.getfixturevalue("kafka")
    name = kafka.create_topic(2)
    with closing(
        connect(KafkaSettings(bootstrap_servers=kafka.address, client=request.param), name)
    ) as client:
        yield SimpleNamespace(
            client=client, send=partial(kafka.send, name), delete=partial(kafka.delete_records, name)
        )


def numbered(count):
    return [b"%d" % number for number in range(count)]


def test_offsets_are_found_by_end_and_by_time(topic):
    for later in (0, 1000, 2000):
        topic.send(numbered(10), 0, THEN + later)
    topic.delete(0, 5)
    client = topic.client
    assert client.describe() == client.describe()
    assert client.describe().partitions == (0, 1)
    assert client.start_offsets([0, 1]) == {0: 5, 1: 0}
    assert client.end_offsets([0, 1]) == {0: 30, 1: 0}
    assert client.end_offsets([]) == {}
    assert client.first_since([0, 1], 0) == {0: OffsetAndTimestamp(5, THEN)}
    assert client.first_since([0, 1], THEN + 1) == {0: OffsetAndTimestamp(10, THEN + 1000)}
    assert client.first_since([0, 1], THEN + 2001) == {}


def test_every_record_comes_once_and_in_order_with_its_time(topic):
    values = [*numbered(25_000), None, b"", b"\xff" * 900_000]
    topic.send(values, 0, THEN)
    topic.send(numbered(5), 1, THEN + 1)
    reader = Reader(topic.client, {1: 3}).until({0: len(values), 1: 5})
    assert reader.read[0] == [(offset, THEN, value) for offset, value in enumerate(values)]
    assert reader.read[1] == [(3, THEN + 1, b"3"), (4, THEN + 1, b"4")]
    assert topic.client.poll(0.05) is None


def test_positions_follow_what_was_returned_across_seeks_either_way(topic):
    topic.send([b"x" * 200] * 30_000, 0, THEN)
    client = topic.client
    assert client.owned(client.describe().partitions) == {0, 1}
    for offset in (20_000, 7, 29_000, 7, 0):
        client.seek({0: offset, 1: 0})
        assert client.positions() == {0: offset, 1: 0}
        offsets = wait_for(lambda: client.poll(1), interval=0).locate()[1].tolist()
        assert offsets == list(range(offset, offset + len(offsets)))
        assert client.positions() == {0: offset + len(offsets), 1: 0}


@pytest.mark.parametrize("offset", [2, 50], ids=["deleted", "past the end"])
def test_an_offset_outside_the_log_is_never_skipped(topic, offset):
    topic.send(numbered(10), 0, THEN)
    topic.delete(0, 5)
    client = topic.client
    client.owned(client.describe().partitions)
    client.seek({0: offset, 1: 0})
    with pytest.raises(PositionLost):
        wait_for(lambda: client.poll(1), interval=0)
    assert Reader(client, {0: 8}).until({0: 10, 1: 0}).values(0) == [b"8", b"9"]
