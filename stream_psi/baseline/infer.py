"""Decides whether a column is numeric, categorical or not worth monitoring, where the spec does not say."""

import datetime
import math
import re

import numpy as np

from stream_psi.events.columns import Column, DictionaryColumn, NumericColumn, as_numbers, label, number

# With more distinct values than this, the commonest of them speak for the column.
_SURVEYED = 2000
_MANY = 50
_DAY, _YEAR = r"(?:[0-2]?\d|3[01])", r"(?:\d\d){1,2}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{4}}[-/.]{_DAY}[-/.]{_DAY}(?:[T ].*)?|{_DAY}[-/]{_DAY}[-/]{_YEAR}(?: .*)?|{_DAY}\.{_DAY}\.\d{{4}}(?: .*)?"
    rf"|\d{{4}}-(?:0\d|1[0-2])|\d\d?:\d\d:\d\d.*|{_DAY}[- ]?{_MONTH}[- ]?{_YEAR}|{_MONTH} {_DAY}, \d{{4}}"
)
_PADDED = re.compile(r"0\d+")
_ID_WORDS = {"id", "uuid", "guid"}
_COUNTER_WORDS = {"", *"key index idx instant row no nr num number seq offset unnamed".split()}  # noqa: SIM905
_TIME_WORDS = {"date", "datetime", "day", "dt", "epoch", "time", "timestamp", "ts"}
# The years 2000 to 2100 in seconds, ms, us and ns. Then YYYYMMDD, and a spreadsheet's days from 2000 to 2050.
_EPOCH_RANGES = tuple((9.4e8 * 1000**power, 4.2e9 * 1000**power) for power in range(4))
_TIME_RANGES = (*_EPOCH_RANGES, (19000101, 21001231), (36526, 54789))


def has_values(column: Column) -> bool:
    if isinstance(column, NumericColumn):
        return not np.isnan(column.values).all() or (
            column.invalid is not None and bool(column.invalid.any())
        )
    return bool(_survey(column))


def is_numeric(column: Column) -> bool:
    """Returns whether a column is mostly numbers, and is neither a 0/1 flag nor zero-padded codes."""
    if isinstance(column, DictionaryColumn):
        if _are_padded_codes(column):
            return False
        readings = [(number(value), rows) for value, rows in _survey(column)]
        numbers = [rows for read, rows in readings if read is not None and not math.isnan(read)]
        texts = [rows for read, rows in readings if read is None]
        if len(numbers) <= 2 * len(texts):
            return False
    values = as_numbers(column).values
    if np.fmin.reduce(values) != 0 or np.fmax.reduce(values) != 1:
        return True
    return bool(((values > 0) & (values < 1)).any())


def reason_to_skip(name: str, column: Column, *, numeric: bool) -> str | None:
    """Returns why a column should not be monitored, or None if it should be.

    Identifiers and dates differ between any two samples, so they would always be severe.
    """
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()) or [name.strip()]
    named_id = not _ID_WORDS.isdisjoint(words)
    if numeric:
        return _reason_among_numbers(as_numbers(column), words, named_id=named_id)
    if isinstance(column, NumericColumn):
        return None
    survey = _survey(column)
    rows = sum(count for _, count in survey)
    if sum(count for value, count in survey if _is_date(value)) > 0.8 * rows:
        return "a date"
    if named_id and len(survey) > 1 and len(survey) == rows:
        return "an identifier"
    if len(survey) > _MANY and (len(survey) > 0.9 * rows or (named_id and len(survey) == _SURVEYED)):
        return "an identifier or free text: nearly every value differs"
    return None


def _are_padded_codes(column: DictionaryColumn) -> bool:
    """Returns whether the values are codes with leading zeros. One stray 00 among amounts is not enough."""
    texts = {code: value.strip() for code, value in enumerate(column.distinct) if isinstance(value, str)}
    padded = [code for code, text in texts.items() if _PADDED.fullmatch(text)]
    if not padded:
        return False
    widths = {len(text) for text in texts.values() if text[:1].isdecimal()}
    return len(widths) == 1 or bool(np.isin(column.codes, padded).mean() >= 0.02)


def _reason_among_numbers(numbers: NumericColumn, words: list[str], *, named_id: bool) -> str | None:
    named_time = words[-1] in ("at", "on") or not _TIME_WORDS.isdisjoint(words)
    named_counter = words[-1] in _COUNTER_WORDS or words[-1].endswith("id")
    start = numbers.values[:_MANY]
    rises = len(start) == _MANY and bool((start[1:] >= start[:-1]).all())
    if not (named_id or named_time or named_counter or rises):
        return None
    values = numbers.values[np.isfinite(numbers.values)]
    if len(values) < 2:
        return None
    steps, distinct = np.diff(values), len(np.unique(values))
    rises = bool((steps >= 0).all())
    ranges = _TIME_RANGES if named_time else _EPOCH_RANGES if rises and distinct > _MANY else ()
    if any(low <= values.min() and values.max() <= high for low, high in ranges):
        return "a date"
    if (values != np.floor(values)).any():
        return None
    if words[-1] in _ID_WORDS and distinct > _MANY:
        return "an identifier"
    # An amount called `price_index` may never repeat either, but it does not count upward.
    counts_up = rises and (named_counter or (values[0] >= 10_000 and np.median(steps) == 1))
    is_id = named_id or counts_up or (named_counter and distinct > 1000)
    return "an identifier" if is_id and distinct == len(values) else None


def _survey(column: DictionaryColumn) -> list[tuple[object, int]]:
    """Returns the commonest values that are not missing, each with its number of rows."""
    rows = np.bincount(column.codes, minlength=len(column.distinct))
    commonest = np.argsort(-rows, kind="stable")[: _SURVEYED + 10]
    present = [code for code in commonest if rows[code] and label(column.distinct[code]) is not None]
    return [(column.distinct[code], int(rows[code])) for code in present[:_SURVEYED]]


def _is_date(value: object) -> bool:
    if isinstance(value, str):
        return bool(_DATE.fullmatch(value.strip()))
    return isinstance(value, datetime.date | datetime.time | np.datetime64)
