"""Alerts on the traffic itself: too few events for the time of day, and too many that no monitor wants."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import kl_div

from stream_psi.alerting.cycle import SATURDAY, EarlierDays, earlier_days, in_alert
from stream_psi.alerting.policy import Policy
from stream_psi.alerting.source import EVENTS, UNMATCHED, Series, Source
from stream_psi.alerting.spans import Spans
from stream_psi.alerting.state import Alert, Standing, Watch
from stream_psi.alerting.wording import LEARNING, duration
from stream_psi.clock import DAY_MS, HOUR_MS, MINUTE_MS, WEEK_MS, Period
from stream_psi.events.columns import Floats, Ints, Mask

_MINUTE_SPANS = ((10 * MINUTE_MS, 5 * MINUTE_MS),)
_HOUR_SPANS = tuple((hours * HOUR_MS, HOUR_MS) for hours in (1, 2, 3, 6, 24, 168))
# Volume is low under this part of the lowest earlier day, and back at this part of the usual.
_LOW, _BACK = 0.5, 0.6
_LEAST_G = 30
# Silence, after this many events in as long a time, is more than chance.
_FLOW = 30
_UNMATCHED_RISE = 0.15


@dataclass(frozen=True)
class _Verdicts:
    """For each span, whether it calls for an alert and whether it ends one. `raised(span)` makes the alert."""

    bad: Mask
    good: Mask
    raised: Callable[[int], Standing]


def advance_traffic(policy: Policy, source: Source, period: Period, watch: Watch) -> list[Alert]:
    """Moves the watch on volume or on unmatched traffic through the period, and returns the alerts that ended."""
    traffic, ended = Series(source), []
    spans = Spans.joined(
        [Spans.regular(period, MINUTE_MS, _MINUTE_SPANS), Spans.regular(period, HOUR_MS, _HOUR_SPANS)]
    )
    spans = spans[spans.are_read(traffic)]
    if policy.batch_window:
        spans = spans[spans.length_ms >= DAY_MS]
    while len(spans):
        if watch.standing:
            # As for a feature, the calm must be a quarter of the alert's age. Here an hour is always enough.
            age_ms = spans.start_ms - watch.standing.alert.since_ms
            due = spans[(age_ms >= 0) & (spans.length_ms >= np.minimum(age_ms // 4, HOUR_MS))]
        else:
            due = spans[spans.start_ms >= (watch.past[-1].end_ms if watch.past else spans.start_ms)]
        verdicts = (_volume if watch.subject == "volume" else _unmatched)(policy, traffic, due, watch)
        changes = np.flatnonzero(verdicts.good if watch.standing else verdicts.bad)
        if not len(changes):
            break
        at_ms = int(due.at_ms[changes[0]])
        if watch.standing:
            ended.append(watch.end(at_ms))
        else:
            watch.standing = verdicts.raised(int(changes[0]))
        spans = spans[spans.at_ms > at_ms]
    return ended


def _volume(policy: Policy, traffic: Series, spans: Spans, watch: Watch) -> _Verdicts:
    events = spans.counts(traffic)[:, EVENTS]
    lowest, typical = np.zeros(len(spans)), np.zeros(len(spans))
    seen, seen_alike, learning = (np.zeros(len(spans), bool) for _ in range(3))
    for step_ms, which in spans.by_step():
        days = _earlier(policy, traffic, spans[which], watch, step_ms)
        alike = days.usable & ((days.weekdays >= SATURDAY) == (days.weekday >= SATURDAY)[:, None])
        seen_alike[which], seen[which], learning[which] = (
            alike.any(axis=1),
            days.usable.any(axis=1),
            days.learning,
        )
        # Until a day of the same kind has been seen, the others serve, but only to judge a silence.
        used = np.where(alike.any(axis=1, keepdims=True), alike, days.usable)
        start_ms, end_ms = days.start_ms[used], days.end_ms[used]
        # An hour earlier and an hour later allow for a job that runs late. So does a day less its ends.
        trim_ms = np.where(end_ms - start_ms >= DAY_MS, HOUR_MS, 0)
        starts = np.stack([start_ms, start_ms - HOUR_MS, start_ms + HOUR_MS, start_ms + trim_ms])
        ends = np.stack([end_ms, end_ms - HOUR_MS, end_ms + HOUR_MS, end_ms - trim_ms])
        counts = traffic.sums(step_ms, starts, ends)[..., EVENTS]
        counts = np.where(traffic.is_read(step_ms, starts, ends), counts, counts[0])
        lowest[which] = np.nan_to_num(_by_day(used, counts.min(axis=0), np.inf).min(axis=1), posinf=0)
        typical[which] = _by_day(used, counts[0], 0).sum(axis=1) / np.maximum(used.sum(axis=1), 1)
    bad = (events < _LOW * lowest) & (2 * kl_div(events, lowest) > _LEAST_G) & (seen_alike | (events == 0))

    # With no earlier day at all, not even in the hourly panes, only a silence is judged.
    young = ~seen
    brief = np.flatnonzero(young & (spans.step_ms == MINUTE_MS))
    young[brief] = ~_earlier(policy, traffic, spans[brief], watch, HOUR_MS).usable.any(axis=1)
    before = np.zeros(len(spans), np.int64)
    if not policy.batch_window and (silent := young & (events == 0)).any():
        before[silent] = _counts_before(traffic, spans[silent], spans.length_ms[silent])[:, EVENTS]
        bad |= silent & (before >= _FLOW)
    if not policy.batch_window and (silent := young & (events == 0) & (spans.step_ms == HOUR_MS)).any():
        bad[silent] |= _counts_before(traffic, spans[silent], 4 * WEEK_MS)[:, EVENTS] == 0
    good = np.where(young, events > 0, seen & (events >= np.maximum(_BACK * typical, _FLOW / 2)))

    def raised(span: int) -> Standing:
        text = f"{events[span]:,} events arrived in {duration(int(spans.length_ms[span]))}"
        if seen[span]:
            text += f", against about {typical[span]:,.0f} usually at this time."
        else:
            text += f", after {before[span]:,} just before." if before[span] else ", and none before that."
        learns = bool(learning[span])
        alert = Alert(
            "volume",
            int(spans.start_ms[span]),
            int(spans.at_ms[span]),
            text + LEARNING * learns,
            learning=learns,
        )
        return Standing(alert, may_be_cycle=learns)

    return _Verdicts(bad, good, raised)


def _unmatched(policy: Policy, traffic: Series, spans: Spans, watch: Watch) -> _Verdicts:
    counts = spans.counts(traffic)
    total, share = counts.sum(axis=1), _share(counts)
    enough = total >= policy.rules.min_events
    if watch.standing:
        # After four weeks no day is left to say what was usual, and the new share is accepted.
        old = spans.start_ms - watch.standing.alert.since_ms >= 4 * WEEK_MS
        return _Verdicts(enough, enough & ((share < watch.standing.level) | old), lambda _: watch.standing)
    highest, size = np.ones(len(spans)), np.ones(len(spans))
    learning = np.zeros(len(spans), bool)
    for step_ms, which in spans.by_step():
        at = np.flatnonzero(which & enough & (share >= _UNMATCHED_RISE))
        if not len(at):
            continue
        days = _earlier(policy, traffic, spans[at], watch, step_ms)
        shifts = np.array([0, -HOUR_MS, HOUR_MS])[:, None, None]
        earlier = traffic.sums(step_ms, days.start_ms + shifts, days.end_ms + shifts) * days.usable[..., None]
        pooled = earlier[0].sum(axis=1)
        # With no earlier day, the two hours before the span stand in.
        new = pooled.sum(axis=1) == 0
        pooled[new] = _counts_before(traffic, spans[at[new]], 2 * HOUR_MS)
        days_high = np.where(earlier.sum(axis=3) >= _FLOW, _share(earlier), 0).max(axis=(0, 2))
        size[at], learning[at] = pooled.sum(axis=1), days.learning
        highest[at] = np.where(size[at] > 0, np.maximum(_share(pooled), days_high), 1)
    # Five standard errors, at their widest.
    chance = 2.5 * np.sqrt(1 / np.maximum(total, 1) + 1 / np.maximum(size, 1))
    bad = share - highest >= np.maximum(_UNMATCHED_RISE, chance)

    def raised(span: int) -> Standing:
        text = (
            f"No monitor wanted {share[span]:.0%} of the topic's events over {duration(int(spans.length_ms[span]))}, "
            f"against at most {highest[span]:.0%} before. Look for a model version that has no monitor."
        )
        learns = bool(learning[span])
        alert = Alert(
            "unmatched",
            int(spans.start_ms[span]),
            int(spans.at_ms[span]),
            text + LEARNING * learns,
            learning=learns,
        )
        return Standing(
            alert, level=round(float(highest[span]) + _UNMATCHED_RISE / 2, 4), may_be_cycle=learns
        )

    return _Verdicts(bad, ~bad, raised)


def _earlier(policy: Policy, traffic: Series, spans: Spans, watch: Watch, step_ms: int) -> EarlierDays:
    """The earlier days of the panes that each span touches, less those that were in alert."""
    start_ms, end_ms = spans.start_ms // step_ms * step_ms, -(-spans.end_ms // step_ms) * step_ms
    days = earlier_days(traffic, policy.zone, step_ms, start_ms, end_ms)
    days.usable[in_alert(watch.episodes, spans.at_ms[:, None], days.start_ms, days.end_ms)] = False
    return days


def _counts_before(traffic: Series, spans: Spans, length_ms: Ints | int) -> Ints:
    """`counts[span, cell]` over that length of time before each span."""
    return replace(spans, start_ms=spans.start_ms - length_ms, end_ms=spans.start_ms).counts(traffic)


def _by_day(used: Mask, values: Ints, otherwise: float) -> Floats:
    """`table[span, day]`, with the values where `used`."""
    table = np.full(used.shape, otherwise, np.float64)
    table[used] = values
    return table


def _share(counts: Ints) -> Floats:
    return np.asarray(counts[..., UNMATCHED] / np.maximum(counts.sum(axis=-1), 1))
