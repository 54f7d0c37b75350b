"""Chooses a categorical feature's bins, and estimates how many new rows will have a value that it never had."""

import heapq
import math
import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from stream_psi.baseline.bins import CategoricalBins
from stream_psi.baseline.seen import MAX_VALUES, SeenFilter
from stream_psi.events.columns import (
    NULL_MARKERS,
    Column,
    Floats,
    Indices,
    Ints,
    as_dictionary,
    label,
    number,
)

CATEGORIES = 50
_FEW_ROWS = 10
# A column has a long tail if it has this many values, and those with one row are so many and such a share.
_TAIL_VALUES, _TAIL_SINGLES, _TAIL_SHARE = 20, 5, 0.005
# In a long tail, a value needs this many rows to get a bin.
_TAIL_ROWS = 5


@dataclass(frozen=True)
class FittedCategories:
    """`placed[row]` is each row's bin, had that row been left out of the filter.

    So a rare value that only one row has counts as `unseen`. `unseen_ratio` is the share of all rows whose
    value no other row has, which is Good and Turing's estimate of the share of unseen values in new rows.
    """

    bins: CategoricalBins
    placed: Indices
    unseen_ratio: float


def fit_categories(column: Column, weights: Floats | None, most: int | None) -> FittedCategories:
    """Gives a bin to each of the `most` commonest values, and puts the others, if there are any, in a filter."""
    names, codes = _named(column)
    rows = np.bincount(codes, minlength=len(names))
    mass = rows if weights is None else np.bincount(codes, weights, len(names))
    singles = np.count_nonzero(rows == 1)
    has_tail = np.count_nonzero(rows) >= _TAIL_VALUES and singles >= max(
        _TAIL_SINGLES, _TAIL_SHARE * len(codes)
    )
    bins = _commonest(names, mass, weights, most)
    if has_tail:
        # Most values with so few rows were lucky to be drawn, and their bins would be emptier ever after.
        common = {names[code] for code in np.flatnonzero(rows >= _TAIL_ROWS).tolist()}
        bins = CategoricalBins(tuple(name for name in bins.categories if name in common), boolean=False)
    bin_of = bins.place_names(names)
    rare = (bin_of == bins.other) & (rows > 0)
    # A full filter leaves out every value with this many rows or fewer. They will all count as unseen.
    too_few = int(np.sort(rows[rare])[-MAX_VALUES - 1]) if rare.sum() > MAX_VALUES else 0
    lone = np.where(rare, rows <= too_few + 1, (rows == 1) & (bin_of != bins.missing))
    if rare.any():
        kept = np.flatnonzero(rare & (rows > too_few)).tolist()
        bins = CategoricalBins(
            bins.categories, boolean=False, seen=SeenFilter.of([str(names[code]) for code in kept])
        )
        # The bin `unseen` follows `other`, and so moves `missing` up by one.
        bin_of += (bin_of > bins.other) | (rare & lone)
    unseen_ratio = 0.0 if bins.boolean or not lone.any() else np.average(lone[codes], weights=weights)
    return FittedCategories(bins, bin_of.take(codes), float(unseen_ratio))


def commonest(column: Column, weights: Floats | None, most: int) -> CategoricalBins:
    """Returns bins for the `most` commonest values, with no filter of the others."""
    names, codes = _named(column)
    return _commonest(names, np.bincount(codes, weights, len(names)), weights, most)


def _named(column: Column) -> tuple[list[str | None], Indices]:
    """Returns the distinct labels, and `code[row]` into them. Two spellings of one value share a code."""
    coded = as_dictionary(column)
    code_of: dict[str | None, int] = {}
    merged = [code_of.setdefault(label(value), len(code_of)) for value in coded.distinct]
    return list(code_of), coded.codes if len(code_of) == len(merged) else np.take(merged, coded.codes)


def _commonest(
    names: list[str | None], masses: Floats | Ints, weights: Floats | None, most: int | None
) -> CategoricalBins:
    """Returns bins for the commonest names, given the `masses[name]` of their rows."""
    totals = zip(names, masses.tolist(), strict=True)
    mass = Counter({name: total for name, total in totals if total and name is not None})
    present = set(mass) - NULL_MARKERS
    if present == {"0", "1"}:
        return CategoricalBins(("0", "1"), boolean=True)
    if present <= {"false", "true", "0", "1"} and present & {"false", "true"}:
        return CategoricalBins(("false", "true"), boolean=True)
    chosen = heapq.nsmallest(most or CATEGORIES, mass, key=lambda name: (-mass[name], name))
    if 2 * sum(mass[name] for name in chosen) < mass.total():
        # Among many rare values the commonest are so by luck, and would seem to have shrunk in every window.
        few = _FEW_ROWS * (1 if weights is None else weights.mean())
        chosen = heapq.nlargest(
            len(chosen), mass, key=lambda name: (max(mass[name], few), zlib.crc32(name.encode()), name)
        )
    # In an order that does not depend on the counts, so that a refit on the same values keeps its history.
    return CategoricalBins(tuple(sorted(chosen, key=numbers_then_text)), boolean=False)


def numbers_then_text(name: str) -> tuple[float, str]:
    """Returns the key that fitted categories are sorted by."""
    value = number(name)
    return (math.inf if value is None or math.isnan(value) else value), name
