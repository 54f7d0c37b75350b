"""Measures how far the relation between two features has changed, whatever has happened to each on its own.

The baseline's table is first given the window's margins. Margins can move in two harmless ways:

- The population changes. More events come from some groups, and each behaves as it did. Iterative proportional
  fitting gives that table.
- A feature's values move and keep their order, as after a change of unit. The same events then fall in other
  groups, so the baseline's slices are dealt out again in order of rank.

Either may hold for each of the two features, which makes four tables. The window is judged against the nearest.
The last two axes of every array of tables are the groups, or slices, of the feature and of the other.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc, rel_entr

from stream_psi.baseline.bins import NumericBins
from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.baseline.pairs import GROUPS, ORDINARY_GROUPS, SLICES, Pair, spread
from stream_psi.config.rules import Rules
from stream_psi.events.columns import Floats, Indices, Ints, Mask

# A table has many cells and a baseline many pairs, so a few hundred events often give one of them a PSI of 0.1
# by chance. A pair's p-value must be under `alpha` times this.
ALPHA_FACTOR = 1e-4
_FITTING_ROUNDS = 30
_TINY = 1e-300
# `_IN_GROUP[slice, group]` is 1 where the slice is part of the group.
_IN_GROUP = np.repeat(np.eye(GROUPS), SLICES, axis=0)


@dataclass(frozen=True)
class Relation:
    """What is expected of some pairs: `shares[..., slice, slice]`, from `size[...]` effective rows.

    `ordered[..., side]` says whether the feature, and then the other, has groups that rise.
    """

    shares: Floats
    size: Floats
    ordered: Mask

    @classmethod
    def of(cls, baseline: FrozenBaseline, pairs: Sequence[Pair]) -> Self:
        """Returns the relations of these pairs of the baseline, along the first axis."""
        numeric = {feature.name: isinstance(feature.bins, NumericBins) for feature in baseline.features}
        return cls(
            np.array([pair.sliced_shares for pair in pairs]),
            np.array([pair.size for pair in pairs], float),
            np.array([[numeric[name] for name in pair.names] for pair in pairs]),
        )

    def with_counts(self, tables: Ints | Floats) -> Self:
        """Returns the same pairs with `tables[..., group, group]` as what is expected, such as earlier windows."""
        size = tables.sum(axis=(-2, -1)).astype(np.float64)
        return type(self)(spread(tables, size, self.shares), size, self.ordered)


@dataclass(frozen=True)
class RelationMeasures:
    """PSI and its test for many tables. `expected` and `actual` are shares, with the tables' last two axes.

    `known` is false, and the rest means nothing, if either side has no events, or if a feature has all of the
    window's in one group. `band` indexes `rules.BANDS`. `g` is the G-test's statistic, on `dof` degrees of freedom.
    """

    expected: Floats
    actual: Floats
    events: Ints
    known: Mask
    psi: Floats
    g: Floats
    dof: Ints
    p_value: Floats
    band: Indices


def measure_relation(relation: Relation, tables: Ints, rules: Rules) -> RelationMeasures:
    """Compares `tables[..., group, group]` with a relation, whose leading axes broadcast against theirs.

    So one pair can be judged in many windows, many pairs in one, or all of them as `tables[window, pair]`.
    """
    events = tables.sum(axis=(-2, -1))
    m = np.maximum(events, 1)[..., None, None]
    actual = tables / m
    down, across = actual.sum(axis=-1), actual.sum(axis=-2)
    candidates, sizes = _candidates(relation, down, across)

    # A cell that is expected to hold a fraction of an event is often empty, which says little.
    floor = np.maximum(rules.epsilon, 0.5 / m)
    seen, fitted = np.maximum(actual, floor), np.maximum(candidates, floor)
    distances = ((seen - fitted) * np.log(seen / fitted)).sum(axis=(-2, -1))
    nearest = distances.argmin(axis=0)[None]
    psi = distances.min(axis=0)
    expected = np.take_along_axis(candidates, nearest[..., None, None], axis=0)[0]

    # The two-sample G-test, with the fitted table as the baseline's sample.
    n = np.take_along_axis(sizes, nearest, axis=0)[0][..., None, None]
    pooled = np.maximum((expected * n + actual * m) / (n + m), _TINY)
    g = np.maximum(2 * (n * rel_entr(expected, pooled) + m * rel_entr(actual, pooled)).sum(axis=(-2, -1)), 0)
    rows, columns = (np.maximum((margin > 0).sum(axis=-1) - 1, 0) for margin in (down, across))
    dof = rows * columns
    p_value = chdtrc(np.maximum(dof, 1), g)
    real, thresholds = p_value < rules.alpha * ALPHA_FACTOR, rules.thresholds
    band = np.where(psi < thresholds.moderate, 0, np.where(real, 2 + (psi >= thresholds.severe), 1))
    return RelationMeasures(
        expected, actual, events, (dof > 0) & (relation.size > 0), psi, g, dof, p_value, band
    )


def _candidates(relation: Relation, down: Floats, across: Floats) -> tuple[Floats, Floats]:
    """Returns the four `tables[candidate, ...]` that have these margins, and the effective rows behind each."""
    shares, ordered, other_ordered = relation.shares, relation.ordered[..., 0], relation.ordered[..., 1]
    by_slice, by_other_slice = shares @ _IN_GROUP, shares.mT @ _IN_GROUP
    cells = _IN_GROUP.T @ by_slice
    rows, columns = cells.sum(axis=-1), cells.sum(axis=-2)

    scaled = _proportional_fit(cells, down, across)
    feature_moved = _dealt(by_slice * (across / columns)[..., None, :], down, ordered)
    other_moved = _dealt(by_other_slice * (down / rows)[..., None, :], across, other_ordered).mT
    both_moved = _dealt(_dealt(shares, down, ordered).mT, across, other_ordered).mT

    # Scaling a rare group up scales its noise too. These are Kish's design effects of each scaling.
    effects = np.broadcast_arrays(
        (scaled**2 / cells).sum(axis=(-2, -1)),
        (across**2 / columns).sum(axis=-1),
        (down**2 / rows).sum(axis=-1),
        1.0,
    )
    return np.stack([scaled, feature_moved, other_moved, both_moved]), relation.size / np.maximum(effects, 1)


def _proportional_fit(cells: Floats, down: Floats, across: Floats) -> Floats:
    """Returns the table with the odds ratios of `cells` and these margins, by iterative proportional fitting."""
    column_scales = across / cells.sum(axis=-2)
    for _ in range(_FITTING_ROUNDS):
        row_scales = down / (np.einsum("...ab,...b->...a", cells, column_scales) + _TINY)
        column_scales = across / (np.einsum("...ab,...a->...b", cells, row_scales) + _TINY)
    return np.asarray(cells * row_scales[..., None] * column_scales[..., None, :])


def _dealt(shares: Floats, wanted: Floats, ordered: Mask) -> Floats:
    """Deals the rows of `shares[..., slice, column]` out to `table[..., group, column]`, whose rows sum to `wanted`.

    Groups without an order keep all that they can, and those that shrank give to those that grew. Numbers go
    to and from the group of missing values in the same way, and are then dealt to their groups by rank.
    """
    masses = shares.sum(axis=-1)
    held = masses @ _IN_GROUP
    gained = np.maximum(wanted - held, 0)
    kept = np.minimum(wanted / (held + _TINY), 1)[..., None]
    given = gained / (gained.sum(axis=-1, keepdims=True) + _TINY)
    unordered = _IN_GROUP @ (kept * np.eye(GROUPS) + (1 - kept) * given[..., None, :])

    numbers = ORDINARY_GROUPS * SLICES
    had, has = held[..., :-1].sum(axis=-1, keepdims=True), wanted[..., :-1].sum(axis=-1, keepdims=True)
    widths, parts = masses[..., :numbers, None] / (had[..., None] + _TINY), wanted[..., :-1] / (has + _TINY)
    # The part of each slice that ranks below the top of each group.
    tops = np.cumsum(parts, axis=-1)[..., None, :]
    below = np.clip(tops - np.cumsum(widths, axis=-2) + widths, 0, widths) / (widths + _TINY)
    present = np.minimum(has / (had + _TINY), 1)[..., None]
    by_rank = np.zeros_like(unordered)
    by_rank[..., :numbers, :-1] = present * np.diff(below, axis=-1, prepend=0)
    by_rank[..., :numbers, -1:] = 1 - present
    by_rank[..., numbers:, :-1] = (1 - kept[..., -1:, :]) * parts[..., None, :]
    by_rank[..., numbers:, -1:] = kept[..., -1:, :]
    return np.asarray(np.where(ordered[..., None, None], by_rank, unordered).mT @ shares)


def suspects(broken: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str | None]:
    """Returns the feature to blame for each broken pair, or None if it could as well be either of the two.

    The feature that is in the most broken pairs takes the blame for them all, if it is in more than one.

    >>> suspects([("age", "income"), ("income", "limit"), ("city", "zone")])
    {('age', 'income'): 'income', ('income', 'limit'): 'income', ('city', 'zone'): None}
    """
    blamed: dict[tuple[str, str], str | None] = dict.fromkeys(broken)
    while tally := Counter(name for pair, suspect in blamed.items() if suspect is None for name in pair):
        name = min(tally, key=lambda name: (-tally[name], name))
        if tally[name] < 2:
            break
        blamed |= {pair: name for pair, suspect in blamed.items() if suspect is None and name in pair}
    return blamed
