"""Reads JSON Lines a block at a time, or one JSON array of objects. Nested keys get dotted names."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import msgspec

from stream_psi.errors import InputError
from stream_psi.events.columns import Columns
from stream_psi.readers.names import find, loosely, require
from stream_psi.readers.options import Request
from stream_psi.readers.streams import read_lines
from stream_psi.readers.values import from_list, missing

MAX_ARRAY_CHARS = 100_000_000
MAX_COLUMNS = 10_000
MAX_DEPTH = 32

_decode_lines = msgspec.json.Decoder(dict).decode_lines


def read_json_lines(text: IO[str], request: Request) -> Iterator[Columns]:
    """A key is missing in the rows that lack it, and an error only if all do."""
    # The names of the objects and arrays that hold a wanted value.
    holders = {
        loosely(name[: step.start()]) for name in request.wanted for step in re.finditer(r"[.\[]", name)
    }
    seen: dict[str, None] = {}
    found: set[str] = set()
    for rows in filter(None, _blocks(text, request)):
        flat = list(_flatten(rows, "", 0, holders, request))
        names = [name for name, _, _ in flat]
        columns = {}
        for name, at in find(names, request).items():
            _, parents, key = flat[at]
            columns[name] = from_list([parent.get(key) for parent in parents], request.wanted.get(name))
        found.update(columns)
        if len(seen) <= MAX_COLUMNS:
            seen.update(dict.fromkeys(names))
        if len(found) > MAX_COLUMNS:
            raise InputError(
                f"{request.source} has over {MAX_COLUMNS:,} keys. Name those you want with --columns."
            )
        absent = missing(len(rows))
        # Rows that are all {} are still events, so a column with no name carries their number.
        yield (dict.fromkeys(request.wanted, absent) | columns) or {"": absent}
    if not seen:
        raise InputError(f"{request.source} is empty.")
    require(found, list(seen), request)


def _flatten(
    rows: list[dict[Any, Any]], prefix: str, depth: int, holders: set[str], request: Request
) -> Iterator[tuple[str, list[dict[Any, Any]], str | int]]:
    """Each column's name, the object that holds it in each row, and its key there."""
    keys = dict.fromkeys(chain.from_iterable(rows))
    if depth > MAX_DEPTH or (request.others and len(keys) > MAX_COLUMNS):
        raise InputError(
            f"{request.source} is nested over {MAX_DEPTH} deep, or has over {MAX_COLUMNS:,} keys."
        )
    for key in keys:
        name = f"{prefix}[{key}]" if isinstance(key, int) else f"{prefix}.{key}" if depth else key
        opened = (dict, list) if loosely(name) in holders else (dict,) if request.others else ()
        values: list[Any] = [row.get(key) for row in rows] if opened else []
        nested = not set(map(type, values)).isdisjoint(opened)
        if nested:
            inner = [
                v if type(v) is dict else dict(enumerate(v)) if type(v) in opened else {} for v in values
            ]
            yield from _flatten(inner, name, depth + 1, holders, request)
        if not nested or name in request.wanted:
            yield name, rows, key


def _blocks(text: IO[str], request: Request) -> Iterator[list[dict[str, Any]]]:
    block, line = read_lines(text, request), 1
    if block.lstrip().startswith("["):
        yield _array(block + text.read(MAX_ARRAY_CHARS), request)
        return
    while block:
        try:
            rows = _decode_lines(block)
        except (msgspec.DecodeError, RecursionError):
            rows = [_row(row, at, request) for at, row in enumerate(block.split("\n"), line) if row.strip()]
        yield rows
        line += block.count("\n")
        block = read_lines(text, request)


def _row(text: str, line: int, request: Request) -> dict[str, Any]:
    row = _loads(text, line, request)
    if not isinstance(row, dict):
        raise InputError(f"{request.source}, line {line:,}: not a JSON object. Each line must hold one.")
    return row


def _array(text: str, request: Request) -> list[dict[str, Any]]:
    if len(text) > MAX_ARRAY_CHARS:
        raise InputError(
            f"{request.source} is one JSON array of over {MAX_ARRAY_CHARS:,} characters. Save it as JSON Lines."
        )
    rows: list[Any] = _loads(text, 1, request)
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{request.source} is a JSON array, so each of its items must be an object.")
    return rows


def _loads(text: str, line: int, request: Request) -> Any:
    """Slower than msgspec, but it reads the bare NaN and Infinity that Python writes."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line, problem = line + error.lineno - 1, f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except (ValueError, RecursionError):
        problem = "too deeply nested, or a number of thousands of digits"
    raise InputError(
        f"{request.source}, line {line:,}: not valid JSON ({problem}). Each line must hold one whole object."
    )
