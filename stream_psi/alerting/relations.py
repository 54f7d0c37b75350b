"""Finds the pairs that are broken, and raises one `relation` alert for each pair or for the feature they share."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from stream_psi.alerting.judge import Judge
from stream_psi.alerting.pair_checks import PairChecks
from stream_psi.alerting.policy import Policy
from stream_psi.alerting.source import Series, Source
from stream_psi.alerting.spans import Spans
from stream_psi.alerting.state import ALERT_BANDS, Alert, Standing, Watch, Watches
from stream_psi.alerting.tracker import SLOW_MS, Tracker
from stream_psi.alerting.wording import suspect_summary
from stream_psi.baseline.pairs import Pair
from stream_psi.clock import HOUR_MS
from stream_psi.evaluator.relation import suspects

_Names: TypeAlias = tuple[str, str]

# A pair costs more to judge than a feature, so it does without these spans.
_SKIPPED_MS = (2 * HOUR_MS, 4 * HOUR_MS)
_LONGEST_WAIT_MS = HOUR_MS


def advance_relations(policy: Policy, source: Source, spans: Spans, watches: Watches) -> list[Alert]:
    """Moves the pairs and their alerts through the spans, and returns the alerts that ended.

    The features must have been moved through the same spans.
    """
    spans = spans[spans.batch | ((spans.at_ms % SLOW_MS == 0) & ~np.isin(spans.length_ms, _SKIPPED_MS))]
    if not len(spans):
        return []
    pairs = {pair.names: pair for pair in policy.baseline.pairs}

    def tracker(pair: Pair, *, strained: bool = False) -> Tracker:
        checks = PairChecks(policy.baseline, pair, policy.rules, strained=strained)
        outer = tuple(episode for name in pair.names for episode in watches.of("feature", name).episodes)
        watch = watches.of("pair", pair.feature, other=pair.other)
        return Tracker([Judge(policy, Series(source, pair.names), checks)], [watch], outer)

    def is_strained(names: _Names, at_ms: int) -> bool:
        return tracker(pairs[names], strained=True).would_raise(spans[spans.at_ms == at_ms])

    broken = _broken(watches)
    changes: dict[int, dict[_Names, Alert | None]] = {}
    for names, pair in pairs.items():
        moving = tracker(pair)
        moving.advance(spans)
        for at_ms, alert in moving.changes:
            changes.setdefault(at_ms, {})[names] = alert

    # Each alert is due at the first moment that is judged once its pair has waited.
    moments = np.unique(spans.at_ms)
    states = [*broken.values(), *(alert for each in changes.values() for alert in each.values() if alert)]
    due = moments.searchsorted([alert.start_ms + _wait_ms(policy, alert) for alert in states])
    ended = []
    for at_ms in sorted({*changes, *moments[due[due < len(moments)]].tolist()}):
        broken = {names: alert for names, alert in (broken | changes.get(at_ms, {})).items() if alert}
        ended += _end_mended(watches, broken, at_ms)
        _announce(policy, watches, broken, at_ms, is_strained)
        _escalate(watches, broken)
    return ended


def end_mended(watches: Watches, at_ms: int) -> list[Alert]:
    """Ends the alerts that have no broken pair left, as after a new baseline, and returns them."""
    return _end_mended(watches, _broken(watches), at_ms)


def _broken(watches: Watches) -> dict[_Names, Alert]:
    return {(alert.features[0], alert.features[1]): alert for alert in watches.alerts("pair")}


def _wait_ms(policy: Policy, broken: Alert) -> int:
    """How long a broken pair waits for the other pairs of its features, so that its alert is named rightly at once.

    A weaker relation takes more events to judge, so that is twice as long as this one took. A pair need not wait
    if its features are in no other, nor for a batch, in which all pairs break at once.
    """
    if policy.batch_window or len(_pairs_with(policy, broken.features)) < 2:
        return 0
    return min(2 * (broken.start_ms - broken.since_ms), _LONGEST_WAIT_MS)


def _pairs_with(policy: Policy, features: Collection[str]) -> list[_Names]:
    return [
        pair.names for pair in policy.baseline.pairs if pair.feature in features or pair.other in features
    ]


def _watch_of(watches: Watches, alert: Alert) -> Watch:
    return watches.of("relation", alert.feature, other=alert.other)


def _covered(alert: Alert, pairs: Iterable[_Names]) -> list[_Names]:
    """The pairs that an alert is for: its own, or all those of the one feature that it names."""
    return [names for names in pairs if set(alert.features) <= set(names)]


def _end_mended(watches: Watches, broken: Collection[_Names], at_ms: int) -> list[Alert]:
    mended = [alert for alert in watches.alerts("relation") if not _covered(alert, broken)]
    for alert in mended:
        _watch_of(watches, alert).standing = None
    return [replace(alert, end_ms=at_ms) for alert in mended]


def _announce(
    policy: Policy,
    watches: Watches,
    broken: Mapping[_Names, Alert],
    at_ms: int,
    is_strained: Callable[[_Names, int], bool],
) -> None:
    """Gives an alert to each broken pair that has waited or has a suspect.

    A pair's alert passes to one of its features once another pair of that feature breaks. It never passes back.
    """
    standing = watches.alerts("relation")
    unblamed = set(broken) - {names for a in standing if a.other is None for names in _covered(a, broken)}
    waiting = unblamed - {names for alert in standing for names in _covered(alert, broken)}
    due = {names for names in waiting if broken[names].start_ms + _wait_ms(policy, broken[names]) <= at_ms}
    nearby = _pairs_with(policy, {name for names in due for name in names})
    strained = [names for names in nearby if names not in broken and is_strained(names, at_ms)]
    blamed = suspects([*sorted(unblamed), *strained])

    raised = [replace(broken[names], start_ms=at_ms) for names in due if blamed[names] is None]
    for suspect in sorted({name for names in waiting if (name := blamed[names]) is not None}):
        its = sorted(names for names, name in blamed.items() if name == suspect)
        worst = _worst(broken[names] for names in its if names in broken)
        summary = suspect_summary(suspect, its, worst.summary)
        alert = replace(worst, start_ms=at_ms, feature=suspect, other=None, summary=summary)
        for earlier in (a for a in watches.alerts("relation") if a.other and suspect in a.features):
            alert = replace(alert, since_ms=earlier.since_ms, start_ms=earlier.start_ms)
            _watch_of(watches, earlier).standing = None
        raised.append(alert)
    for alert in raised:
        _watch_of(watches, alert).standing = Standing(alert)


def _escalate(watches: Watches, broken: Mapping[_Names, Alert]) -> None:
    """Raises each alert to the band of the worst of its pairs."""
    for alert in watches.alerts("relation"):
        its = sorted(_covered(alert, broken))
        worst = _worst(broken[names] for names in its)
        if ALERT_BANDS.index(worst.band) > ALERT_BANDS.index(alert.band):
            summary = worst.summary if alert.other else suspect_summary(alert.features[0], its, worst.summary)
            _watch_of(watches, alert).standing = Standing(replace(alert, band=worst.band, summary=summary))


def _worst(broken: Iterable[Alert]) -> Alert:
    """The pair that is in the worst band, and of those the first to break."""
    return min(broken, key=lambda alert: (-ALERT_BANDS.index(alert.band), alert.start_ms))
