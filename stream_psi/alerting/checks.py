"""The tests of one span against one reference. There is a check for each cell, and a last for the distribution."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import chdtri, rel_entr

from stream_psi.alerting.spans import Spans
from stream_psi.alerting.usual import Reference
from stream_psi.clock import DAY_MS
from stream_psi.config.rules import Rules, Thresholds
from stream_psi.evaluator.psi import contributions
from stream_psi.events.columns import Floats, Indices, Ints, Mask

OUT_OF_RANGE, DISTRIBUTION = -2, -1

# docs/alerts.md sets these rules out as a table.
# Alerts look at every feature all year, so chance must be far less likely than for one look at one feature.
# The limits are for 20 features. The chance allowed is shared among as many as there are, and among 4 at least.
_DRIFT_P_VALUE = 1e-8
_FEATURES, _LEAST_FEATURES = 20, 4
# Real events come in clumps. It takes so many a bin to even those out in a part of a day.
_EVENTS_PER_BIN = 10
# No clump explains this PSI.
_GROSS_PSI = 2
# A change must be this many standard deviations of the spread between days.
_DEVIATIONS = 5
# A part of a day must differ from what is usual by this many times the threshold.
_PART_OF_A_DAY = 1.5
# An alert ends this many standard errors under its level, and under this part of the threshold of PSI.
KNOWN_Z, _HYSTERESIS = 3, 0.8
# A span with this many times the baseline's rows is about as sure as any can be.
_CONCLUSIVE = 2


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

    @property
    def g_beyond_spread(self) -> Floats:
        """`g[span, check]`, less what the spread between days may add to it."""
        return self.g - _DEVIATIONS**2 * self.reference.spread * self.size[:, None]


class Checks(ABC):
    """The check of a distribution, which features and pairs share.

    `baseline[population]` is what was fitted. `watched` counts the things of this sort that the monitor judges.
    `chance` multiplies the chance of a false finding that is allowed.
    `bad[check]` marks the cells of bad values, and `many_bins` says that a jump can be told from a small drift.
    """

    def __init__(
        self, baseline: Reference, thresholds: Thresholds, rules: Rules, watched: int, chance: float = 1
    ) -> None:
        self.baseline, self.thresholds, self._rules = baseline, thresholds, rules
        cells = baseline.shares.shape[1]
        self._many = max(watched, _LEAST_FEATURES) / _FEATURES
        self._drift_g = _chi_square_limits(cells, _DRIFT_P_VALUE * chance / self._many)
        self.bad, self.many_bins = np.zeros(cells + 1, bool), False

    @abstractmethod
    def may_differ(self, counts: Ints, shares: Floats) -> Mask:
        """A quick screen for the spans that could fail a check against `shares[span, cell]`."""

    @abstractmethod
    def cell_is_back(self, found: Differences, cell: Indices, level: Floats) -> Mask:
        """Whether each span's cells allow an alert to end, whose `cell` moved most and must be under `level`."""

    def cell_has_left(self, found: Differences, cell: Indices, share: Floats) -> Mask:
        """Whether each span's `cell` has left the share that raised an alert, if that matters."""
        return np.ones(len(cell), bool)

    def rules_out_a_cycle(
        self, found: Differences, failed: Mask, population: Indices, is_usual: Mask
    ) -> Mask:
        """Whether the baseline, which holds whole cycles, shows that each span's change is no part of one."""
        return np.zeros(len(failed), bool)

    def one_bin_explains(self, found: Differences) -> Mask:
        """Whether each span's change is one bin's doing, which makes it a matter of quality."""
        return np.zeros(len(found.psi), bool)

    def is_telling(self, found: Differences) -> Mask:
        """Whether each span's change can be laid on the thing that is checked."""
        return np.ones(len(found.psi), bool)

    def beside(self, baseline: Reference, counts: Ints) -> Reference:
        """The baseline as `counts[span, cell]` are to be compared with it."""
        return baseline

    def failed(self, found: Differences, spans: Spans, *, is_usual: bool) -> Mask:
        """`failed[span, check]`: whether the change is large, beyond chance and beyond the spread between days.

        `is_usual` says that the reference is what is usual, and not the baseline.
        """
        failed = np.zeros(found.g.shape, bool)
        beyond_chance = found.g_beyond_spread[:, DISTRIBUTION] > self._drift_g[found.dof]
        failed[:, DISTRIBUTION] = beyond_chance & self._is_drift(found, spans, is_usual)
        return failed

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
        psi = contributions(expected[:, :-1], actual[:, :-1], self._rules.epsilon).sum(axis=1)
        distance = np.column_stack([cohens_h(actual, expected), whole])
        return Differences(reference, actual, n[:, 0], size, dof, psi, g, distance)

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

    def is_conclusive(self, found: Differences) -> Mask:
        """Whether each span is so much larger than the baseline that more events could show little more."""
        return found.events >= _CONCLUSIVE * found.reference.size

    def drift_is_under(self, found: Differences, level: Floats) -> Mask:
        """Whether each span's PSI is under the threshold, and surely under that or under the square of `level`."""
        threshold = _HYSTERESIS * self.thresholds.moderate
        ordinary = np.maximum(found.reference.spread[:, DISTRIBUTION], threshold)
        # If PSI were still at the bound, G would have a noncentral chi-square distribution with this noncentrality.
        shift = found.size * np.maximum(level**2, threshold)
        least = found.dof + shift - KNOWN_Z * np.sqrt(2 * found.dof + 4 * shift)
        return np.asarray(
            (found.distance[:, DISTRIBUTION] ** 2 < ordinary) & (found.g[:, DISTRIBUTION] < least)
        )


def one_sample_g(counts: Ints, shares: Floats) -> Floats:
    """A bound on each span's G: it is at least the two-sample G of the distribution, and that of any one bin."""
    bins = counts[:, :-1]
    ratio = np.maximum(bins, 0.5) / np.maximum(bins.sum(axis=1, keepdims=True) * shares[:, :-1], 1e-12)
    return np.asarray(2 * np.einsum("sb,sb->s", bins, np.log(ratio)))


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


def cohens_h(actual: Floats, expected: Floats) -> Floats:
    """Cohen's h. Its square is close to the PSI of one bin against all others, and its standard error is known."""
    return np.asarray(2 * (np.arcsin(np.sqrt(actual)) - np.arcsin(np.sqrt(expected))))


@cache
def _chi_square_limits(size: int, p_value: float) -> Floats:
    """`limit[dof]`, which chance exceeds with that probability."""
    return np.asarray(chdtri(np.maximum(np.arange(size), 1), p_value))
