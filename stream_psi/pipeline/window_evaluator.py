"""One monitor's way out: stored counts become its report."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from stream_psi.accumulator.window_totals import WindowTotals
from stream_psi.config.monitor import WindowSettings
from stream_psi.config.rules import is_lagging, window_status
from stream_psi.evaluator.compare import compare, rebased
from stream_psi.evaluator.results import Comparison, MonitorReport, Throughput, TrendPoint, WindowReport
from stream_psi.evaluator.window import coverage, window_end
from stream_psi.events.columns import Ints
from stream_psi.monitor import Monitor
from stream_psi.store.series import PaneSeries, SeriesState
from stream_psi.store.store import Store

TREND_POINTS = 60


def unknown(monitor: Monitor, throughput: Throughput) -> MonitorReport:
    """The report of a monitor whose state has not been read."""
    settings = monitor.settings
    windows = tuple(WindowReport(window.name, window.step_ms) for window in settings.windows)
    return MonitorReport(
        monitor.name,
        settings.topic,
        monitor.baseline,
        monitor.rules,
        settings.max_lag.ms,
        throughput,
        windows,
    )


class WindowEvaluator:
    """Reads only the store, so that every replica reports the same."""

    def __init__(self, monitor: Monitor, store: Store, topic_id: str) -> None:
        self._monitor = monitor
        by_step = monitor.tracks(topic_id)
        self.tracks = tuple(by_step.values())
        self._windows = [_Window(monitor, w, store, by_step[w.step_ms]) for w in monitor.settings.windows]

    def report(
        self,
        states: Mapping[PaneSeries, SeriesState],
        ends: Mapping[int, int],
        throughput: Throughput,
        now_ms: int,
    ) -> MonitorReport:
        own = [states[track] for track in self.tracks]
        lags = (sum(max(end - state.offsets.get(p, end), 0) for p, end in ends.items()) for state in own)
        return replace(
            unknown(self._monitor, throughput),
            windows=tuple(window.report(states[window.track], now_ms) for window in self._windows),
            watermark_ms=min(state.watermark_ms or 0 for state in own) or None,
            last_event_ms=max(state.last_event_ms or 0 for state in own) or None,
            lag_records=max(lags) if ends else None,
        )


class _Window:
    def __init__(self, monitor: Monitor, settings: WindowSettings, store: Store, track: PaneSeries) -> None:
        self.track = track
        self._monitor, self._settings = monitor, settings
        self._totals = WindowTotals(store, track, monitor.baseline)
        self._earlier = {ago: WindowTotals(store, track, monitor.baseline) for ago in settings.compare_to}
        self._compared: dict[str, tuple[Ints, Ints | None, Comparison]] = {}
        self._trend: deque[TrendPoint] = deque(maxlen=TREND_POINTS)

    def report(self, state: SeriesState, now_ms: int) -> WindowReport:
        monitor, window, totals = self._monitor.settings, self._settings, self._totals
        watermark_ms = state.watermark_ms
        if watermark_ms is None or is_lagging(watermark_ms, now_ms, monitor.max_lag.ms):
            return WindowReport(
                window.name, window.step_ms, watermark_ms=watermark_ms, trend=tuple(self._trend)
            )
        end = window_end(watermark_ms, monitor.delay.ms, window.step_ms)
        totals.move_to((end - window.size.ms, end), state.revision, window.events)
        covered = coverage(totals.period, window.step_ms, state.unread)
        status = window_status(totals.events, monitor.min_events, covered)

        comparison, earlier = None, {}
        if status != "insufficient_data":
            comparison = self._compare("", None)
            for ago, then in self._earlier.items():
                then.move_to((end - ago.ms - window.size.ms, end - ago.ms), state.revision, window.events)
                if (
                    then.events >= monitor.min_events
                    and coverage(then.period, window.step_ms, state.unread) == 1
                ):
                    earlier[ago.text] = self._compare(ago.text, then.counts)

        while self._trend and self._trend[-1].end_ms >= end:
            self._trend.pop()
        self._trend.append(
            TrendPoint(end, {f.feature: f.psi for f in comparison.features} if comparison else {})
        )
        figures = (*totals.period, totals.events, covered, comparison, earlier)
        return WindowReport(window.name, window.step_ms, status, watermark_ms, *figures, tuple(self._trend))

    def _compare(self, name: str, expected: Ints | None) -> Comparison:
        """Against the baseline or other counts. It is worked out again only when either side has changed."""
        counts, last = self._totals.counts, self._compared.get(name)
        if last is None or last[0] is not counts or last[1] is not expected:
            baseline = (
                self._monitor.baseline if expected is None else rebased(self._monitor.baseline, expected)
            )
            last = self._compared[name] = counts, expected, compare(baseline, counts, self._monitor.rules)
        return last[2]
