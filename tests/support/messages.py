"""Writing messages in each format, and reading decoded columns back as plain lists."""

import io
import json
import math

import fastavro
from google.protobuf.message_factory import GetMessageClass

from stream_psi.config.monitor import MessageSettings
from stream_psi.config.services import RegistrySettings
from stream_psi.decoding import protobuf_schema
from stream_psi.decoding.decoder import Decoder
from stream_psi.events.columns import DictionaryColumn, label

INVALID = "invalid"


def decoder(columns, registry=None, **message):
    settings = RegistrySettings(url=registry.url) if registry else None
    return Decoder(MessageSettings(**message), columns, settings)


def decode(values, columns, registry=None, **message):
    """A value that is neither bytes nor None is sent as JSON."""
    values = [value if isinstance(value, bytes | None) else json.dumps(value).encode() for value in values]
    return decoder(columns, registry, **message).decode(values)


def plain(events):
    """Each column as labels or numbers, with None where a value is missing."""
    return {name: listed(column) for name, column in events.columns.items()}


def rejections(events):
    return {reason: messages.tolist() for reason, messages in events.rejected.items()}


def listed(column):
    if isinstance(column, DictionaryColumn):
        return [label(column.distinct[code]) for code in column.codes]
    invalid = [False] * len(column.values) if column.invalid is None else column.invalid
    return [
        INVALID if junk else None if math.isnan(value) else value
        for value, junk in zip(column.values.tolist(), invalid, strict=True)
    ]


def avro_record(name="Event", **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def avro_bytes(schema, record):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, record)
    return stream.getvalue()


def protobuf_class(path, source, name=None):
    path.write_text(source)
    return GetMessageClass(protobuf_schema.from_file(path, name))
