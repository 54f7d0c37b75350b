"""The pass-through of `kafka.options` to a client library."""

import re

from stream_psi.config.services import KafkaSettings
from stream_psi.errors import InputError

_RESERVED = {
    r"bootstrap\.servers|metadata\.broker\.list": "set kafka.bootstrap_servers instead",
    r"group\.id": "set kafka.group_id instead",
    r"security\.protocol": "set kafka.security_protocol instead",
    r"(enable\.)?sasl\..*": "use the kafka.sasl section instead",
    r"(enable\.)?ssl\.(ca|cert|key|password|context|check|endpoint).*": (
        "use the kafka.tls section instead; certificates and host names are always checked"
    ),
    r"isolation\.level|auto\.(offset|commit)\..*|enable\.(auto\..*|partition\.eof)|(key|value)\.deserializer"
    r"|allow\.auto\.create\.topics|partition\.assignment\.strategy"
    r"|group\.(protocol.*|instance\.id|remote\..*)": ("exact counts depend on it, so remove it"),
}


def dotted_options(settings: KafkaSettings) -> dict[str, str]:
    """Returns `kafka.options` under dotted names, such as `session.timeout.ms`, and refuses reserved ones."""
    options = {}
    for written, value in settings.options.items():
        # librdkafka also takes a topic's settings, such as auto.offset.reset, after "topic.".
        name = written.lower().replace("_", ".")
        for pattern, remedy in _RESERVED.items():
            if re.fullmatch(rf"(topic\.)?({pattern})", name):
                raise InputError(f"kafka.options cannot set {written!r}: {remedy}.")
        options[name] = value.get_secret_value()
    return options
