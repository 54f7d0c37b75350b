"""Chooses the Kafka client library, and imports only that one."""

from importlib.util import find_spec

from stream_psi.config.services import KafkaSettings
from stream_psi.consumer.client import Client
from stream_psi.errors import missing_extra


def connect(settings: KafkaSettings, topic: str) -> Client:
    """Raises `InputError` for settings that cannot work. The first `describe` tries the cluster."""
    has_librdkafka = find_spec("confluent_kafka") is not None
    if settings.client == "librdkafka" and not has_librdkafka:
        raise missing_extra("fast", "kafka.client: librdkafka")
    if settings.client != "kafka-python" and has_librdkafka:
        from stream_psi.consumer.librdkafka import Librdkafka

        return Librdkafka(settings, topic)
    from stream_psi.consumer.kafka_python import KafkaPython

    return KafkaPython(settings, topic)
