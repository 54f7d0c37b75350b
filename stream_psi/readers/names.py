"""Matches the columns that are wanted to those that the data has, whatever their case or spacing."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from stream_psi.errors import InputError, suggestion
from stream_psi.readers.options import Request

log = logging.getLogger(__name__)

# How pandas names an index that it has read back from CSV, or written to Parquet.
_INDEX = re.compile(r"Unnamed: \d+|__index_level_\d+__")
_MAX_LISTED = 10


class AbsentColumnError(InputError):
    """The data lacks a column that is wanted."""


def loosely(name: str) -> str:
    """
    >>> loosely(" Credit Limit") == loosely("credit_limit")
    True
    """
    return re.sub(r"[\s_\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_named(name: str) -> bool:
    return bool(name.strip()) and not _INDEX.fullmatch(name)


def find(names: Sequence[str], request: Request) -> dict[str, int]:
    """The position in `names` of each column to read. Absent ones are left out; an exact spelling wins."""
    exact, alike = defaultdict(list), defaultdict(list)
    for position, name in enumerate(names):
        name = name if name in request.wanted else name.strip()
        exact[name].append(position)
        if name not in request.wanted:
            alike[loosely(name)].append(position)
    found = {name: at for name in request.wanted if (at := exact.get(name) or alike.pop(loosely(name), None))}
    if request.others:
        taken = {at[0] for at in found.values()}
        found |= {name: at for name, at in exact.items() if at[0] not in taken and is_named(name)}
    for name, at in found.items():
        if len(at) > 1:
            raise InputError(
                f"{request.source} has more than one column called {name!r}: "
                f"columns {at[0] + 1} and {at[1] + 1}. Rename one."
            )
    return {name: at[0] for name, at in sorted(found.items(), key=lambda item: item[1])}


def require(found: Collection[str], names: Sequence[str], request: Request) -> None:
    """Stops unless every wanted column was found."""
    if absent := [name for name in request.wanted if name not in found]:
        spare = [name for name in names if is_named(name) and name not in found]
        hint = suggestion(absent[0], spare) or (f" It has {listed(spare)}." if spare else "")
        raise AbsentColumnError(f"{request.source} has no column {listed(absent)}.{hint}")
    if not found:
        raise InputError(f"{request.source} has no named columns.")
    spelt = {*names, *map(str.strip, names)}
    if respelt := [name for name in request.wanted if name not in spelt]:
        note = "%s spells %s with other case or spacing. That does for a file, but a topic's keys must match."
        log.warning(note, request.source, listed(respelt))


def select(names: Sequence[str], request: Request) -> dict[str, int]:
    """`find` and `require`, for data whose columns are all known at the start."""
    found = find(names, request)
    require(found, names, request)
    return found


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(repr(name[:60]) for name in names[:_MAX_LISTED]) + more
