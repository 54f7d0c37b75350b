"""What a span is compared with: the baseline, or what is usual at its time of day."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_psi.alerting.cycle import SATURDAY
from stream_psi.events.columns import Floats, Indices, Ints, Mask

# Three ways to sort the days of the week into kinds: all alike, working days and weekend, and each by itself.
_KINDS = (np.zeros(7, int), (np.arange(7) >= SATURDAY).astype(int), np.arange(7))
# Kinds are told apart only if this many days are left over to say how much days of one kind differ.
_LEAST_SPARE_DAYS = 3


@dataclass(frozen=True)
class Reference:
    """For each span, `shares[span, cell]` that were measured on `size[span]` events. A size of 0 means none.

    `spread[span, check]` is the variance from day to day, beyond that of sampling, in units of PSI. There is
    a check for each cell, and a last one for the whole distribution.
    """

    shares: Floats
    size: Floats
    spread: Floats

    def __getitem__(self, which: Mask | Indices) -> Self:
        return type(self)(self.shares[which], self.size[which], self.spread[which])

    @classmethod
    def exact(cls, counts: Floats, size: Floats) -> Self:
        """From `counts[span, bin]` of a baseline, which has no spread and nothing out of range."""
        shares = np.zeros((len(counts), counts.shape[1] + 1))
        np.divide(counts, counts.sum(axis=1, keepdims=True), out=shares[:, :-1], where=size[:, None] > 0)
        return cls(shares, size, np.zeros((len(counts), counts.shape[1] + 2)))

    def otherwise(self, fallback: Self) -> Self:
        """This reference where it exists, and the fallback elsewhere."""
        exists = self.size > 0
        return type(self)(
            np.where(exists[:, None], self.shares, fallback.shares),
            np.where(exists, self.size, fallback.size),
            self.spread,
        )


def usual(counts: Ints, weekdays: Ints, today: Ints) -> Reference:
    """Pools the earlier days that are of today's kind. `counts[span, day, cell]` is zero for a day that is left out.

    `weekdays[span, day]` and `today[span]` are 0 for Monday. Of the ways to sort days into kinds, each span takes
    the one that would have predicted its earlier days best.

    The spread comes from an analysis of variance. Pearson's chi-square between days of one kind is expected to be
    1 for each degree of freedom, and each event of a day adds the spread to that.
    """
    by_day = counts.astype(np.float64)
    sizes = by_day[..., :-1].sum(axis=2)
    days, events = (sizes > 0).sum(axis=1), np.maximum(sizes.sum(axis=1), 1)
    overall = by_day.sum(axis=1) / events[:, None]
    dof = np.maximum((overall[:, :-1] > 0).sum(axis=1) - 1, 1)
    squares = by_day**2 / np.maximum(sizes, 1)[..., None]

    best = np.full(len(counts), np.inf)
    pool, chi_square, spare_days = np.zeros_like(overall), np.zeros_like(overall), np.zeros(len(counts))
    spans, seen = np.arange(len(counts)), sizes > 0
    for kinds in _KINDS:
        # `member[span, kind, day]`, and `pooled[span, kind, cell]`.
        all_kinds = np.arange(kinds.max() + 1)
        member = (kinds[weekdays][:, None] == all_kinds[:, None]) & seen[:, None]
        pooled, kind_days = member.astype(np.float64) @ by_day, member.sum(axis=2)
        like_today = kind_days[spans, kinds[today]]
        # The spread is that of today's kind alone, if it has days enough. Otherwise all kinds contribute.
        counted = (all_kinds == kinds[today][:, None]) | (like_today[:, None] <= _LEAST_SPARE_DAYS)
        counted_days = (member & counted[..., None]).any(axis=1)
        weights = counted / np.maximum(pooled[..., :-1].sum(axis=2), 1)
        within = np.einsum("sdc,sd->sc", squares, counted_days.astype(np.float64))
        within -= np.einsum("skc,skc,sk->sc", pooled, pooled, weights)
        spare = (np.maximum(kind_days - 1, 0) * counted).sum(axis=1)
        by_cell = within / np.maximum(overall, 1e-12) / np.maximum(spare, 1)[:, None]
        error = np.maximum(by_cell[:, :-1].sum(axis=1) / dof, 1) * (1 + 1 / np.maximum(like_today, 1))
        # A finer sorting must be better by more than rounding. Single weekdays are few, so they must be far better.
        enough_days = (like_today > 0) & ((spare >= _LEAST_SPARE_DAYS) | (kinds.max() == 0))
        better = enough_days & (error < best * (0.99 if kinds.max() < 2 else 0.5))
        best[better], chi_square[better], spare_days[better] = error[better], by_cell[better], spare[better]
        pool[better] = pooled[spans, kinds[today]][better]

    size = pool[:, :-1].sum(axis=1)
    spare_days = np.maximum(spare_days, 1)
    # What chance alone may add is taken off: the mean of a chi-square, and one standard deviation.
    cells = chi_square / np.maximum(1 - overall, 1e-12) - (1 + np.sqrt(2 / spare_days))[:, None]
    whole = chi_square[:, :-1].sum(axis=1) - dof - np.sqrt(2 * dof / spare_days)
    # A spread that was measured on few days is widened, as Student's t widens a normal distribution.
    scale = days / events * (1 + 3 / spare_days)
    spread = np.maximum(np.column_stack([cells, whole]), 0) * scale[:, None]
    return Reference(pool / np.maximum(size, 1)[:, None], size, spread)
