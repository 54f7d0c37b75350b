"""The tests of one span against one reference. There is a check for each cell, and a last for the distribution."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import chdtri, rel_entr

from stream_psi.alerting.spans import Spans
from stream_psi.alerting.usual import Reference
from stream_psi.baseline.bins import NumericBins
from stream_psi.baseline.frozen import Feature
from stream_psi.clock import DAY_MS
from stream_psi.config.rules import Rules, Thresholds
from stream_psi.evaluator.psi import contributions
from stream_psi.events.columns import Floats, Indices, Ints, Mask

OUT_OF_RANGE, DISTRIBUTION = -2, -1

# docs/alerts.md sets these rules out as a table.
# Alerts look at every feature all year, so chance must be far less likely than for one look at one feature.
# These are for 20 features. The chance allowed is shared among as many as there are, and among 4 at least.
_DRIFT_P_VALUE, _BAD_SHARE_G, _JUMP_G = 1e-8, 24, 30
_FEATURES, _LEAST_FEATURES = 20, 4
# How far a share must move. In under half a day it must rise further, and a category's further still, since
# categories surge with nothing wrong, as when one sender catches up.
_BAD_SHARE_RISE, _JUMP_MOVE = 0.02, 0.03
_QUICK_NUMERIC_RISE, _QUICK_CATEGORY_RISE = 0.05, 0.15
# How much of the change in the distribution a jump must be. It is more for a bin that any drift would move.
_JUMP_PART, _DOUBTFUL_JUMP_PART = 0.6, 0.8
# Real events come in clumps. It takes so many to even those out in one bin, or so many a bin in a part of a day.
_JUMP_EVENTS, _EVENTS_PER_BIN = 400, 10
# No clump explains this PSI.
_GROSS_PSI = 2
# A change must be this many standard deviations of the spread between days.
_DEVIATIONS = 5
# A part of a day must differ from what is usual by this many times the threshold.
_PART_OF_A_DAY = 1.5
# An alert ends this many standard errors under its level, and under this part of the threshold of PSI.
_KNOWN_Z, _HYSTERESIS = 3, 0.8


@dataclass(frozen=True)
class Differences:
    """`g[span, check]` is the two-sample G statistic, of a cell against all others or of the distribution.

    `distance[span, check]` is a change on the scale of the square root of PSI: Cohen's h for a cell, and for the
    distribution the root of G less its degrees of freedom, over `size`. That is 1 / (1/n + 1/m).
    """

    reference: Reference
    shares: Floats
    events: Ints
    size: Floats
    dof: Ints
    psi: Floats
    g: Floats
    distance: Floats

    @property
    def error(self) -> Floats:
        """The standard error of each PSI, from the variance of a noncentral chi-square."""
        return np.sqrt(2 * self.dof + 4 * self.distance[:, DISTRIBUTION] ** 2 * self.size) / self.size


class Checks:
    """One feature's checks, under its thresholds. `watched` counts the features, or those in segments."""

    def __init__(self, feature: Feature, rules: Rules, watched: int) -> None:
        self.thresholds, self._epsilon = rules.thresholds_of(feature.name), rules.epsilon
        bins = len(feature.bins.labels)
        many = max(watched, _LEAST_FEATURES) / _FEATURES
        # The chance of a G with one degree of freedom falls about as exp(-G / 2).
        self._bad_g, self._jump_g = _BAD_SHARE_G + 2 * np.log(many), _JUMP_G + 2 * np.log(many)
        self._drift_g = _chi_square_limits(bins + 1, _DRIFT_P_VALUE / many)
        # `bad[check]`: missing, invalid or `other`, and out of range. They are the last three cells.
        self.bad = np.zeros(bins + 2, bool)
        self.bad[bins - 2 : bins + 1] = True
        # With few bins, any drift at all is a move of one of them. So is a move to either end of a scale.
        self.many_bins = np.count_nonzero(feature.whole.counts) >= 5
        self._telling = self.bad[:bins] | self.many_bins
        if isinstance(feature.bins, NumericBins):
            self._telling[[0, feature.bins.intervals - 1]] = False
        self._jump_part = np.where(np.append(self._telling, True), _JUMP_PART, _DOUBTFUL_JUMP_PART)
        self._quick_rise = (
            _QUICK_NUMERIC_RISE if isinstance(feature.bins, NumericBins) else _QUICK_CATEGORY_RISE
        )
        # One cell's own PSI must be a quarter of the threshold. A keener threshold does not lower that.
        self._least_h = np.sqrt(max(self.thresholds.moderate, Thresholds.moderate) / 4)

    def may_differ(self, counts: Ints, shares: Floats) -> Mask:
        """A quick screen that passes every span that could fail a check against `shares[span, cell]`.

        The one-sample G of a distribution is at least its two-sample G, and at least that of any one bin.
        """
        bins = counts[:, :-1]
        events = bins.sum(axis=1, keepdims=True)
        ratio = np.maximum(bins, 0.5) / np.maximum(events * shares[:, :-1], 1e-12)
        g = 2 * np.einsum("sb,sb->s", bins, np.log(ratio))
        return np.asarray((g >= self._bad_g) | (counts[:, -1] >= _BAD_SHARE_RISE * events[:, 0]))

    def differences(self, counts: Ints, reference: Reference) -> Differences:
        """Compares `counts[span, cell]` with the reference."""
        n = np.maximum(counts[:, :-1].sum(axis=1, keepdims=True), 1)
        m = np.maximum(reference.size[:, None], 1e-9)
        actual, expected = counts / n, np.minimum(reference.shares, 1)
        pooled = np.minimum((counts + expected * m) / (n + m), 1)
        inside = 2 * (n * rel_entr(actual, pooled) + m * rel_entr(expected, pooled))
        rest = np.maximum(1 - pooled, 1e-15)
        outside = 2 * (n * rel_entr(1 - actual, rest) + m * rel_entr(1 - expected, rest))
        g = np.column_stack([inside + outside, inside[:, :-1].sum(axis=1)])
        size, dof = (n * m / (n + m))[:, 0], np.maximum((pooled[:, :-1] > 0).sum(axis=1) - 1, 1)
        whole = np.sqrt(np.maximum(g[:, DISTRIBUTION] - dof, 0) / size)
        psi = contributions(expected[:, :-1], actual[:, :-1], self._epsilon).sum(axis=1)
        distance = np.column_stack([_h(actual, expected), whole])
        return Differences(reference, actual, n[:, 0], size, dof, psi, g, distance)

    def failed(self, found: Differences, spans: Spans, *, is_usual: bool) -> Mask:
        """`failed[span, check]`: whether the change is large, beyond chance and beyond the spread between days.

        `is_usual` says that the reference is what is usual, and not the baseline.
        """
        g = found.g - _DEVIATIONS**2 * found.reference.spread * found.size[:, None]
        moved, large = found.shares - found.reference.shares, np.abs(found.distance[:, :-1]) >= self._least_h
        bad = self.bad[:-1] & (moved >= _BAD_SHARE_RISE) & (g[:, :-1] > self._bad_g)
        jump = ~self.bad[:-1] & self._is_jump(found, spans) & (g[:, :-1] > self._jump_g)
        beyond_chance = g[:, DISTRIBUTION] > self._drift_g[found.dof]
        return np.column_stack([large & (bad | jump), beyond_chance & self._is_drift(found, spans, is_usual)])

    def _is_jump(self, found: Differences, spans: Spans) -> Mask:
        """`jump[span, cell]`: whether the cell rose or vanished, and little else changed."""
        moved = found.shares - found.reference.shares
        least = np.where(spans.length_ms < DAY_MS // 2, self._quick_rise, _JUMP_MOVE)
        rose = (moved >= least[:, None]) & (found.events >= _JUMP_EVENTS)[:, None]
        # A bin that only thins out, as a shop or an airport does in a storm, is no fault of the data.
        vanished = (moved <= -_JUMP_MOVE) & (found.shares <= found.reference.shares / 20)
        alone = found.g[:, :-1] >= self._jump_part * (found.g[:, DISTRIBUTION] - found.dof)[:, None]
        return np.asarray((rose | vanished) & alone)

    def _is_drift(self, found: Differences, spans: Spans, is_usual: bool) -> Mask:
        """Whether each span's PSI is high enough."""
        # In a short span, sampling and small bins that are empty for a while inflate PSI. They do not inflate G.
        steadier = np.minimum(found.psi, found.distance[:, DISTRIBUTION] ** 2)
        psi, part = np.where(spans.long | spans.batch, found.psi, steadier), spans.length_ms < DAY_MS
        least = np.full(len(spans), self.thresholds.moderate)
        if is_usual:
            least = np.maximum(least + found.error, least * _PART_OF_A_DAY * part)
        evened = ~part | (found.events >= _EVENTS_PER_BIN * found.dof) | (psi >= _GROSS_PSI)
        return np.asarray((psi >= least) & evened)

    def cell_is_under(self, found: Differences, cell: Indices, level: Floats) -> Mask:
        """Whether each span's `cell` has moved too little to fail, and surely less than that or than `level`."""
        spans = np.arange(len(cell))
        h = np.where(self.bad[cell], found.distance[spans, cell], np.abs(found.distance[spans, cell]))
        ordinary = np.maximum(np.sqrt(found.reference.spread[spans, cell]), self._least_h)
        return np.asarray(
            (h < ordinary) & ((np.maximum(level, self._least_h) - h) * np.sqrt(found.size) > _KNOWN_Z)
        )

    def cell_has_left(self, found: Differences, cell: Indices, share: Floats) -> Mask:
        """Whether each span's `cell` surely holds another share than the given one."""
        actual = found.shares[np.arange(len(cell)), cell]
        return np.asarray(np.abs(_h(actual, share)) * np.sqrt(found.events) > _KNOWN_Z)

    def drift_is_under(self, found: Differences, level: Floats) -> Mask:
        """Whether each span's PSI is under the threshold, and surely under that or under the square of `level`."""
        threshold = _HYSTERESIS * self.thresholds.moderate
        ordinary = np.maximum(found.reference.spread[:, DISTRIBUTION], threshold)
        # If PSI were still at the bound, G would have a noncentral chi-square distribution with this noncentrality.
        shift = found.size * np.maximum(level**2, threshold)
        least = found.dof + shift - _KNOWN_Z * np.sqrt(2 * found.dof + 4 * shift)
        return np.asarray(
            (found.distance[:, DISTRIBUTION] ** 2 < ordinary) & (found.g[:, DISTRIBUTION] < least)
        )

    def one_bin_explains(self, found: Differences) -> Mask:
        """Whether each span's change is one bin's doing, as with nulls, a default, a new name or a stuck value."""
        top = found.g[:, :-2].argmax(axis=1)
        excess = found.g[:, DISTRIBUTION] - found.dof
        rest = excess - found.g[np.arange(len(top)), top]
        chance = self._drift_g[found.dof] - found.dof
        slight = rest < np.maximum(chance, found.size * self.thresholds.moderate / 2)
        little_else = (rest < excess / 5) | ((rest < excess / 2) & slight)
        stuck = (found.shares[:, :-1].max(axis=1) > 0.99) & (found.shares[:, -1] < _BAD_SHARE_RISE)
        return np.asarray((self._telling[top] & little_else) | (stuck & self.many_bins))


def has_precedent(counts: Ints, expected: Floats, earlier: Ints) -> Mask:
    """`found[span, check]`: whether one of `earlier[span, day, cell]` went half as far from `expected`, the same way.

    For the distribution, that is the projection of the day's change onto the span's, in the chi-square metric.
    Each day's change is first shrunk by its standard error, so that a thin day is seldom a precedent.
    """
    change = counts / np.maximum(counts[:, :-1].sum(axis=1, keepdims=True), 1) - expected
    sizes = earlier[..., :-1].sum(axis=2)
    then = earlier / np.maximum(sizes, 1)[..., None] - expected[:, None]
    error = 1 / np.sqrt(np.maximum(sizes, 1e-12))
    variance = (expected + change / 2) * (1 - expected - change / 2)
    by_cell = then * np.sign(change)[:, None] - error[..., None] * np.sqrt(np.abs(variance))[:, None]
    direction = (change / np.maximum(change + 2 * expected, 1e-12))[:, :-1]
    projected = np.einsum("sdb,sb->sd", then[..., :-1], direction)
    projected -= error * np.sqrt((direction**2 * variance[:, :-1]).sum(axis=1))[:, None]
    furthest = np.column_stack([by_cell.max(axis=1), projected.max(axis=1)])
    reached = np.column_stack([np.abs(change), (direction * change[:, :-1]).sum(axis=1)])
    return np.asarray(furthest >= reached / 2)


def _h(actual: Floats, expected: Floats) -> Floats:
    """Cohen's h. Its square is close to the PSI of one bin against all others, and its standard error is known."""
    return np.asarray(2 * (np.arcsin(np.sqrt(actual)) - np.arcsin(np.sqrt(expected))))


@cache
def _chi_square_limits(size: int, p_value: float) -> Floats:
    """`limit[dof]`, which chance exceeds with that probability."""
    return np.asarray(chdtri(np.maximum(np.arange(size), 1), p_value))
