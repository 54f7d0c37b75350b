"""Judges a feature's or a pair's spans against the baseline and against what is usual. It changes no state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from stream_psi.alerting.checks import (
    DISTRIBUTION,
    KNOWN_Z,
    OUT_OF_RANGE,
    Checks,
    Differences,
    has_precedent,
)
from stream_psi.alerting.cycle import EarlierDays, earlier_days
from stream_psi.alerting.policy import Policy
from stream_psi.alerting.source import Series
from stream_psi.alerting.spans import Spans
from stream_psi.alerting.state import Episode, Standing
from stream_psi.alerting.usual import Reference, usual
from stream_psi.clock import DAY_MS, HOUR_MS, MINUTE_MS
from stream_psi.events.columns import Floats, Indices, Ints, Mask

# A long span is judged without the alerts that ended in it, if this much of it is left.
_LEAST_LEFT_MS = 5 * DAY_MS
# If so many ended in it, they are one trouble that comes and goes, and it is judged with them.
_RECURRING = 3
_LASTING_MS = 2 * DAY_MS
# A segment's change is the whole population's if the others moved this part of its distance, or half its PSI.
_SHARED_PART = 0.7


@dataclass(frozen=True)
class Findings:
    """The `spans` that call for an alert, which are numbered `at` among all, and `failed[finding, check]`.

    `change` is against what is usual where `is_usual`, and otherwise against the baseline. `band` is 0 if PSI
    raised nothing, 1 for moderate and 2 for severe. `one_bin` says that PSI did, but one bin explains it.
    A finding that is not `telling` may be the doing of something else. It raises nothing, and ends nothing.
    `no_cycle` says that it cannot be a part of the cycle, even if that is still being learned.
    """

    at: Indices
    spans: Spans
    failed: Mask
    change: Differences
    baseline_psi: Floats
    band: Ints
    one_bin: Mask
    is_usual: Mask
    learning: Mask
    telling: Mask
    no_cycle: Mask


class Judge:
    """For one series of counts, by the checks that suit it.

    `episodes` maps a population to the alerts to leave out, and is kept up to date by the caller.
    Counts are always `counts[span, cell]`.
    """

    def __init__(self, policy: Policy, series: Series, checks: Checks) -> None:
        self.policy, self.series, self.checks, self.baseline = policy, series, checks, checks.baseline
        self.episodes: Mapping[int, Sequence[Episode]] = {}

    def judgeable(self, spans: Spans, counts: Ints) -> Mask:
        """Whether each span was read, holds enough events, and is clear of alerts that have ended."""
        fit = (counts[:, :-1].sum(axis=1) >= self.policy.rules.min_events) & spans.are_read(self.series)
        for population, episodes in self.episodes.items():
            short = (spans.population == population) & ~spans.long
            for episode in episodes:
                fit &= ~(short & (spans.start_ms < episode.end_ms) & (episode.end_ms <= spans.at_ms))
        return np.asarray(fit & (self.baseline.size[spans.population] > 0))

    def findings(self, spans: Spans, counts: Ints) -> Findings | None:
        """The spans that call for an alert, if any do."""
        at, failed = self._unusual(spans, counts)
        if not len(at):
            return None
        if len(long := np.flatnonzero(spans.long[at])):
            failed[long] &= self._failed_without_ended_alerts(spans[at[long]], counts[at[long]])
        at, failed = at[failed.any(axis=1)], failed[failed.any(axis=1)]
        if not len(at):
            return None
        spans, counts = spans[at], counts[at]
        (reference, learning), baseline = self._usual(spans), self._baseline(spans, counts)
        change = self.checks.differences(counts, reference.otherwise(baseline))
        baseline_psi, moved = self.checks.differences(counts, baseline).psi, failed[:, DISTRIBUTION]
        # In a short span, PSI must be severe beyond doubt. So many are judged that chance would lift one of them.
        doubt = (change.dof / change.size + 3 * change.error) * ~(spans.long | spans.batch)
        psi = np.minimum(change.psi, baseline_psi) - doubt
        band = moved * (1 + (psi >= self.checks.thresholds.severe))
        one_bin = moved & self.checks.one_bin_explains(change)
        return Findings(
            at,
            spans,
            failed,
            change,
            baseline_psi,
            band,
            one_bin,
            reference.size > 0,
            learning,
            self.checks.is_telling(change),
            self.checks.rules_out_a_cycle(change, failed, spans.population, reference.size > 0),
        )

    def is_back(self, spans: Spans, counts: Ints, alerts: Sequence[Standing]) -> Mask:
        """Whether each span shows the change behind `alerts[population]` to be over.

        The span must be known to be like the baseline again, or like what is usual. After two days, a drift
        answers to the baseline alone.
        """
        cell, since_ms = np.array([(s.cell, s.alert.since_ms) for s in alerts])[spans.population].T
        figures = np.array([(s.share, s.level, s.drift_level, s.alert.band is None) for s in alerts])
        share, level, drift_level, only_cell = figures[spans.population].T

        # A part of the cycle may hide a drift. So the baseline is asked only of a whole day or, where nothing is
        # usual yet, of a span as long as the alert.
        reference, checks = self._usual(spans)[0], self.checks
        seen, age_ms = reference.size > 0, spans.start_ms - since_ms
        ask_baseline = spans.length_ms >= np.where(seen, DAY_MS, np.minimum(age_ms, DAY_MS))
        fresh = spans.at_ms - since_ms < _LASTING_MS
        cell_is_back, drift_is_back = np.zeros(len(spans), bool), only_cell > 0
        for against, for_cell, for_drift in (
            (reference, seen, seen & fresh),
            (self._baseline(spans, counts), ask_baseline, ask_baseline),
        ):
            found = checks.differences(counts, against)
            cell_is_back |= for_cell & checks.cell_is_back(found, cell, level)
            drift_is_back |= for_drift & checks.drift_is_under(found, drift_level)
        # A small baseline can never show that a change is surely small. It is enough that it shows none at all.
        conclusive = ask_baseline & checks.is_conclusive(found)
        cell_is_back |= conclusive & (found.g[np.arange(len(spans)), cell] < KNOWN_Z**2)
        drift_is_back |= conclusive & (
            found.g[:, DISTRIBUTION] < found.dof + KNOWN_Z * np.sqrt(2 * found.dof)
        )
        back = cell_is_back & drift_is_back & checks.cell_has_left(found, cell, share)
        return np.asarray(back)

    def others_are_calm(self, findings: Findings, which: Indices) -> Mask:
        """For some findings in segments, whether all other segments together are known not to share the change."""
        rest, rows = self._pooled(findings.spans[which], with_own=False), np.arange(len(which))
        check = np.where(findings.failed, findings.change.g, 0)[which].round(6).argmax(axis=1)
        is_cell, no_level = check < rest.shares.shape[1], np.zeros(len(which))
        under = np.where(
            is_cell,
            self.checks.cell_is_back(rest, check * is_cell, no_level),
            self.checks.drift_is_under(rest, no_level),
        )
        slight = np.abs(rest.distance[rows, check]) < np.abs(findings.change.distance[which, check]) / 3
        return np.asarray(under & slight)

    def others_share_it(self, findings: Findings, which: Indices) -> Mask:
        """For some findings in segments, whether the others, and all segments together, moved nearly as far."""
        check, rows = (
            np.where(findings.failed, findings.change.g, 0)[which].round(6).argmax(axis=1),
            np.arange(len(which)),
        )
        least = _SHARED_PART * np.abs(findings.change.distance[which, check])
        pooled = (self._pooled(findings.spans[which], with_own=with_own) for with_own in (False, True))
        return np.asarray(np.all([np.abs(found.distance[rows, check]) >= least for found in pooled], axis=0))

    def _pooled(self, spans: Spans, *, with_own: bool) -> Differences:
        """Compares the segments together, with or without each span's own, with their baselines."""
        sizes = self.baseline.size
        parts = spans.for_each(len(sizes)).counts(self.series).reshape(len(spans), len(sizes), -1)
        parts *= (((np.arange(len(sizes)) != spans.population[:, None]) | with_own) & (sizes > 0))[..., None]
        # The baselines are mixed as the traffic is now.
        events = parts[..., :-1].sum(axis=2)
        weights = events / np.maximum(events.sum(axis=1, keepdims=True), 1)
        size = weights.any(axis=1) / np.maximum(weights**2 @ (1 / np.maximum(sizes, 1e-9)), 1e-12)
        mixed, counts = Reference.exact((weights @ self.baseline.shares)[:, :-1], size), parts.sum(axis=1)
        return self.checks.differences(counts, self.checks.beside(mixed, counts))

    def _unusual(self, spans: Spans, counts: Ints) -> tuple[Indices, Mask]:
        """The numbers of the spans that differ from the baseline and from what is usual, and their failed checks."""
        at = np.flatnonzero(self.checks.may_differ(counts, self._baseline(spans, counts).shares))
        if len(at):
            at = at[self.judgeable(spans[at], counts[at])]
        if not len(at):
            return at, np.zeros((0, counts.shape[1] + 1), bool)
        failed = self._failed(spans[at], counts[at])
        at, failed = at[failed.any(axis=1)], failed[failed.any(axis=1)]
        if not len(at):
            return at, failed
        spans, counts, off_baseline = spans[at], counts[at], failed[:, DISTRIBUTION].copy()

        reference, learning = self._usual(spans)
        seen = reference.size > 0
        # With no earlier day to say that it is sudden, only a jump among many bins is told from a small drift.
        failed[:, :-1] &= self.checks.bad[:-1] | self.checks.many_bins
        failed[seen] = self._failed(spans[seen], counts[seen], reference[seen])
        failed[:, DISTRIBUTION] &= off_baseline
        # Three days hold much of a week's cycle, but not all of it, so they wait until a week has been seen.
        failed[learning & (spans.length_ms > DAY_MS)] = False
        # A brief span counts only if the change had begun before it, so that a blip pages nobody.
        if len(brief := np.flatnonzero(failed.any(axis=1) & spans.brief)):
            before = spans[brief].preceding(spans.lead_ms[brief]).counts(self.series)
            expected = reference[brief].otherwise(self._baseline(spans[brief], counts[brief])).shares
            failed[brief] &= has_precedent(counts[brief], expected, before[:, None])
        # The hours before and after allow for a job that runs late, or for a clock change that is not set.
        # The very minutes allow for a job that runs in each hour.
        for step_ms, shift_ms in product((HOUR_MS, MINUTE_MS), (0, -HOUR_MS, HOUR_MS)):
            if len(left := np.flatnonzero(failed.any(axis=1) & seen & (spans.step_ms <= step_ms))):
                days, earlier, row = self._earlier(spans[left], step_ms, shift_ms)
                failed[left] &= ~has_precedent(counts[left], reference.shares[left], earlier[row])
                if step_ms == MINUTE_MS and not shift_ms:
                    exact = usual(earlier, days.weekdays, days.weekday)[row]
                    failed[left] &= (
                        self._failed(spans[left], counts[left], exact) | (exact.size == 0)[:, None]
                    )
        return at[failed.any(axis=1)], failed[failed.any(axis=1)]

    def _failed(self, spans: Spans, counts: Ints, reference: Reference | None = None) -> Mask:
        """`failed[span, check]`, of the checks that apply to each span. Without a `reference`, against the baseline."""
        is_usual, reference = reference is not None, reference or self._baseline(spans, counts)
        failed = np.zeros((len(spans), counts.shape[1] + 1), bool)
        if (some := self.checks.may_differ(counts, reference.shares)).any():
            failed[some] = self.checks.failed(
                self.checks.differences(counts[some], reference[some]), spans[some], is_usual=is_usual
            )
        failed[spans.length_ms < self.policy.shortest_drift_ms] &= self.checks.bad
        # A jump is sudden. The baseline does not record what share is out of range, so it cannot judge a week's.
        failed[spans.long, :-1] &= self.checks.bad[:-1]
        failed[spans.long, OUT_OF_RANGE] = False
        return failed

    def _baseline(self, spans: Spans, counts: Ints) -> Reference:
        return self.checks.beside(self.baseline[spans.population], counts)

    def _usual(self, spans: Spans) -> tuple[Reference, Mask]:
        """What is usual in the hours that each span touches, and whether that is still being learned.

        Long spans and batches hold whole cycles, so they have no such reference.
        """
        cells = self.baseline.shares.shape[1]
        reference = Reference.exact(np.zeros((len(spans), cells - 1)), np.zeros(len(spans)))
        learning, cyclic = np.zeros(len(spans), bool), ~spans.long & ~spans.batch
        if cyclic.any():
            days, counts, row = self._earlier(spans[cyclic], HOUR_MS)
            found = usual(counts, days.weekdays, days.weekday)[row]
            reference.shares[cyclic], reference.size[cyclic] = found.shares, found.size
            reference.spread[cyclic], learning[cyclic] = found.spread, days.learning[row]
        return reference, learning

    def _earlier(self, spans: Spans, step_ms: int, shift_ms: int = 0) -> tuple[EarlierDays, Ints, Indices]:
        """The spans' earlier days, their `counts[row, day, cell]`, and `row[span]`. A day left out counts as zero."""
        days, row = earlier_days(self.series, self.policy.zone, spans, step_ms, self.episodes, shift_ms)
        usable = days.usable
        counts = np.zeros((*usable.shape, self.baseline.shares.shape[1]), np.int64)
        populations = np.broadcast_to(days.population[:, None], usable.shape)[usable]
        counts[usable] = self.series.sums(step_ms, days.start_ms[usable], days.end_ms[usable], populations)
        return days, counts, row

    def _failed_without_ended_alerts(self, spans: Spans, counts: Ints) -> Mask:
        """`failed[span, check]` of long spans, less the hours of the alerts that ended in them."""
        counts, left_ms = counts.copy(), spans.end_ms - spans.start_ms
        ended = np.zeros(len(spans), np.int64)
        for population, episodes in self.episodes.items():
            reached_ms = spans.start_ms
            for episode in sorted(episodes, key=lambda episode: episode.since_ms):
                start_ms = np.maximum(reached_ms, episode.since_ms // HOUR_MS * HOUR_MS)
                end_ms = np.minimum(spans.end_ms, -(-episode.end_ms // HOUR_MS) * HOUR_MS)
                inside = (
                    (spans.population == population) & (episode.end_ms <= spans.at_ms) & (start_ms < end_ms)
                )
                if inside.any():
                    counts[inside] -= self.series.sums(HOUR_MS, start_ms[inside], end_ms[inside], population)
                    left_ms[inside] -= (end_ms - start_ms)[inside]
                    ended += inside
                    reached_ms = np.where(inside, end_ms, reached_ms)
        enough = (left_ms >= _LEAST_LEFT_MS) & (counts[:, :-1].sum(axis=1) >= self.policy.rules.min_events)
        return np.asarray((self._failed(spans, counts) & enough[:, None]) | (ended >= _RECURRING)[:, None])
