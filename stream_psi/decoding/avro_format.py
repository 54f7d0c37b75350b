"""Avro messages: behind the Schema Registry's header, or bare with a local schema file."""

import json
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from stream_psi.config.monitor import MessageSettings
from stream_psi.config.services import RegistrySettings
from stream_psi.decoding.message_format import Format, Rejected, filter_out, is_named
from stream_psi.decoding.registry import HEADER_BYTES, Readers, RegistryClient, Schema
from stream_psi.errors import InputError

MAX_DECIMAL_BYTES = 128

_read_decimal = LOGICAL_READERS["bytes-decimal"]


class Avro(Format):
    """Reads Avro. Each message is read with the schema that wrote it, so schemas may evolve in any way."""

    def __init__(self, message: MessageSettings, registry: RegistrySettings | None) -> None:
        LOGICAL_READERS["bytes-decimal"] = _read_short_decimal
        if message.schema_file:
            self.parse = _from_file(message.schema_file, message.message_type)
        else:
            readers = Readers(
                RegistryClient(registry, "AVRO"), lambda schema: _reader(schema, message.message_type)
            )
            self.parse = lambda value: readers[value[:HEADER_BYTES]](value[HEADER_BYTES:])


def _from_file(path: Path, record_name: str | None) -> Callable[[bytes], object]:
    try:
        read = _reader(Schema(path.read_text(encoding="utf-8-sig"), {}), record_name)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception as error:
        raise InputError(f"{path} is not a usable Avro schema (.avsc): {str(error)[:300]}.") from None
    if read is filter_out:
        raise InputError(f"{path} is not the schema of a record {record_name!r}. Remove `message_type`.")
    return read


def _reader(schema: Schema, record_name: str | None) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    for text in schema.references.values():
        fastavro.parse_schema(json.loads(text), named)
    root = json.loads(schema.text)
    if not (isinstance(root, dict) and root.get("type") == "record"):
        # fastavro keeps referenced types with a record only, and a record of one field adds no bytes.
        record = {"type": "record", "name": "StreamPsiRoot", "fields": [{"name": "root", "type": root}]}
        read_record = _reader(Schema(json.dumps(record), schema.references), None)
        return lambda body: read_record(body)["root"]
    parsed: Any = fastavro.parse_schema(root, named)
    if record_name and not is_named(parsed["name"], record_name):
        return filter_out
    if any(_has_endless_array(part, named) for part in named.values()):
        raise ValueError("it has an array whose items take no bytes, so a short message could hold billions")

    def read(body: bytes) -> Any:
        stream = BytesIO(body)
        document = fastavro.schemaless_reader(stream, parsed)
        # Avro has no tags, so bytes left over are the only sign of the wrong schema.
        if stream.read(1):
            raise Rejected("malformed")
        return document

    return read


def _has_endless_array(node: Any, named: dict[str, Any]) -> bool:
    if isinstance(node, list):
        return any(_has_endless_array(part, named) for part in node)
    if not isinstance(node, dict):
        return False
    if node["type"] == "array" and _takes_no_bytes(node["items"], named):
        return True
    return _has_endless_array([node.get(key) for key in ("type", "items", "values", "fields")], named)


def _takes_no_bytes(node: Any, named: dict[str, Any]) -> bool:
    if isinstance(node, str):
        return node == "null" or (node in named and _takes_no_bytes(named[node], named))
    if isinstance(node, list):
        return False
    if "fields" in node:
        return all(_takes_no_bytes(field["type"], named) for field in node["fields"])
    return bool(node["type"] == "null" or node.get("size") == 0)


def _read_short_decimal(data: bytes, *schemas: Any) -> Any:
    """Reads a decimal unless it is very long, since the time to read one grows with the square of its length."""
    if len(data) > MAX_DECIMAL_BYTES:
        raise Rejected("over_limit")
    return _read_decimal(data, *schemas)
