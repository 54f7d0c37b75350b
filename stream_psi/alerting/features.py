"""Raises, escalates and ends one feature's alerts, in the whole population and in each segment."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace

from stream_psi.alerting.checks import DISTRIBUTION
from stream_psi.alerting.judge import Findings, Judge
from stream_psi.alerting.policy import Policy
from stream_psi.alerting.source import Source
from stream_psi.alerting.spans import Spans
from stream_psi.alerting.state import NEVER, Alert, Standing, Watch, cycle_days
from stream_psi.alerting.wording import feature_summary
from stream_psi.baseline.frozen import Feature
from stream_psi.clock import DAY_MS, MINUTE_MS
from stream_psi.events.columns import Indices, Ints, Mask

_BANDS: tuple[Literal["moderate", "severe"] | None, ...] = (None, "moderate", "severe")
# Segments, and a feature that is in alert already, are judged no more often than this.
_SLOW_MS = 5 * MINUTE_MS
_LEAST_CALM_MS = 15 * MINUTE_MS
# The baseline holds whole cycles, so a cycle cannot bring bad values that it had a smaller share of than this.
_NEVER_HELD = 0.001


def advance_feature(
    policy: Policy, source: Source, feature: Feature, spans: Spans, whole: Watch, segments: Sequence[Watch]
) -> list[Alert]:
    """Moves the watches through the spans, and returns the alerts that ended."""
    ended = _Tracker(Judge(policy, source, feature, by_segment=False), [whole], None).advance(spans)
    if segments and (due := spans.batch | (spans.at_ms % _SLOW_MS == 0)).any():
        tracker = _Tracker(Judge(policy, source, feature, by_segment=True), segments, whole)
        ended += tracker.advance(spans[due].for_each(len(segments)))
    return ended


class _Tracker:
    """Judges all spans at once, as if no alert were to change among them. `watches[population]` are changed.

    Where an alert does change, so does what is left out of the usual, and that population's later spans are
    judged again. The result is that of judging each moment in turn.
    """

    def __init__(self, judge: Judge, watches: Sequence[Watch], whole: Watch | None) -> None:
        self._judge, self._watches, self._whole = judge, watches, whole
        self._ended: list[Alert] = []

    def advance(self, spans: Spans) -> list[Alert]:
        counts = spans.counts(self._judge.series)
        due = counts[:, :-1].sum(axis=1) >= self._judge.policy.rules.min_events
        while due.any():
            in_alert = np.array([watch.standing is not None for watch in self._watches])[spans.population]
            now = due & (~in_alert | spans.batch | (spans.at_ms % _SLOW_MS == 0))
            due &= spans.at_ms > self._first_changes(spans[now], counts[now])[spans.population]
        return self._ended

    def _first_changes(self, spans: Spans, counts: Ints) -> Ints:
        """Makes the first change to each population's alert, and returns `when_ms[population]`, or `NEVER`."""
        shared = self._whole.episodes if self._whole else ()
        episodes = {index: watch.episodes + shared for index, watch in enumerate(self._watches)}
        self._judge.episodes = {index: known for index, known in episodes.items() if known}
        findings = self._judge.findings(spans, counts)
        changed_ms = self._calm_from(spans, counts, findings)
        ending = changed_ms < NEVER
        if findings:
            counted = self._own_doing(findings)
            for index in np.unique(findings.spans.population[counted]).tolist():
                its = np.flatnonzero(counted & (findings.spans.population == index))
                now = self._first_news(self._watches[index].standing, findings, its)
                if len(now) and findings.spans.at_ms[now[0]] < changed_ms[index]:
                    changed_ms[index], ending[index] = findings.spans.at_ms[now[0]], False
                    self._raise(self._watches[index], findings, now)
        self._ended += [
            self._watches[index].end(int(changed_ms[index])) for index in np.flatnonzero(ending).tolist()
        ]
        return changed_ms

    def _calm_from(self, spans: Spans, counts: Ints, findings: Findings | None) -> Ints:
        """For each population, when a span first shows its standing alert to be over, or `NEVER`."""
        calm_ms = np.full(len(self._watches), NEVER)
        held = [watch.standing or _NO_ALERT for watch in self._watches]
        if all(standing is _NO_ALERT for standing in held):
            return calm_ms
        since_ms, span_ms = np.array([(s.alert.since_ms, s.span_ms) for s in held])[spans.population].T
        # The longer an alert has stood, the longer the calm that ends it: a quarter of its age, up to a day.
        needed_ms = np.maximum(np.clip((spans.start_ms - since_ms) // 4, _LEAST_CALM_MS, DAY_MS), span_ms)
        fit = (spans.start_ms >= since_ms) & (spans.length_ms >= needed_ms)
        if findings:
            fit[findings.at] = False
        if fit.any():
            fit[fit] = self._judge.judgeable(spans[fit], counts[fit])
        if fit.any():
            spans = spans[fit]
            back = self._judge.is_back(spans, counts[fit], held)
            np.minimum.at(calm_ms, spans.population[back], spans.at_ms[back])
        return calm_ms

    def _first_news(self, standing: Standing | None, findings: Findings, its: Indices) -> Indices:
        """Of the findings numbered `its`, those of the first moment that raises or escalates an alert."""
        at_ms = findings.spans.at_ms[its]
        if standing:
            news = findings.band[its] > _BANDS.index(standing.alert.band)
            news |= findings.spans.length_ms[its] < standing.span_ms
            if standing.alert.kind != "drift":
                news |= (findings.band[its] > 0) & ~np.isin(at_ms, at_ms[findings.one_bin[its]])
            at_ms = np.where(np.isin(at_ms, at_ms[news]), at_ms, NEVER)
        return its[at_ms == at_ms.min()] if at_ms.min() < NEVER else its[:0]

    def _raise(self, watch: Watch, findings: Findings, now: Indices) -> None:
        """Raises or escalates the watch's alert by the findings numbered `now`, which are of one moment."""
        g = np.where(findings.failed, findings.change.g, 0).round(6)
        # The span that shows the change most strongly is the best guess at when it began.
        best = int(now[np.lexsort([g[now].max(axis=1), findings.band[now]])[-1]])
        drift = findings.band[best] > 0 and not findings.one_bin[now].any()
        by_cell = findings.change.g[best, :-2].round(6) if drift or not g[best, :-1].any() else g[best, :-1]
        cell, span = int(by_cell.argmax()), findings.spans[np.array([best])]
        alert = Alert(
            "drift" if drift else "quality",
            int(span.start_ms[0] - span.lead_ms[0]),
            int(span.at_ms[0]),
            feature_summary(self._judge.feature, watch.segment, findings, best, cell),
            watch.feature,
            segment=watch.segment,
            band=_BANDS[findings.band[best]],
            learning=bool(findings.learning[now].all()),
        )
        never_held = self._judge.checks.bad[:-1] & (
            self._judge.baseline.shares[span.population[0]] < _NEVER_HELD
        )
        novel = (findings.failed[now, :-1] & never_held).any()
        # Half of what the change surely is. Thin traffic can show that to be gone long before it can show calm.
        sure = np.abs(findings.change.distance[best, [cell, DISTRIBUTION]]) - 2 / np.sqrt(
            findings.change.size[best]
        )
        levels = (np.maximum(sure, 0) / 2).round(4).tolist()
        raised = Standing(
            alert,
            span_ms=int(findings.spans.length_ms[now].min()),
            cell=cell,
            share=round(float(findings.change.shares[best, cell]), 6),
            level=levels[0],
            drift_level=levels[1],
            cycle_days=cycle_days(
                learning=alert.learning and not novel, had_usual=bool(findings.is_usual[now].all())
            ),
        )
        watch.standing = _escalated(watch.standing, raised) if watch.standing else raised

    def _own_doing(self, findings: Findings) -> Mask:
        """Whether each finding counts. While the whole is in alert, a segment's does only if the others are calm."""
        counted, spans = np.ones(len(findings.at), bool), findings.spans
        for episode in self._whole.episodes if self._whole else ():
            counted &= (spans.at_ms < episode.start_ms) | (spans.start_ms >= episode.end_ms)
        if not counted.all():
            counted[~counted] = self._judge.others_are_calm(findings, np.flatnonzero(~counted))
        return counted


_NO_ALERT = Standing(Alert("drift", NEVER, NEVER, ""))


def _escalated(old: Standing, new: Standing) -> Standing:
    """Keeps when the alert began, its worst kind and band, and the shortest span that has shown the change."""
    kind = old.alert.kind if new.alert.kind == "quality" else new.alert.kind
    band = max(old.alert.band, new.alert.band, key=_BANDS.index)
    is_worse = (kind, band) == (new.alert.kind, new.alert.band) != (old.alert.kind, old.alert.band)
    return replace(
        new if new.alert.band and not old.alert.band else old,
        alert=replace(old.alert, kind=kind, band=band, summary=(new if is_worse else old).alert.summary),
        span_ms=min(old.span_ms, new.span_ms),
        cycle_days=old.cycle_days,
    )
