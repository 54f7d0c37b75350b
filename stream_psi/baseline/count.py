"""Counts columns into a baseline's cells. Fitting, the stream and files all count here."""

import numpy as np

from stream_psi.baseline.bins import Bins, NumericBins
from stream_psi.baseline.frozen import Cells, FrozenBaseline, Segments
from stream_psi.baseline.grid import Grid
from stream_psi.events.columns import Column, Columns, Floats, Indices, Ints, as_numbers, length, take

# Rows at a time: few enough that the passes over them stay in the processor's cache.
_BLOCK = 1 << 16


def count(baseline: FrozenBaseline, columns: Columns, group: Indices | None = None, groups: int = 1) -> Ints:
    """`counts[group, segment, cell]`, where `group[event]` is below `groups`. Without it, all are in group 0."""
    segments, cells = baseline.shape
    slot: Indices | None = None if group is None or groups == 1 else group.astype(np.intp)
    if baseline.segments:
        segment = segment_of(baseline.segments, columns[baseline.segments.column])
        slot = segment if slot is None else slot * segments + segment
    counts = np.zeros((groups * segments, cells), np.int64)
    for feature, where in zip(baseline.features, baseline.cells, strict=True):
        add_counts(counts, where, feature.bins, feature.limits, feature.grid, columns[feature.name], slot)
    return counts.reshape(groups, segments, cells)


def events_in(baseline: FrozenBaseline, counts: Ints) -> Ints:
    """The number of events behind `counts[..., cell]`."""
    return np.asarray(counts[..., baseline.cells[0].bins].sum(axis=-1))


def segment_of(segments: Segments, column: Column) -> Indices:
    return np.minimum(segments.bins.place(column), len(segments.labels) - 1, dtype=np.intp)


def add_counts(
    counts: Ints | Floats,
    cells: Cells,
    bins: Bins,
    limits: tuple[float, float] | None,
    grid: Grid | None,
    column: Column,
    slot: Indices | None,
    weights: Floats | None = None,
) -> None:
    """Adds one feature to `counts[slot, cell]`. Without `slot[event]`, all are in slot 0."""
    slots, width, events = len(counts), len(bins.labels), length(column)
    block = max(events, 1)
    if isinstance(bins, NumericBins):
        column, block = as_numbers(column), max(_BLOCK, slots * (width + (grid.size if grid else 0)))
    for start in range(0, events, block):
        rows = slice(start, start + block)
        part = take(column, rows)
        weight = None if weights is None else weights[rows]
        placed = bins.place(part)
        keys = placed if slot is None else slot[rows] * width + placed
        counts[:, cells.bins] += np.bincount(keys, weight, slots * width).reshape(slots, width)
        if not isinstance(bins, NumericBins):
            continue
        values = as_numbers(part).values
        if limits and (outside := (values < limits[0]) | (values > limits[1])).any():
            outside &= placed < bins.intervals
            counts[:, cells.out_of_range] += np.bincount(keys[outside] // width, minlength=slots)
        if grid:
            used = (placed < bins.intervals) & np.isfinite(values)
            group = keys[used].astype(np.intp) // width
            fine = grid.count(values[used], group, slots, None if weight is None else weight[used])
            counts[:, cells.grid] += fine.astype(counts.dtype)
