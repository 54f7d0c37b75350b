"""The kinds of bin, and the one place where a value is put into one."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct

from stream_psi.events.columns import (
    NULL_MARKERS,
    Column,
    Indices,
    as_dictionary,
    as_numbers,
    float32_twins,
    label,
)

Side: TypeAlias = Literal["left", "right"]

# Both kinds of bins end with this many reserved bins, for values that are missing, invalid or not listed.
# Only their position marks them, because a category can have any name.
RESERVED_BINS = 2

# Up to here, one vector comparison for each edge beats a binary search for each value.
_MAX_EDGES_TO_COMPARE = 64
_OTHER_SPELLING = {"1": "true", "0": "false", "true": "1", "false": "0"}


class Edge(Struct, frozen=True, forbid_unknown_fields=True):
    """`closed: left` puts `at` in the bin that starts here, and `right` in the bin that ends here.

    `cut` is the least value of the upper bin. It is `at`, or as near as float32 rounding allows.
    """

    at: float
    closed: Side
    cut: float


class NumericBins(Struct, frozen=True, dict=True, forbid_unknown_fields=True, tag="numeric"):
    """In order: a bin for each interval, a bin for each special code, `missing`, `invalid`."""

    edges: tuple[Edge, ...]
    special: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if any(lower.cut >= upper.cut for lower, upper in pairwise(self.edges)):
            raise ValueError("edges must rise")

    @property
    def intervals(self) -> int:
        return len(self.edges) + 1

    @property
    def missing(self) -> int:
        return self.intervals + len(self.special)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        text = _distinct_texts({*(edge.at for edge in self.edges), *self.special})
        special = (f"special {text[code]}" for code in self.special)
        return (*self._interval_labels(text), *special, "missing", "invalid")

    def _interval_labels(self, text: dict[float, str]) -> Iterator[str]:
        for low, high in pairwise((None, *self.edges, None)):
            if low and high and low.at == high.at:
                yield f"[{text[low.at]}]"
                continue
            start = "(-inf" if low is None else ("[" if low.closed == "left" else "(") + text[low.at]
            end = "inf)" if high is None else text[high.at] + ("]" if high.closed == "right" else ")")
            yield f"{start}, {end}"

    def place(self, column: Column) -> Indices:
        """`bin[event]`."""
        numbers = as_numbers(column)
        values = np.ascontiguousarray(numbers.values)
        bins: Indices
        if len(self.labels) <= _MAX_EDGES_TO_COMPARE:
            bins = np.zeros(len(values), np.uint8)
            for edge in self.edges:
                bins += (values >= edge.cut).view(np.uint8)
        else:
            bins = np.searchsorted([edge.cut for edge in self.edges], values, side="right")
        for index, code in enumerate(self.special, self.intervals):
            # A whole number's twin is another whole number, and may well be an ordinary value.
            for twin in {code} if float(code).is_integer() else {code, *float32_twins(code)}:
                bins[values == twin] = index
        if (absent := np.isnan(values)).any():
            bins[absent] = self.missing
            if numbers.invalid is not None:
                bins[numbers.invalid] = self.missing + 1
        return bins


class CategoricalBins(Struct, frozen=True, dict=True, forbid_unknown_fields=True, tag="categorical"):
    """In order: a bin for each category, `other`, `missing`. Where `boolean`, 1 is true and 0 is false."""

    categories: tuple[str, ...]
    boolean: bool = False

    def __post_init__(self) -> None:
        if len(set(self.categories)) < len(self.categories):
            raise ValueError("a category is listed twice")

    @property
    def missing(self) -> int:
        return len(self.categories) + 1

    @cached_property
    def labels(self) -> tuple[str, ...]:
        # A category may itself be called `other`. Quotes keep its label apart from the catch-all's.
        own = (
            json.dumps(name, ensure_ascii=False) if name in ("other", "missing") or name[:1] == '"' else name
            for name in self.categories
        )
        return (*own, "other", "missing")

    @cached_property
    def _bin_of(self) -> dict[str | None, int]:
        bins: dict[str | None, int] = {name: index for index, name in enumerate(self.categories)}
        if self.boolean:
            bins |= {other: bins[name] for name, other in _OTHER_SPELLING.items() if name in bins}
            bins |= dict.fromkeys(NULL_MARKERS, self.missing)
        return bins | {None: self.missing}

    def place(self, column: Column) -> Indices:
        """`bin[event]`."""
        coded, other = as_dictionary(column), len(self.categories)
        bins = np.array([self._bin_of.get(label(value), other) for value in coded.distinct], np.intp)
        return bins.take(coded.codes)


Bins: TypeAlias = NumericBins | CategoricalBins


def _distinct_texts(numbers: set[float]) -> dict[float, str]:
    """Each number at the fewest digits, from six up, that tell them all apart. Typed numbers stay whole."""
    for digits in range(6, 18):
        texts = {number: _text(number, digits) for number in numbers}
        if len(set(texts.values())) == len(numbers):
            break
    return texts


def _text(number: float, digits: int) -> str:
    if digits < 10 and float(f"{number:.10g}") == number:
        digits = 10
    rounded = float(f"{number:.{digits}g}") + 0.0
    return str(int(rounded)) if rounded.is_integer() and abs(rounded) < 1e15 else repr(rounded)
