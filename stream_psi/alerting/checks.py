"""The tests of one span against one reference. There is a check for each cell, and a last for the distribution."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import chdtri, rel_entr

from stream_psi.alerting.usual import Reference
from stream_psi.baseline.bins import NumericBins
from stream_psi.baseline.frozen import Feature
from stream_psi.config.rules import Rules, Thresholds
from stream_psi.evaluator.psi import contributions
from stream_psi.events.columns import Floats, Indices, Ints, Mask

OUT_OF_RANGE, DISTRIBUTION = -2, -1

# Alerts look at every feature all year, so chance must be far less likely than for one look at one feature.
_DRIFT_P_VALUE = 1e-8
_BAD_SHARE_G, _JUMP_G = 30, 36
# How far a share must move, and how much of the change in the distribution a jump must be.
_BAD_SHARE_RISE, _JUMP_MOVE, _JUMP_PART = 0.02, 0.03, 0.6
# A change must be this many standard deviations of the spread between days. Under half of that, it is over.
_DEVIATIONS = 5
# An alert ends this many standard errors under its level, and PSI's level is this part of the threshold.
_KNOWN_Z, _HYSTERESIS = 3, 0.8


@dataclass(frozen=True)
class Differences:
    """`g[span, check]` is the two-sample G statistic, of a cell against all others or of the distribution.

    `distance[span, check]` is a change on the scale of the square root of PSI: Cohen's h for a cell, and for the
    distribution the root of G less its degrees of freedom, over `size`. That is 1 / (1/n + 1/m).
    """

    reference: Reference
    shares: Floats
    size: Floats
    dof: Ints
    psi: Floats
    g: Floats
    distance: Floats


def differences(counts: Ints, reference: Reference, epsilon: float) -> Differences:
    """Compares `counts[span, cell]` with the reference."""
    n, m = np.maximum(counts[:, :-1].sum(axis=1, keepdims=True), 1), np.maximum(reference.size[:, None], 1e-9)
    actual, expected = counts / n, np.minimum(reference.shares, 1)
    pooled = np.minimum((counts + expected * m) / (n + m), 1)
    inside = 2 * (n * rel_entr(actual, pooled) + m * rel_entr(expected, pooled))
    rest = np.maximum(1 - pooled, 1e-15)
    outside = 2 * (n * rel_entr(1 - actual, rest) + m * rel_entr(1 - expected, rest))
    g = np.column_stack([inside + outside, inside[:, :-1].sum(axis=1)])
    size, dof = (n * m / (n + m))[:, 0], np.maximum((pooled[:, :-1] > 0).sum(axis=1) - 1, 1)
    whole = np.sqrt(np.maximum(g[:, DISTRIBUTION] - dof, 0) / size)
    psi = contributions(expected[:, :-1], actual[:, :-1], epsilon).sum(axis=1)
    return Differences(reference, actual, size, dof, psi, g, np.column_stack([_h(actual, expected), whole]))


def may_differ(counts: Ints, shares: Floats) -> Mask:
    """A quick screen that passes every span that could fail a check against `shares[span, cell]`.

    The one-sample G of a distribution is at least its two-sample G, and at least that of any one bin.
    """
    bins = counts[:, :-1]
    events = bins.sum(axis=1, keepdims=True)
    ratio = np.maximum(bins, 0.5) / np.maximum(events * shares[:, :-1], 1e-12)
    g = 2 * np.einsum("sb,sb->s", bins, np.log(ratio))
    return np.asarray((g >= _BAD_SHARE_G) | (counts[:, -1] >= _BAD_SHARE_RISE * events[:, 0]))


class Checks:
    """One feature's checks, under its thresholds."""

    def __init__(self, feature: Feature, rules: Rules) -> None:
        self.thresholds = rules.thresholds_of(feature.name)
        bins = len(feature.bins.labels)
        # `bad[check]`: missing, invalid or `other`, and out of range. They are the last three cells.
        self.bad = np.zeros(bins + 2, bool)
        self.bad[bins - 2 : bins + 1] = True
        # With few bins, any drift at all is a move of one of them. So is a move to either end of a scale.
        self.many_bins = np.count_nonzero(feature.whole.counts) >= 5
        self._telling = self.bad[:bins] | self.many_bins
        if isinstance(feature.bins, NumericBins):
            self._telling[[0, feature.bins.intervals - 1]] = False
        # One cell's own PSI must be a quarter of the threshold. A keener threshold does not lower that.
        self._least_h = np.sqrt(max(self.thresholds.moderate, Thresholds.moderate) / 4)

    def failed(self, found: Differences) -> Mask:
        """`failed[span, check]`: whether the change is large, beyond chance and beyond the spread between days."""
        g = found.g - _DEVIATIONS**2 * found.reference.spread * found.size[:, None]
        cells, moved = g[:, :-1], found.shares - found.reference.shares
        large = np.abs(found.distance[:, :-1]) >= self._least_h
        bad = self.bad[:-1] & (moved >= _BAD_SHARE_RISE) & (cells > _BAD_SHARE_G)
        alone = found.g[:, :-1] >= _JUMP_PART * (found.g[:, DISTRIBUTION] - found.dof)[:, None]
        jump = ~self.bad[:-1] & (np.abs(moved) >= _JUMP_MOVE) & (cells > _JUMP_G) & alone
        limits = _chi_square_limits(len(self.bad), _DRIFT_P_VALUE)[found.dof]
        drift = (found.psi >= self.thresholds.moderate) & (g[:, DISTRIBUTION] > limits)
        return np.column_stack([large & (bad | jump), drift])

    def known_under(self, found: Differences, check: Indices, level: Floats) -> Mask:
        """Whether each span's `check` is surely under its threshold, or under a higher `level` of distance."""
        spans, cell = np.arange(len(check)), np.minimum(check, len(self.bad) - 2)
        level = np.maximum(level, _DEVIATIONS / 2 * np.sqrt(found.reference.spread[spans, check]))
        expected, bad = np.minimum(found.reference.shares[spans, cell], 1), self.bad[cell]
        least = _h(np.minimum(expected + np.where(bad, _BAD_SHARE_RISE, _JUMP_MOVE), 1), expected)
        h = found.distance[spans, cell]
        room = np.maximum(level, np.maximum(least, self._least_h)) - np.where(bad, h, np.abs(h))
        # G has a noncentral chi-square distribution if PSI is still at the level.
        shift = found.size * np.maximum(level**2, _HYSTERESIS * self.thresholds.moderate)
        whole = found.g[:, DISTRIBUTION] < found.dof + shift - _KNOWN_Z * np.sqrt(2 * found.dof + 4 * shift)
        return np.where(check == len(self.bad) - 1, whole, room * np.sqrt(found.size) > _KNOWN_Z)

    def one_bin_explains(self, found: Differences) -> Mask:
        """Whether each span's change is one bin's doing, as with nulls, a default, a new name or a stuck value."""
        top = found.g[:, :-2].argmax(axis=1)
        whole = found.g[:, DISTRIBUTION]
        rest = whole - found.g[np.arange(len(top)), top]
        little_else = (rest < 0.2 * whole) | (rest < _chi_square_limits(len(self.bad), 1e-3)[found.dof])
        stuck = (found.shares[:, :-1].max(axis=1) > 0.99) & (found.shares[:, -1] < _BAD_SHARE_RISE)
        return np.asarray((self._telling[top] & little_else) | (stuck & self.many_bins))


def _h(actual: Floats, expected: Floats) -> Floats:
    """Cohen's h. Its square is close to the PSI of one bin against all others, and its standard error is known."""
    return np.asarray(2 * (np.arcsin(np.sqrt(actual)) - np.arcsin(np.sqrt(expected))))


@cache
def _chi_square_limits(size: int, p_value: float) -> Floats:
    """`limit[dof]`, which chance exceeds with that probability."""
    return np.asarray(chdtri(np.maximum(np.arange(size), 1), p_value))
