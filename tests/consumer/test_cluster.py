"""What only a real cluster has: codecs, transactions, groups, changing topics and outages."""

import socket
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions

from stream_psi.config.services import KafkaSettings
from stream_psi.consumer import cluster
from stream_psi.consumer.client import PositionLost
from stream_psi.consumer.connect import connect
from stream_psi.errors import InputError, ServiceError
from tests.support import free_port, wait_for
from tests.support.reading import Reader


@pytest.fixture
def client_of(kafka, library):
    with ExitStack() as clients:

        def client_of(topic, **settings):
            settings = KafkaSettings(**{"bootstrap_servers": kafka.address, "client": library, **settings})
            return clients.enter_context(closing(connect(settings, topic)))

        yield client_of


def test_every_compression_codec_is_read(kafka, client_of):
    topic, sent = kafka.create_topic(1), []
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        values = [f"{codec} {number} {'x' * 500}".encode() for number in range(1000)]
        kafka.send(topic, values, producer=kafka.producer({"compression.type": codec}))
        sent += values
    assert Reader(client_of(topic)).until({0: len(sent)}).values(0) == sent


def test_only_committed_records_are_read_and_markers_move_the_position(kafka, client_of):
    topic = kafka.create_topic(1)
    producer = kafka.producer({"transactional.id": topic})
    producer.init_transactions(60)
    for value, end in ((b"kept", producer.commit_transaction), (b"aborted", producer.abort_transaction)):
        producer.begin_transaction()
        kafka.send(topic, [value] * 3, producer=producer)
        end(60)
    reader = Reader(client_of(topic)).until({0: 8})

    producer.begin_transaction()
    kafka.send(topic, [b"open"] * 2, producer=producer)
    assert reader.client.end_offsets([0]) == {0: 10}
    assert reader.client.poll(0.7) is None
    assert reader.client.positions() == {0: 8}

    producer.commit_transaction(60)
    assert reader.until({0: 11}).values(0) == [b"kept"] * 3 + [b"open"] * 2


def test_an_added_partition_and_a_recreated_topic_are_noticed_and_read(kafka, client_of):
    topic = kafka.create_topic(1)
    kafka.send(topic, [b"old"] * 2)
    reader = Reader(client_of(topic)).until({0: 2})
    first = reader.client.describe()

    kafka.add_partitions(topic, 2)
    kafka.send(topic, [b"added"], 1)
    assert (reader.client.describe().id, reader.client.describe().partitions) == (first.id, (0, 1))
    with pytest.raises(PositionLost):
        reader.client.poll(0)
    assert reader.until({0: 2, 1: 1}).values(1) == [b"added"]

    kafka.delete_topic(topic)
    kafka.create_topic(1, topic)
    kafka.send(topic, [b"new"] * 5)
    assert reader.client.describe().id != first.id
    assert reader.until({0: 5}).values(0) == [b"new"] * 5


def test_both_libraries_give_a_topic_the_same_id(kafka, client_of):
    topic = kafka.create_topic(1)
    assert client_of(topic).describe() == client_of(topic, client="kafka-python").describe()


def settle(readers, is_settled):
    """Turns each reader on its own thread, since a rebalance waits for every member."""
    stop, positions = threading.Event(), {}

    def turn(reader):
        while not stop.wait(0.02):
            positions[reader] = reader.turn()

    threads = [threading.Thread(target=turn, args=[reader]) for reader in readers]
    for thread in threads:
        thread.start()
    try:
        wait_for(
            lambda: is_settled([positions.get(reader) or {} for reader in readers]), explain=lambda: positions
        )
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def test_a_group_shares_partitions_and_its_own_offsets_are_never_used(kafka, client_of):
    topic, other, group = kafka.create_topic(4), kafka.create_topic(1), uuid.uuid4().hex
    for partition in range(4):
        kafka.send(topic, [b"%d" % offset for offset in range(10)], partition)
    kafka.send(other, [b"other"])
    stored = dict.fromkeys(range(4), 7)

    first = Reader(client_of(topic, group_id=group), stored).until(dict.fromkeys(range(4), 10))
    first.client.commit(dict.fromkeys(range(4), 2))

    def committed():
        answer = kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group]
        return [key.offset for key in answer.result(60).topic_partitions]

    wait_for(lambda: first.turn() and committed() == [2] * 4)

    # The first member leads the group, and must also share out a topic that it does not read.
    second = Reader(client_of(topic, group_id=group, client="kafka-python"), stored)
    third = Reader(client_of(other, group_id=group))
    settle([first, second, third], lambda at: [list(own.values()) for own in at] == [[10, 10], [10, 10], [1]])
    assert first.owned | second.owned == {0, 1, 2, 3}
    for reader in (first, second):
        assert {p: reader.values(p) for p in reader.read} == {p: [b"7", b"8", b"9"] for p in reader.owned}


def test_a_join_is_finished_however_short_the_polls(kafka, client_of):
    topics, group = [kafka.create_topic(1) for _ in range(3)], uuid.uuid4().hex
    readers = [Reader(client_of(topic, group_id=group), poll_s=0) for topic in topics]
    settle(readers, lambda positions: positions == [{0: 0}] * 3)


def test_a_misspelt_topic_gets_the_nearest_name_and_is_not_created(kafka, client_of):
    topic = kafka.create_topic(1)
    with pytest.raises(ServiceError, match=f"does not exist. Did you mean '{topic}'"):
        client_of(topic[:-1]).describe()
    assert topic[:-1] not in kafka.admin.list_topics(timeout=60).topics


def test_a_closed_port_is_explained_and_leaves_no_thread(library, monkeypatch):
    monkeypatch.setattr(cluster, "TIMEOUT_S", 2)
    address, before = f"127.0.0.1:{free_port()}", set(threading.enumerate())
    with (
        closing(connect(KafkaSettings(bootstrap_servers=address, client=library), "scores")) as client,
        pytest.raises(ServiceError, match=f"at {address}: the connection was refused"),
    ):
        client.describe()
    wait_for(lambda: set(threading.enumerate()) <= before)


def test_a_server_that_never_answers_is_an_error_and_not_a_hang(library, monkeypatch):
    monkeypatch.setattr(cluster, "TIMEOUT_S", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        settings = KafkaSettings(bootstrap_servers=address, client=library, security_protocol="SSL")
        with (
            closing(connect(settings, "scores")) as client,
            pytest.raises(ServiceError, match="no broker answered"),
        ):
            client.describe()


def test_auto_takes_librdkafka_only_where_it_is_installed(monkeypatch):
    def chosen(client):
        with closing(connect(KafkaSettings(client=client), "scores")) as made:
            return type(made).__name__

    assert chosen("auto") == "Librdkafka"
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert chosen("auto") == "KafkaPython"
    with pytest.raises(InputError, match="'fast' extra"):
        chosen("librdkafka")


def test_a_client_imports_neither_the_other_library_nor_pandas():
    script = "import sys, stream_psi.consumer.librdkafka; print(*sys.modules.keys() & {'kafka', 'pandas', 'pyarrow'})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
