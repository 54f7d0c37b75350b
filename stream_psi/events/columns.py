"""How a raw value is read as a number or a category, and the two kinds of column that every source gives.

`number` and `label` are the only rules for reading a value. A source may take a faster route to a column,
but its result must equal theirs.
"""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.integer[Any]]

# How R, SQL, Python, PostgreSQL and Excel write a null into a column of numbers. Among categories they are
# ordinary text: NA is also a region.
NULL_MARKERS = frozenset({"", "NA", "<NA>", "NULL", "null", "None", "\\N", "#N/A"})
_NO_LABEL = frozenset({"", "NaN", "nan"})
_INFINITIES = {"Infinity": "inf", "-Infinity": "-inf", "Inf": "inf", "-Inf": "-inf"}
# Text as programs print a number. Codes such as 01234, 12E3 and the version 1.10 stay text.
_PLAIN_NUMBER = re.compile(
    r"-?(?:0|[1-9][0-9]{0,300})(?P<rest>\.0+|\.[0-9]*[1-9]|(?:\.[0-9]+)?[eE][+-][0-9]+)?"
)


@dataclass(frozen=True, slots=True)
class NumericColumn:
    """`values[event]`, NaN where there is no number; `invalid[event]` is true where a NaN is invalid, not missing."""

    values: Floats
    invalid: Mask | None = None


@dataclass(frozen=True, slots=True)
class DictionaryColumn:
    """Event i holds `distinct[codes[i]]`, a Python value of any type. None is missing."""

    codes: Indices
    distinct: Sequence[object]


Column: TypeAlias = NumericColumn | DictionaryColumn
Columns: TypeAlias = Mapping[str, Column]
# For each column, True to read it only as numbers, False to keep its labels, and None if fitting will decide.
Wanted: TypeAlias = Mapping[str, bool | None]


def number(value: object) -> float | None:
    """A value as a number: NaN if it is missing, None if it is invalid.

    >>> [number(value) for value in ("12.5", "", None, "twelve", True, 10**400)]
    [12.5, nan, nan, None, None, inf]
    """
    if value is None:
        return math.nan
    if isinstance(value, str):
        text = value.strip()
        if text in NULL_MARKERS:
            return math.nan
        try:
            return float(text) if text.isascii() and "_" not in text else None
        except ValueError:
            return None
    if isinstance(value, bool) or not isinstance(value, float | int | Real | Decimal):
        return None
    try:
        return float(value)
    except OverflowError:
        return -math.inf if value < 0 else math.inf


def label(value: object) -> str | None:
    """A value as a category's name, or None if it is missing.

    >>> [label(value) for value in (1, 1.0, "1.0", "01", True, "TRUE", " NA ", math.nan)]
    ['1', '1', '1', '01', 'true', 'true', 'NA', None]
    """
    if isinstance(value, str):
        text = value.strip()
        if not text.isascii():
            # macOS stores an accent apart from its letter, and web pages have no-break spaces.
            text = unicodedata.normalize("NFC", text).replace("\u00a0", " ")
            # JSON can escape half of a surrogate pair, which no file or metric can hold.
            text = text.encode(errors="replace").decode()
        if text in _NO_LABEL:
            return None
        if plain := _PLAIN_NUMBER.fullmatch(text):
            return label(float(text) if plain["rest"] else int(text))
        return text.lower() if text.lower() in ("true", "false") else _INFINITIES.get(text, text)
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Integral) and -1e300 < int(value) < 1e300:
        return str(value)
    if isinstance(value, Decimal) and value.is_finite():
        return label(int(value) if value == value.to_integral_value() else float(value))
    if isinstance(value, bytes):
        return label(value.decode(errors="replace"))
    real = number(value)
    if real is None:
        return str(value)
    if math.isnan(real):
        return None
    if real.is_integer():
        return str(int(real))
    # 0.10000000149011612 is 0.1 after a trip through float32.
    return repr(float32_twins(real)[1] if float32_twins(real)[0] == real else real)


def float32_twins(value: float) -> tuple[float, float]:
    """What a value becomes after a trip through float32: widened again, and printed at its shortest.

    >>> float32_twins(0.1)
    (0.10000000149011612, 0.1)
    """
    if not 1e-37 < abs(value) < 1e38:
        return value, value
    single = np.float32(value)
    return float(single), float(str(single))


def margins(value: float) -> tuple[float, float]:
    """The lowest and highest number that a value may turn into when it is sent as float32 or as text.

    A whole number is printed exactly, so its margin allows only for rounding in arithmetic.
    """
    slack = abs(value) * (2**-50 if value.is_integer() else 2**-23)
    twins = float32_twins(value)
    return min(value - slack, *twins), max(value + slack, *twins)


def from_values(values: Sequence[object]) -> DictionaryColumn:
    """A column of Python values of any mix of types."""
    try:
        codes = dict.fromkeys(values, 0)
    except TypeError:
        return DictionaryColumn(np.arange(len(values)), values)
    # True equals 1 as a key, and the two must not merge.
    if (
        (0 in codes or 1 in codes)
        and bool in (types := set(map(type, values)))
        and types - {bool, type(None)}
    ):
        return from_values([str(value) if isinstance(value, bool) else value for value in values])
    codes = {value: code for code, value in enumerate(codes)}
    return DictionaryColumn(np.fromiter(map(codes.__getitem__, values), np.intp, len(values)), list(codes))


def as_numbers(column: Column) -> NumericColumn:
    """The column with each value read by `number`."""
    if isinstance(column, NumericColumn):
        return column
    read = [number(value) for value in column.distinct]
    invalid = np.array([value is None for value in read], dtype=bool)
    values = np.array(read, dtype=np.float64)
    return NumericColumn(values[column.codes], invalid[column.codes] if invalid.any() else None)


def as_dictionary(column: Column) -> DictionaryColumn:
    """The column as codes and distinct values. A numeric column's invalid values become missing."""
    if isinstance(column, DictionaryColumn):
        return column
    distinct, codes = np.unique(column.values, return_inverse=True)
    return DictionaryColumn(codes, distinct.tolist())


def length(column: Column) -> int:
    return len(column.values if isinstance(column, NumericColumn) else column.codes)


def take(column: Column, events: Mask | Indices | slice) -> Column:
    """The column for some of its events."""
    if isinstance(column, DictionaryColumn):
        return DictionaryColumn(column.codes[events], column.distinct)
    return NumericColumn(column.values[events], None if column.invalid is None else column.invalid[events])


def joined(parts: Sequence[Column]) -> Column:
    """One column from its chunks."""
    if len(parts) == 1:
        return parts[0]
    numbers = [part for part in parts if isinstance(part, NumericColumn)]
    if len(numbers) == len(parts):
        values = np.concatenate([part.values for part in numbers])
        if all(part.invalid is None for part in numbers):
            return NumericColumn(values)
        masks = [
            np.zeros(length(part), np.bool_) if part.invalid is None else part.invalid for part in numbers
        ]
        return NumericColumn(values, np.concatenate(masks))
    coded = [as_dictionary(part) for part in parts]
    merged = from_values([value for part in coded for value in part.distinct])
    starts = accumulate((len(part.distinct) for part in coded), initial=0)
    codes = [merged.codes[start:].take(part.codes) for part, start in zip(coded, starts, strict=False)]
    return DictionaryColumn(np.concatenate(codes), merged.distinct)
