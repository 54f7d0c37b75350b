"""Raises, escalates and ends one feature's alerts, in the whole population and in each segment."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from stream_psi.alerting.checks import DISTRIBUTION
from stream_psi.alerting.judge import Findings, Judge
from stream_psi.alerting.policy import Policy
from stream_psi.alerting.source import Source
from stream_psi.alerting.spans import Spans
from stream_psi.alerting.state import NEVER, Alert, Standing, Watch
from stream_psi.alerting.usual import Reference
from stream_psi.alerting.wording import feature_summary
from stream_psi.baseline.frozen import Feature
from stream_psi.clock import DAY_MS, MINUTE_MS, WEEK_MS
from stream_psi.events.columns import Indices, Ints, Mask

# Segments, and a feature that is in alert already, are judged no more often than this.
_SLOW_MS = 5 * MINUTE_MS
_LEAST_CALM_MS = 15 * MINUTE_MS
# A cycle cannot bring what the baseline, which holds whole cycles, had less of than this.
_NEVER_HELD = 0.001


def advance_feature(
    policy: Policy, source: Source, feature: Feature, spans: Spans, whole: Watch, segments: Sequence[Watch]
) -> list[Alert]:
    """Moves the watches through the spans, and returns the alerts that ended."""
    ended = _Tracker(Judge(policy, source, feature, by_segment=False), [whole], None).advance(spans)
    spans = spans[spans.batch | (spans.at_ms % _SLOW_MS == 0)]
    if segments and len(spans):
        each = spans[np.repeat(np.arange(len(spans)), len(segments))]
        each = replace(each, population=np.tile(np.arange(len(segments)), len(spans)))
        ended += _Tracker(Judge(policy, source, feature, by_segment=True), segments, whole).advance(each)
    return ended


class _Tracker:
    """Judges all spans at once, as if no alert were to start or end among them.

    Where one does, it changes what is left out of the usual, so that population's later spans are judged again.
    The result is that of judging each moment in turn.
    """

    def __init__(self, judge: Judge, watches: Sequence[Watch], whole: Watch | None) -> None:
        self._judge, self._watches, self._whole = judge, watches, whole
        self._ended: list[Alert] = []

    def advance(self, spans: Spans) -> list[Alert]:
        counts = spans.counts(self._judge.series)
        enough = counts[:, :-1].sum(axis=1) >= self._judge.policy.rules.min_events
        spans, counts = spans[enough], counts[enough]
        while len(spans):
            in_alert = np.array([watch.standing is not None for watch in self._watches])[spans.population]
            due = ~in_alert | spans.batch | (spans.at_ms % _SLOW_MS == 0)
            later = spans.at_ms > self._first_changes(spans[due], counts[due])[spans.population]
            spans, counts = spans[later], counts[later]
        return self._ended

    def _first_changes(self, spans: Spans, counts: Ints) -> Ints:
        """Starts or ends at most one alert in each population, and returns when, or `NEVER`."""
        shared = self._whole.episodes if self._whole else ()
        episodes = {index: watch.episodes + shared for index, watch in enumerate(self._watches)}
        self._judge.episodes = {index: known for index, known in episodes.items() if known}
        findings = self._judge.findings(spans, counts)
        found = np.zeros(0, np.intp) if findings is None else findings.at
        calm = self._calm(spans, counts, found)
        counted = self._own_doing(spans, counts, findings) if findings else np.zeros(0, bool)

        changed_ms = np.full(len(self._watches), NEVER)
        for index in {*spans.population[found].tolist(), *spans.population[calm].tolist()}:
            watch, its = self._watches[index], np.flatnonzero((spans.population[found] == index) & counted)
            if watch.standing:
                changed_ms[index] = self._follow(
                    watch, spans, findings, its, calm[spans.population[calm] == index]
                )
            elif findings and len(its):
                changed_ms[index] = spans.at_ms[found[its[0]]]
                now = its[spans.at_ms[found[its]] == changed_ms[index]]
                watch.standing = self._standing(watch, spans, findings, now)
        return changed_ms

    def _calm(self, spans: Spans, counts: Ints, found: Indices) -> Indices:
        """The numbers of the spans that show a standing alert to be over, if they are long enough for it."""
        if not any(watch.standing for watch in self._watches):
            return found[:0]
        held = [watch.standing for watch in self._watches]
        since_ms = np.array([s.alert.since_ms if s else NEVER for s in held])[spans.population]
        # The longer an alert has stood, the longer the calm that ends it: a quarter of its age, up to a day.
        needed_ms = np.clip((spans.start_ms - since_ms) // 4, _LEAST_CALM_MS, DAY_MS)
        fit = (spans.start_ms >= since_ms) & (spans.length_ms >= needed_ms)
        fit[found] = False
        at = np.flatnonzero(fit)
        at = at[self._judge.judgeable(spans[at], counts[at])]
        check = np.array([s.check if s else 0 for s in held])[spans.population[at]]
        level = np.array([s.level if s else 0.0 for s in held])[spans.population[at]]
        lasting = spans.at_ms[at] - since_ms[at] >= WEEK_MS
        return at[self._judge.is_back(spans[at], counts[at], check, level, lasting)]

    def _follow(
        self, watch: Watch, spans: Spans, findings: Findings | None, its: Indices, calm: Indices
    ) -> int:
        """Escalates a standing alert by the findings numbered `its`, and ends it at the first calm that will do."""
        while True:
            standing = watch.standing
            assert standing
            end_ms = int(spans.at_ms[calm[spans.length_ms[calm] >= standing.span_ms]].min(initial=NEVER))
            if findings is None:
                break
            drift, band = self._verdicts(findings)
            rank = (None, "moderate", "severe").index(standing.alert.band)
            worse = (drift[its] & (standing.alert.kind != "drift")) | (band[its] > rank)
            at_ms = spans.at_ms[findings.at[its]]
            news = (worse | (spans.length_ms[findings.at[its]] < standing.span_ms)) & (at_ms < end_ms)
            if not news.any():
                break
            now_ms = at_ms[news][0]
            watch.standing = self._standing(watch, spans, findings, its[at_ms == now_ms])
            its, calm = its[at_ms > now_ms], calm[spans.at_ms[calm] > now_ms]
        if end_ms < NEVER:
            self._ended.append(watch.end(end_ms))
        return end_ms

    def _verdicts(self, findings: Findings) -> tuple[Mask, Ints]:
        """For each finding, whether it is drift rather than quality, and its band: none, moderate or severe."""
        change, moved = findings.change, findings.failed[:, DISTRIBUTION]
        # Less what sampling adds, so that a thin span does not turn a moderate drift severe.
        psi = np.minimum(change.psi, findings.baseline_psi) - change.dof / change.size
        severe = moved & (psi >= self._judge.checks.thresholds.severe)
        return moved & ~self._judge.checks.one_bin_explains(change), moved.astype(np.int64) + severe

    def _standing(self, watch: Watch, spans: Spans, findings: Findings, now: Indices) -> Standing:
        """The watch's alert after the findings numbered `now`, which are of one moment. It never steps down."""
        drift, band = self._verdicts(findings)
        g = np.where(findings.failed[now], findings.change.g[now], 0)
        best = int(now[np.lexsort([g.max(axis=1).round(6), band[now], drift[now]])[-1]])
        cells = np.where(findings.failed[best], findings.change.g[best], 0)[:-1].round(6)
        check = len(cells) if drift[best] or not cells.any() else int(cells.argmax())
        span = spans[findings.at[[best]]]
        alert = Alert(
            "drift" if drift[best] else "quality",
            int(span.start_ms[0] - (span.length_ms[0] if span.length_ms[0] < 60 * MINUTE_MS else 0)),
            int(span.at_ms[0]),
            feature_summary(self._judge.feature, watch.segment, span, findings, best, check),
            watch.feature,
            segment=watch.segment,
            band=(None, "moderate", "severe")[int(band[now].max())],
            learning=bool(findings.learning[now].all()),
        )
        expected = self._judge.baseline.shares[span.population[0]]
        novel = findings.failed[now, :-1] & self._judge.checks.bad[:-1] & (expected < _NEVER_HELD)
        span_ms = int(spans.length_ms[findings.at[now]].min())
        level = round(abs(float(findings.change.distance[best, check])) / 2, 4)
        standing = Standing(alert, span_ms, check, level, alert.learning and not novel.any())
        return _merged(watch.standing, standing) if watch.standing else standing

    def _own_doing(self, spans: Spans, counts: Ints, findings: Findings) -> Mask:
        """Whether each finding counts. While the whole is in alert, a segment's does only if the others are calm."""
        counted, spans = np.ones(len(findings.at), bool), spans[findings.at]
        for episode in self._whole.episodes if self._whole else ():
            counted &= (spans.at_ms < episode.start_ms) | (spans.start_ms >= episode.end_ms)
        if counted.all():
            return counted
        doubted, judge = np.flatnonzero(~counted), self._judge
        spans, segments = spans[doubted], np.arange(len(self._watches))
        each = replace(
            spans[np.repeat(np.arange(len(spans)), len(segments))], population=np.tile(segments, len(spans))
        )
        others = each.counts(judge.series).reshape(len(spans), len(segments), -1)
        others *= ((segments != spans.population[:, None]) & (judge.baseline.size > 0))[..., None]
        weights = others[..., :-1].sum(axis=2) / np.maximum(others[..., :-1].sum(axis=(1, 2)), 1)[:, None]
        size = 1 / np.maximum(weights**2 @ (1 / np.maximum(judge.baseline.size, 1e-9)), 1e-12)
        expected = Reference.exact((weights @ judge.baseline.shares)[:, :-1], size * weights.any(axis=1))
        rest = judge.differences(others.sum(axis=1), expected)
        check = np.where(findings.failed[doubted], findings.change.g[doubted], 0).round(6).argmax(axis=1)
        theirs = np.abs(rest.distance[np.arange(len(check)), check])
        calm = judge.checks.known_under(rest, check, np.zeros(len(check)))
        counted[doubted] = calm & (theirs < np.abs(findings.change.distance[doubted, check]) / 3)
        return counted


def _merged(old: Standing, new: Standing) -> Standing:
    """Keeps when the alert began, its worst kind and band, and the shortest span that has shown the change."""
    bands = (None, "moderate", "severe")
    kind = "drift" if "drift" in (old.alert.kind, new.alert.kind) else "quality"
    band = max(old.alert.band, new.alert.band, key=bands.index)
    worse = (kind, band) != (old.alert.kind, old.alert.band)
    alert = msgspec.structs.replace(
        old.alert, kind=kind, band=band, summary=(new if worse else old).alert.summary
    )
    ending = new if kind != old.alert.kind else old
    return Standing(alert, min(old.span_ms, new.span_ms), ending.check, ending.level, old.may_be_cycle)
