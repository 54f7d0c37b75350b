"""Chooses where a numeric feature's quantile bins begin and end, however many of its values are tied.

Throughout, `ordered` is the baseline's finite, ordinary values in rising order, and `weights` are theirs.
"""

from collections.abc import Set
from itertools import pairwise

import numpy as np

from stream_psi.baseline.levels import rows_by_level
from stream_psi.events.columns import Floats

# A bin that a tie frees is spent only where it will hold about this many rows of the baseline.
MIN_ROWS = 30
# So many levels may each have a bin, however few bins were asked for.
_MOST_LEVELS = 50


def quantile_places(ordered: Floats, weights: Floats | None, bins: int) -> tuple[set[float], list[float]]:
    """Returns the values that get a bin to themselves, and the quantiles at which the others are split.

    A value with a bin's share of the rows takes one bin, however many it would cover. The bins that it leaves
    are shared among the stretches of other values, by their weight.

    >>> quantile_places(np.array([0.0] * 910 + list(range(1, 91))), None, 4)
    ({0.0}, [30.666666666666668, 60.333333333333336])
    """
    tied = _heavy_values(ordered, weights, bins, min_rows=min(len(ordered), 2)) | _levels(ordered, bins)
    if not tied:
        return tied, _quantiles(ordered, weights, bins, tied)
    # Among the values that are left, another may now hold the share of one of the bins that are left.
    while (stretches := _stretches(ordered, tied)) and len(tied) < bins:
        rest = np.concatenate([ordered[stretch] for stretch in stretches])
        rest_weights = None if weights is None else np.concatenate([weights[part] for part in stretches])
        if not (more := _heavy_values(rest, rest_weights, bins - len(tied), MIN_ROWS)):
            break
        tied |= more
    plain = _quantiles(ordered, weights, bins, tied)
    masses = np.array([len(ordered[part]) if weights is None else weights[part].sum() for part in stretches])
    quantiles = []
    for stretch, mass in zip(stretches, masses, strict=True):
        values, part_weights = ordered[stretch], None if weights is None else weights[stretch]
        rows = len(values) if part_weights is None else effective_size(part_weights)
        wanted = min(round((bins - len(tied)) * mass / masses.sum()), round(rows / MIN_ROWS))
        within = [at for at in plain if values[0] <= at <= values[-1]]
        quantiles += _quantiles(values, part_weights, wanted, tied) if wanted > len(within) + 1 else within
    return tied, quantiles


def effective_size(weights: Floats) -> float:
    """Returns the number of unweighted rows that would be as precise as these: (sum w)^2 / sum w^2."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if len(weights) else 0


def run_of(value: float, ordered: Floats) -> slice:
    """Returns the slice of `ordered` that equals the value."""
    return slice(int(np.searchsorted(ordered, value)), int(np.searchsorted(ordered, value, side="right")))


def _heavy_values(ordered: Floats, weights: Floats | None, bins: int, min_rows: int) -> set[float]:
    """Returns the values that have `min_rows`, and at least a bin's share of the rows or of their weight."""
    # Such a value must lie on one of these marks, which are half a bin apart.
    marks = np.arange(1, 2 * bins) / (2 * bins)
    if weights is None:
        total, on_marks = len(ordered), (marks * len(ordered)).astype(np.intp)
    else:
        mass = np.cumsum(weights)
        total, on_marks = mass[-1] * (1 - 1e-9), np.searchsorted(mass, marks * mass[-1])
    runs = {value: run_of(value, ordered) for value in ordered[on_marks].tolist()}
    return {
        value
        for value, run in runs.items()
        if (rows := run.stop - run.start) >= min_rows
        and (rows if weights is None else weights[run].sum()) * bins >= total
    }


def _levels(ordered: Floats, bins: int) -> set[float]:
    """Returns the values with `MIN_ROWS`, if there are few distinct values and some are fractions.

    Such a column is a table's output, as weights of evidence are, and any value between its levels is news.
    """
    rows = rows_by_level(ordered, max(2 * bins, _MOST_LEVELS))
    levels = {value for value in rows if rows[value] >= MIN_ROWS}
    # Many levels of which most are rare are more likely a rounded measurement.
    return levels if len(rows) <= 2 * bins or len(levels) >= 0.9 * len(rows) else set()


def _stretches(ordered: Floats, tied: Set[float]) -> list[slice]:
    """Returns the slices of `ordered` that lie below, between and above the tied values. None is empty."""
    runs = (slice(0, 0), *(run_of(value, ordered) for value in sorted(tied)), slice(len(ordered), None))
    return [slice(lower.stop, upper.start) for lower, upper in pairwise(runs) if lower.stop < upper.start]


def _quantiles(ordered: Floats, weights: Floats | None, bins: int, tied: Set[float]) -> list[float]:
    """Returns the quantiles as `pandas.qcut` finds them, but for those that fall on or next to a tied value."""
    mass = None if weights is None else np.cumsum(weights)
    quantiles = []
    for step in range(1, bins):
        index, rest = divmod((len(ordered) - 1) * step, bins)
        if mass is not None:
            index, rest = int(np.searchsorted(mass, mass[-1] * (step / bins - 1e-12))), 0
        lower, upper = float(ordered[index]), float(ordered[index + (rest > 0)])
        if tied.isdisjoint((lower, upper)):
            between = lower + (upper - lower) * (rest / bins)
            quantiles.append(between if between < upper else lower)
    return quantiles
