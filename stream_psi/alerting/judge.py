"""Judges one feature's spans against the baseline and against what is usual. It changes no state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_psi.alerting.checks import (
    DISTRIBUTION,
    OUT_OF_RANGE,
    Checks,
    Differences,
    differences,
    may_differ,
)
from stream_psi.alerting.cycle import earlier_days, in_alert
from stream_psi.alerting.policy import Policy
from stream_psi.alerting.source import Series, Source
from stream_psi.alerting.spans import Spans
from stream_psi.alerting.state import Episode
from stream_psi.alerting.usual import Reference, usual
from stream_psi.baseline.frozen import Feature
from stream_psi.clock import DAY_MS, HOUR_MS, MINUTE_MS
from stream_psi.events.columns import Floats, Indices, Ints, Mask

# A long span is judged without the alerts that ended in it, if this much of it is left.
_LEAST_LEFT_MS = 5 * DAY_MS


@dataclass(frozen=True)
class Findings:
    """The spans numbered `at` failed the checks `failed[finding, check]`.

    `change` is against what is usual where `is_usual`, and otherwise against the baseline.
    """

    at: Indices
    failed: Mask
    change: Differences
    baseline_psi: Floats
    is_usual: Mask
    learning: Mask


class Judge:
    """For one feature in the whole population, or with `by_segment` in each segment.

    `episodes` maps a population to the alerts to leave out, and is kept up to date by the caller.
    """

    def __init__(self, policy: Policy, source: Source, feature: Feature, by_segment: bool) -> None:
        self.policy, self.feature = policy, feature
        self.series = Series(source, feature.name, by_segment)
        self.checks = Checks(feature, policy.rules)
        self.episodes: Mapping[int, Sequence[Episode]] = {}
        samples = slice(1, None) if by_segment else slice(1)
        self.baseline = Reference.exact(feature.expected[0][samples], feature.expected[1][samples])

    def judgeable(self, spans: Spans, counts: Ints) -> Mask:
        """Whether each span was read, holds enough events, and is clear of alerts that have ended."""
        fit = (counts[:, :-1].sum(axis=1) >= self.policy.rules.min_events) & spans.are_read(self.series)
        for population, episodes in self.episodes.items():
            short = (spans.population == population) & ~spans.long
            for episode in episodes:
                fit &= ~(short & (spans.start_ms < episode.end_ms) & (episode.end_ms <= spans.at_ms))
        return np.asarray(fit & (self.baseline.size[spans.population] > 0))

    def findings(self, spans: Spans, counts: Ints) -> Findings | None:
        """The spans that call for an alert, if any do. `counts[span, cell]` are theirs."""
        at, failed, learning = self._unusual(spans, counts)
        if not len(at):
            return None
        # A span under an hour counts only if the one before it was unusual too, so that a blip pages nobody.
        brief = np.flatnonzero(spans.length_ms[at] < HOUR_MS)
        if len(brief):
            later = spans[at[brief]]
            before = replace(later, start_ms=later.start_ms - later.length_ms, end_ms=later.start_ms)
            failed[np.delete(brief, self._unusual(before, before.counts(self.series))[0])] = False
        long = np.flatnonzero(spans.long[at])
        if len(long):
            failed[long] &= self._fails_without_ended_alerts(spans[at[long]], counts[at[long]])
        keep = failed.any(axis=1)
        if not keep.any():
            return None
        spans, counts = spans[at[keep]], counts[at[keep]]
        reference, baseline = self._usual(spans, HOUR_MS)[0], self.baseline[spans.population]
        change = self.differences(counts, reference.otherwise(baseline))
        baseline_psi = self.differences(counts, baseline).psi
        return Findings(at[keep], failed[keep], change, baseline_psi, reference.size > 0, learning[keep])

    def is_back(self, spans: Spans, counts: Ints, check: Ints, level: Floats, lasting: Mask) -> Mask:
        """Whether each span is known to be like the baseline again or, unless `lasting`, like what is usual."""
        back = self.checks.known_under(
            self.differences(counts, self.baseline[spans.population]), check, level
        )
        rest = np.flatnonzero(~back & ~lasting)
        if len(rest):
            reference = self._usual(spans[rest], HOUR_MS)[0]
            found = self.differences(counts[rest], reference)
            back[rest] = (reference.size > 0) & self.checks.known_under(found, check[rest], level[rest])
        return back

    def differences(self, counts: Ints, reference: Reference) -> Differences:
        return differences(counts, reference, self.policy.rules.epsilon)

    def _unusual(self, spans: Spans, counts: Ints) -> tuple[Indices, Mask, Mask]:
        """The numbers of the spans that differ from every reference, their failed checks, and which are learning."""
        at = np.flatnonzero(may_differ(counts, self.baseline.shares[spans.population]))
        if len(at):
            at = at[self.judgeable(spans[at], counts[at])]
        if not len(at):
            return at, np.zeros((0, counts.shape[1] + 1), bool), np.zeros(0, bool)
        off_baseline = self._failed(spans[at], counts[at], self.baseline[spans.population[at]])
        at, off_baseline = at[off_baseline.any(axis=1)], off_baseline[off_baseline.any(axis=1)]
        spans, counts = spans[at], counts[at]

        reference, learning = self._usual(spans, HOUR_MS)
        failed = off_baseline.copy()
        # With no earlier day to say that it is sudden, only a jump among many bins is told from a small drift.
        failed[:, :-1] &= self.checks.bad[:-1] | self.checks.many_bins
        seen = reference.size > 0
        failed[seen] = self._failed(spans[seen], counts[seen], reference[seen])
        failed[:, DISTRIBUTION] &= off_baseline[:, DISTRIBUTION]
        # Three days hold much of a week's cycle, but not all of it, so they wait until a week has been seen.
        failed[learning & (spans.length_ms > DAY_MS)] = False
        # The hour before and the hour after allow for a job that runs late, or a clock change that is not set.
        for step_ms, shift_ms in ((HOUR_MS, -HOUR_MS), (HOUR_MS, HOUR_MS), (MINUTE_MS, 0)):
            left = np.flatnonzero(failed.any(axis=1) & seen & (spans.step_ms <= step_ms))
            if len(left):
                reference = self._usual(spans[left], step_ms, shift_ms)[0]
                failed[left] &= (
                    self._failed(spans[left], counts[left], reference) | (reference.size == 0)[:, None]
                )
        keep = failed.any(axis=1)
        return at[keep], failed[keep], learning[keep]

    def _failed(self, spans: Spans, counts: Ints, reference: Reference) -> Mask:
        """`failed[span, check]`, of the checks that apply to each span."""
        failed = np.zeros((len(spans), counts.shape[1] + 1), bool)
        some = may_differ(counts, reference.shares)
        failed[some] = self.checks.failed(self.differences(counts[some], reference[some]))
        failed[spans.length_ms < (0 if self.policy.batch_window else self.policy.shortest_drift_ms)] &= (
            self.checks.bad
        )
        # A jump is sudden. The baseline does not record what share is out of range, so it cannot judge a week's.
        failed[spans.long, :-1] &= self.checks.bad[:-1]
        failed[spans.long, OUT_OF_RANGE] = False
        return failed

    def _usual(self, spans: Spans, step_ms: int, shift_ms: int = 0) -> tuple[Reference, Mask]:
        """What is usual in the panes that each span touches, and whether that is still being learned.

        Long spans and batches hold whole cycles, so they have no such reference.
        """
        cells = self.baseline.shares.shape[1]
        reference = Reference(
            np.zeros((len(spans), cells)), np.zeros(len(spans)), np.zeros((len(spans), cells + 1))
        )
        learning, cyclic = np.zeros(len(spans), bool), ~spans.long & ~spans.batch
        if not cyclic.any():
            return reference, learning
        spans = spans[cyclic]
        start_ms, end_ms = spans.start_ms // step_ms * step_ms, -(-spans.end_ms // step_ms) * step_ms
        # Spans that touch the same panes, with the same alerts known, share their reference.
        changes = sorted(ms for known in self.episodes.values() for e in known for ms in (e.start_ms, e.end_ms, e.usual_until_ms))  # fmt: skip  # noqa: E501
        keys = (start_ms, end_ms, spans.population, np.searchsorted(changes, spans.at_ms, side="right"))
        first, shared = _distinct(keys)
        spans = spans[first]
        days = earlier_days(
            self.series, self.policy.zone, step_ms, start_ms[first] + shift_ms, end_ms[first] + shift_ms
        )
        for population, episodes in self.episodes.items():
            if episodes and (its := spans.population == population).any():
                days.usable[its] &= ~in_alert(
                    episodes, spans.at_ms[its, None], days.start_ms[its], days.end_ms[its]
                )
        counts = np.zeros((*days.usable.shape, cells), np.int64)
        populations = np.broadcast_to(spans.population[:, None], days.usable.shape)[days.usable]
        counts[days.usable] = self.series.sums(
            step_ms, days.start_ms[days.usable], days.end_ms[days.usable], populations
        )
        found = usual(counts, days.weekdays, days.weekday)[shared]
        reference.shares[cyclic], reference.size[cyclic], reference.spread[cyclic] = (
            found.shares,
            found.size,
            found.spread,
        )
        learning[cyclic] = days.learning[shared]
        return reference, learning

    def _fails_without_ended_alerts(self, spans: Spans, counts: Ints) -> Mask:
        """`failed[span, check]` of long spans, less the hours of the alerts that ended in them."""
        counts, left_ms = counts.copy(), spans.end_ms - spans.start_ms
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
                    reached_ms = np.where(inside, end_ms, reached_ms)
        enough = (left_ms >= _LEAST_LEFT_MS) & (counts[:, :-1].sum(axis=1) >= self.policy.rules.min_events)
        return np.asarray(self._failed(spans, counts, self.baseline[spans.population]) & enough[:, None])


def _distinct(keys: Sequence[Indices]) -> tuple[Indices, Indices]:
    """One row for each distinct combination of the keys, and for every row which of those it equals."""
    order = np.lexsort(keys)
    new = np.concatenate([[True], np.any([np.diff(key[order]) != 0 for key in keys], axis=0)])
    shared = np.empty(len(order), np.intp)
    shared[order] = np.cumsum(new) - 1
    return order[new], shared
