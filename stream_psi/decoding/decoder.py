"""Turns a batch of messages into columns: an event or a rejection for each message, or for each of its rows."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import chain, compress
from typing import Any

import numpy as np

from stream_psi.config.monitor import MessageSettings
from stream_psi.config.services import RegistrySettings
from stream_psi.decoding.decoded import Events
from stream_psi.decoding.json_format import Json, JsonSchema
from stream_psi.decoding.message_format import Format, Rejected
from stream_psi.decoding.packing import pack_categories, pack_numbers
from stream_psi.decoding.projection import Projection, gather
from stream_psi.errors import ServiceError, missing_extra
from stream_psi.events import paths
from stream_psi.events.columns import Column, DictionaryColumn, Indices, Mask, joined, take
from stream_psi.events.filters import matches
from stream_psi.events.paths import Steps
from stream_psi.events.times import times_ms, zone

MAX_MESSAGE_BYTES = 8 * 2**20
MAX_ROWS = 100_000

# Past this many values at once, Python's objects outgrow the processor's cache and take twice the time.
_PART_VALUES = 50_000


@dataclass(frozen=True)
class _Source:
    """Where a value is: at the first of `places` that holds one, in the row or else in the message."""

    places: tuple[Steps, ...]
    in_row: bool


@dataclass
class _Level:
    """The messages of a batch, or their rows: `messages[node]` is a position in the batch."""

    messages: Indices
    found: dict[Steps, list[Any]]
    kept: Mask = field(init=False)

    def __post_init__(self) -> None:
        self.kept = np.ones(len(self.messages), dtype=bool)

    def values(self, source: _Source) -> list[Any]:
        *others, values = (self.found[steps] for steps in source.places)
        for preferred in reversed(others):
            if preferred != [None] * len(preferred):
                values = [b if a is None else a for a, b in zip(preferred, values, strict=True)]
        return values


class Decoder:
    """`columns` tells for each name whether it is read only as numbers. Raises InputError."""

    def __init__(
        self, message: MessageSettings, columns: Mapping[str, bool], registry: RegistrySettings | None
    ) -> None:
        time = message.time
        for path in filter(None, (*message.fields.values(), *message.where, message.rows)):
            paths.parse(path)
        if time:
            paths.parse(time.field)
            zone(time.timezone)
        self._message, self._numeric = message, columns
        self._projection, self._row_projection = Projection(), Projection()
        self._rows = None
        if message.rows:
            whole = message.rows == paths.MESSAGE
            self._rows = _Source(((),) if whole else paths.anchored(message.rows)[1], in_row=False)
            for steps in self._rows.places:
                self._projection.at(steps).rows = self._row_projection
        self._columns = {
            name: self._want(message.fields.get(name, name), numeric) for name, numeric in columns.items()
        }
        self._where = {path: self._want(path, numeric=False) for path in message.where}
        self._time = self._want(time.field, numeric=False) if time else None
        self.format = _format(message, registry, self._projection)

    def _want(self, path: str, numeric: bool) -> _Source:
        at_message, places = paths.anchored(path)
        in_row = self._rows is not None and not at_message
        for steps in places:
            place = (self._row_projection if in_row else self._projection).at(steps)
            place.as_number |= numeric
            place.as_is |= not numeric
        return _Source(places, in_row)

    def decode(self, values: Sequence[bytes | None]) -> Events:
        """Raises only ServiceError, while the registry cannot be used. The same batch may then be tried again."""
        rejected: dict[str, list[int]] = defaultdict(list)
        size = max(256, _PART_VALUES // (len(self._columns) + 1))
        starts = range(0, len(values) or 1, size)
        parts = [self._decode_part(values[start : start + size], start, rejected) for start in starts]
        columns = {name: joined([part.columns[name] for part in parts]) for name in self._columns}
        times = [part.times_ms for part in parts if part.times_ms is not None]
        messages = np.concatenate([part.messages for part in parts])
        return Events(columns, messages, np.concatenate(times) if times else None, dict(rejected))

    def _decode_part(
        self, values: Sequence[bytes | None], start: int, rejected: dict[str, list[int]]
    ) -> Events:
        positions = np.arange(start, start + len(values))
        outer = events = self._level(self._parse(values), positions, rejected, in_row=False)
        if self._rows:
            rows, messages = _rows_of(outer, self._rows, rejected)
            events = self._level(rows, messages, rejected, in_row=True)
        kept = slice(None) if events.kept.all() else np.flatnonzero(events.kept)
        messages = events.messages[kept]
        in_outer = np.searchsorted(outer.messages, messages) if self._rows else kept

        def column(source: _Source, pack: Callable[[list[Any]], Column]) -> Column:
            level, chosen = (events, kept) if source.in_row else (outer, in_outer)
            packed = pack(level.values(source))
            return packed if isinstance(chosen, slice) else take(packed, chosen)

        columns = {
            name: column(source, pack_numbers if self._numeric[name] else pack_categories)
            for name, source in self._columns.items()
        }
        times = None
        if self._time and (time := self._message.time):
            moments = column(self._time, lambda values: DictionaryColumn(np.arange(len(values)), values))
            times = times_ms(moments, time.unit, time.timezone)
        return Events(columns, messages, times, rejected)

    def _parse(self, values: Sequence[Any]) -> list[object]:
        """A document or a Rejected for each message, which is parsed alone so that it can affect no other."""
        documents: list[object] = []
        parse = self.format.parse
        for value in values:
            try:
                documents.append(parse(value) if len(value) <= MAX_MESSAGE_BYTES else Rejected("over_limit"))
            except Exception as error:
                documents.append(self._recover(value, error) if value else Rejected("empty"))
        return documents

    def _recover(self, value: bytes, error: Exception) -> object:
        try:
            return self.format.recover(value, error)
        except ServiceError:
            raise
        except Rejected as rejection:
            return Rejected(rejection.reason)
        except RecursionError:
            return Rejected("over_limit")
        except Exception:
            # On arbitrary bytes, the parsers raise errors of many kinds.
            return Rejected("malformed")

    def _level(
        self, nodes: list[Any], messages: Indices, rejected: dict[str, list[int]], in_row: bool
    ) -> _Level:
        projection = self._row_projection if in_row else self._projection
        fit = (dict, self.format.objects, *([list] if projection.is_list else []))
        if unfit := {kind for kind in set(map(type, nodes)) if not issubclass(kind, fit)}:
            good = [type(node) not in unfit for node in nodes]
            mask = np.frombuffer(bytes(good), dtype=bool)
            for at in np.flatnonzero(~mask).tolist():
                reason = nodes[at].reason if isinstance(nodes[at], Rejected) else "not_an_object"
                rejected[reason].append(int(messages[at]))
            nodes, messages = list(compress(nodes, good)), messages[mask]
        level = _Level(messages, gather(nodes, projection, self.format))
        tested = {
            path: pack_categories(level.values(source))
            for path, source in self._where.items()
            if source.in_row == in_row
        }
        level.kept = matches({path: self._message.where[path] for path in tested}, tested, len(nodes))
        if not level.kept.all():
            rejected["filtered"] += messages[~level.kept].tolist()
        return level


def _rows_of(outer: _Level, source: _Source, rejected: dict[str, list[int]]) -> tuple[list[Any], Indices]:
    lists = outer.values(source)
    sizes = np.array([len(rows) if type(rows) is list else 0 for rows in lists], np.intp)
    for reason, unusable in (("no_rows", sizes == 0), ("over_limit", sizes > MAX_ROWS)):
        if (unusable & outer.kept).any():
            rejected[reason] += outer.messages[unusable & outer.kept].tolist()
    sizes[~outer.kept | (sizes > MAX_ROWS)] = 0
    return list(chain.from_iterable(compress(lists, sizes.tolist()))), np.repeat(outer.messages, sizes)


def _format(message: MessageSettings, registry: RegistrySettings | None, projection: Projection) -> Format:
    match message.format:
        case "json":
            return Json(projection)
        case "json-schema":
            return JsonSchema(projection)
        case "avro":
            if not find_spec("fastavro"):
                raise missing_extra("avro", "format avro")
            from stream_psi.decoding.avro_format import Avro

            return Avro(message, registry)
        case "protobuf":
            if not find_spec("grpc_tools"):
                raise missing_extra("protobuf", "format protobuf")
            from stream_psi.decoding.protobuf_format import Protobuf

            return Protobuf(message, registry)
