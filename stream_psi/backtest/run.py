"""A monitor's settings tried on past events: every window, the alerts, and thresholds that would fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from stream_psi.backtest.alerts import Alert, alerts
from stream_psi.backtest.binned import Binned
from stream_psi.backtest.replay import Replay, replay, whole_series
from stream_psi.backtest.thresholds import Suggestion, suggest
from stream_psi.clock import Period
from stream_psi.monitor import Monitor


@dataclass(frozen=True)
class Backtest:
    """The outcome of one monitor's backtest.

    `period` runs from the first event to the last. `suggested_alerts` are the alerts that the thresholds in
    `suggestions` would have raised.
    """

    monitor: Monitor
    events: int
    filtered: int
    period: Period
    replays: tuple[Replay, ...]
    alerts: tuple[Alert, ...]
    suggestions: Mapping[str, Suggestion]
    suggested_alerts: tuple[Alert, ...]


def backtest(
    monitor: Monitor, events: Binned, every_ms: int | None = None, quiet: Period | None = None
) -> Backtest:
    """Replays every window over the events, and suggests thresholds if a `quiet` period is given."""
    baseline, rules = monitor.baseline, monitor.rules
    replays = tuple(replay(baseline, rules, window, events, every_ms) for window in monitor.settings.windows)
    suggestions = suggest(replays, quiet) if quiet else {}
    again = []
    if suggestions:
        rules = replace(
            rules, feature_thresholds={name: suggested.bands for name, suggested in suggestions.items()}
        )
        again = [replace(past, whole=whole_series(baseline, rules, events, past.spans)) for past in replays]
    period = int(events.times_ms[0]), int(events.times_ms[-1])
    return Backtest(
        monitor,
        len(events.times_ms),
        events.filtered,
        period,
        replays,
        alerts(replays),
        suggestions,
        alerts(again),
    )
