"""Writes CSV in which a user's text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import TextIO

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a header and rows as CSV. None becomes an empty cell.

    Text that looks like a formula gets a leading apostrophe, so pass numbers as numbers.

    >>> import sys
    >>> write_csv(sys.stdout, ["feature", "shift", "p"], [("=1+1", -0.5, None)])
    feature,shift,p
    '=1+1,-0.5,
    """
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Returns what `write_csv` writes, in UTF-8."""
    text = io.StringIO()
    write_csv(text, header, rows)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    # The writer quotes only its own line end, and a bare carriage return would start a new row.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
