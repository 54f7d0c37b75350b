"""A monitor's settings tried on past events: every window, the alerts, and thresholds that would fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from stream_psi.backtest.alerts import Alert, alerts
from stream_psi.backtest.binned import Binned
from stream_psi.backtest.replay import Replay, replay, whole_series
from stream_psi.backtest.thresholds import Suggestion, suggest
from stream_psi.clock import Period
from stream_psi.config.rules import BANDS, window_status
from stream_psi.events.times import iso_times
from stream_psi.monitor import Monitor

COLUMNS = ("monitor", "window", "start", "end", "status", "events", "feature", "segment", "against", "psi", "band", "p_value")  # fmt: skip  # noqa: E501
_BLOCK_ROWS = 20_000


@dataclass(frozen=True)
class Backtest:
    """`period` is from the first event to the last. `suggested_alerts` are those under `suggestions`."""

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
    baseline, rules = monitor.baseline, monitor.rules
    replays = tuple(replay(baseline, rules, window, events, every_ms) for window in monitor.settings.windows)
    suggestions = suggest(replays, quiet) if quiet else {}
    again = []
    if suggestions:
        rules = replace(rules, feature_thresholds={name: own.bands for name, own in suggestions.items()})
        again = [replace(own, whole=whole_series(baseline, rules, events, own.spans)) for own in replays]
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


def window_rows(result: Backtest) -> Iterator[list[tuple[object, ...]]]:
    """Blocks of rows under `COLUMNS`, for each window in order of time.

    A window with too few events has one row, with no feature. A segment has rows only where it can be judged.
    """
    for own in result.replays:
        block = max(_BLOCK_ROWS // (len(own.whole) + len(own.others)), 1)
        for first in range(0, len(own.spans.end_ms), block):
            yield _rows(result.monitor, own, slice(first, first + block))


def _rows(monitor: Monitor, own: Replay, part: slice) -> list[tuple[object, ...]]:
    spans = own.spans
    events = (spans.stop[part] - spans.first[part]).tolist()
    statuses = list(
        map(window_status, events, repeat(monitor.rules.min_events), spans.coverage[part].tolist())
    )
    times = iso_times(spans.start_ms[part]), iso_times(spans.end_ms[part])
    heads = list(zip(repeat(monitor.name), repeat(own.window.name), *times, statuses, events))
    rows: list[list[tuple[object, ...]]] = [
        [(*head, None, None, None, None, status, None)] if status == "insufficient_data" else []
        for head, status in zip(heads, statuses, strict=True)
    ]
    for series in (*own.whole, *own.others):
        some = slice(*np.searchsorted(series.at, (part.start, part.stop)))
        figures = (series.at[some] - part.start, series.psi[some], series.band[some], series.p_value[some])
        for at, psi, band, p_value in zip(*(array.tolist() for array in figures), strict=True):
            rows[at].append(
                (*heads[at], series.feature, series.segment, series.against, psi, BANDS[band], p_value)
            )
    return [row for window in rows for row in window]
