"""Fetches schemas from a Confluent-compatible Schema Registry, and picks the reader for a message's header."""

import base64
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from typing import Generic, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

import msgspec

from stream_psi.config.services import RegistrySettings
from stream_psi.consumer.security import revealed, tls_context
from stream_psi.decoding.message_format import Rejected
from stream_psi.errors import InputError, ServiceError

HEADER_BYTES = 5
TIMEOUT_S = 5
MAX_ANSWER_BYTES = 16 * 2**20
MAX_REFERENCES = 1000
MAX_SCHEMAS = 1000
MAX_UNKNOWN_IDS = 100_000
# A registry's replica may hear of a new schema a moment late, so its "no" is not kept for long.
UNKNOWN_FOR_S = 2
MISSES_AT_ONCE = 200
MISSES_PER_S = 20

# The API's codes for no such subject, version and schema. A bare 404 may be a wrong URL or a proxy's.
_NOT_FOUND = (40401, 40402, 40403)

log = logging.getLogger(__name__)
Reader = TypeVar("Reader")


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


@dataclass(frozen=True)
class Schema:
    """A schema's text. `references` gives the text of each import by name, after the imports that it needs."""

    text: str
    references: dict[str, str]


def schema_id(header: bytes) -> int:
    """The schema ID in a header. Raises Rejected unless it is a zero byte and a 32-bit ID that is not negative."""
    if len(header) < HEADER_BYTES or header[0] != 0 or header[1] >= 0x80:
        raise Rejected("malformed")
    return int.from_bytes(header)


class RegistryClient:
    """Fetches schemas from a Schema Registry. It makes no request until it is asked for a schema."""

    def __init__(self, settings: RegistrySettings | None, kind: str) -> None:
        """`kind` is AVRO or PROTOBUF."""
        if settings is None:
            raise InputError(
                f"format {kind.lower()} needs a schema. Add `schema_registry: {{url: ...}}` to the config,"
                " or give the monitor a `schema_file`."
            )
        url = urlsplit(settings.url.get_secret_value())
        self._kind = kind
        self._url = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
        self._tls = tls_context(settings.tls, "schema_registry.tls") if settings.tls else None
        username = settings.username or unquote(url.username or "")
        password = revealed(settings.password) or unquote(url.password or "")
        self._basic = base64.b64encode(f"{username}:{password}".encode()).decode() if username else None

    def schema(self, number: int) -> Schema:
        """The schema with an ID. Raises LookupError if there is none, ValueError if it is unusable, or ServiceError."""
        path = f"schemas/ids/{number}"
        answer = self._get(path, {})
        if (answer.schema_type or "AVRO") != self._kind:
            raise ValueError(f"it is not {self._kind.title()}")
        # Asked for only now, since a registry may refuse this form for other kinds of schema.
        form = {"format": "serialized"} if self._kind == "PROTOBUF" else {}
        if form:
            answer = self._get(path, form)
        references: dict[str, str] = {}
        self._add_references(answer, form | {"deleted": "true"}, references, set())
        return Schema(answer.schema, references)

    def _add_references(
        self, answer: _Answer, query: dict[str, str], references: dict[str, str], seen: set[str]
    ) -> None:
        for reference in answer.references or ():
            if reference.name in seen:
                continue
            seen.add(reference.name)
            if len(seen) > MAX_REFERENCES:
                raise ValueError(f"it has more than {MAX_REFERENCES:,} references")
            inner = self._get(f"subjects/{quote(reference.subject, '')}/versions/{reference.version}", query)
            self._add_references(inner, query, references, seen)
            references[reference.name] = inner.schema

    def _get(self, path: str, query: dict[str, str]) -> _Answer:
        request = Request(f"{self._url}/{path}?{urlencode(query)}".removesuffix("?"))
        request.add_header("Accept", "application/vnd.schemaregistry.v1+json, application/json")
        if self._basic:
            request.add_unredirected_header("Authorization", f"Basic {self._basic}")
        try:
            try:
                with urlopen(request, timeout=TIMEOUT_S, context=self._tls) as response:
                    return msgspec.json.decode(response.read(MAX_ANSWER_BYTES), type=_Answer)
            except HTTPError as refusal:
                with refusal:
                    if refusal.code != 404:
                        raise
                    code = msgspec.json.decode(refusal.read(MAX_ANSWER_BYTES), type=_Refusal).error_code
            if code in _NOT_FOUND:
                raise LookupError("the registry lacks it, or a schema that it refers to")
            problem = "answered 404. Check the URL's path"
        except HTTPError as refusal:
            remedy = "Check its username and password" if refusal.code in (401, 403) else "Check its health"
            problem = f"answered {refusal.code}. {remedy}"
        except (ValueError, RecursionError, msgspec.DecodeError):
            problem = "did not answer as a Schema Registry does. Check the URL"
        except (OSError, HTTPException) as error:
            problem = f"cannot be reached: {getattr(error, 'reason', None) or type(error).__name__}"
        raise ServiceError(f"The schema registry at {self._url} {problem}.")


class Readers(dict[bytes, Reader], Generic[Reader]):
    """`readers[header]` is made on first use from the schema that the header names.

    Raises Rejected if the registry has said that there is none to use, or else ServiceError.
    """

    def __init__(
        self,
        registry: RegistryClient,
        make: Callable[[Schema], Reader],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._registry, self._make, self._clock = registry, make, clock
        self._unknown_until: dict[int, float] = {}
        self._misses_left, self._refilled = float(MISSES_AT_ONCE), clock()

    def __missing__(self, header: bytes) -> Reader:
        number, now = schema_id(header), self._clock()
        self._misses_left = min(MISSES_AT_ONCE, self._misses_left + (now - self._refilled) * MISSES_PER_S)
        self._refilled = now
        until = self._unknown_until.get(number)
        # New IDs get the request budget before known misses do, so that a batch full of garbage still ends.
        if until is not None and (now < until or self._misses_left < MISSES_AT_ONCE / 2):
            raise Rejected("unknown_schema")
        if self._misses_left < 1:
            raise ServiceError(
                f"Many messages name schemas that the registry lacks. It is asked about {MISSES_PER_S} of them"
                " a second, and the monitor lags meanwhile. Check the monitor's `format` and the registry's URL."
            )
        try:
            reader = self._make(self._registry.schema(number))
        except ServiceError:
            raise
        except Exception as error:
            # An ID that does not exist is only garbage, but a real schema's author needs to know the fault.
            if until is None and type(error) is not LookupError:
                log.warning("Schema %d cannot be used: %s", number, str(error)[:500])
            self._misses_left -= 1
            if len(self._unknown_until) >= MAX_UNKNOWN_IDS:
                self._unknown_until.clear()
            self._unknown_until[number] = now + UNKNOWN_FOR_S
            raise Rejected("unknown_schema") from None
        if len(self) >= MAX_SCHEMAS:
            del self[next(iter(self))]
        self[header] = reader
        return reader
