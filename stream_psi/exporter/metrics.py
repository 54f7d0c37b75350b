"""A report as Prometheus metrics. They are built afresh for each scrape, so what is unknown is absent."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric, Sample
from prometheus_client.registry import Collector

from stream_psi import __version__
from stream_psi.config.rules import BANDS, STATUSES
from stream_psi.evaluator.results import FeatureResult, MonitorReport, Report, WindowReport

PREFIX = "stream_psi"

HELP = {
    "index": "Population Stability Index of the window against the baseline.",
    "band": "1 for the feature's current band, and 0 for the others.",
    "threshold": "The PSI at which a band begins.",
    "adjusted_index": "PSI less what sampling alone adds to it on average.",
    "noise_floor": "The PSI that sampling alone exceeds with chance alpha.",
    "p_value": "P-value of the two-sample G-test on the bin counts.",
    "missing_ratio": "Share of the window's events with no value.",
    "invalid_ratio": "Share of the window's events whose value is not a number.",
    "out_of_range_ratio": "Share of the window's events outside the baseline's range.",
    "density_index": "PSI between kernel density estimates.",
    "shift": "Which way a numeric feature moved, from -1 (all down) to 1 (all up).",
    "score_shift": "Change in mean score that the feature's points explain.",
    "distance": "Another distance between the window and the baseline, on the same bins.",
    "bin_ratio": "Share of the window's events in the bin.",
    "baseline_bin_ratio": "Share of the baseline's events in the bin.",
    "bin_contribution": "The bin's term of the PSI.",
    "bin_position": "The bin's place in its feature's order, from 0.",
    "segment_index": "PSI of a segment against its own baseline counts.",
    "segment_band": "1 for the segment's current band, and 0 for the others.",
    "segment_events": "Events of the segment in the window.",
    "earlier_index": "PSI of the window against the same window some time ago.",
    "earlier_band": "1 for the current band against the earlier window, and 0 for the others.",
    "window_status": "1 for the window's current status, and 0 for the others.",
    "window_events": "Events in the window.",
    "window_coverage_ratio": "Share of the window's panes that were read whole.",
    "records_total": "Records that this process has read. Each row of a list counts as one.",
    "records_rejected_total": "Records that this process has read and not counted.",
    "records_lost_total": "Records that this process found to have left Kafka unread.",
    "read_through_timestamp_seconds": "The time through which every partition has been read.",
    "last_event_timestamp_seconds": "The time of the newest event that was counted.",
    "consumer_lag_records": "Records in the topic that are not yet in the store.",
    "baseline_info": "The baseline in use, by the hash of its content.",
    "build_info": "The running release.",
    "config_last_reload_successful": "0 if the last reload failed, and the config before it is still running.",
}


class _Point(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float | None


class ReportCollector(Collector):
    def __init__(self, report: Callable[[], Report]) -> None:
        self._report = report

    def collect(self) -> Iterable[Metric]:
        report = self._report()
        samples: dict[str, list[Sample]] = {name: [] for name in HELP}
        names = {name: f"{PREFIX}_{name}" for name in HELP}
        for name, labels, value in _points(report):
            if value is not None:
                samples[name].append(Sample(names[name], labels, value))
        for name, own in samples.items():
            if own:
                kind = "counter" if name.endswith("_total") else "gauge"
                family = Metric(names[name].removesuffix("_total"), HELP[name], kind)
                family.samples = own
                yield family


def registry_for(report: Callable[[], Report]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(ReportCollector(report))
    ProcessCollector(namespace=PREFIX, registry=registry)
    return registry


def _points(report: Report) -> Iterator[_Point]:
    yield _Point("build_info", {"version": __version__}, 1)
    yield _Point("config_last_reload_successful", {}, report.reload_ok)
    for monitor in report.monitors:
        labels = {"monitor": monitor.monitor}
        yield from _of_monitor(monitor, labels)
        for window in monitor.windows:
            yield from _of_window(window, {**labels, "window": window.window})


def _of_monitor(monitor: MonitorReport, labels: dict[str, str]) -> Iterator[_Point]:
    yield _Point("baseline_info", {**labels, "hash": monitor.baseline.hash}, 1)
    yield _Point("records_total", labels, monitor.throughput.records)
    yield _Point("records_lost_total", labels, monitor.throughput.lost)
    for reason, records in monitor.throughput.rejected.items():
        yield _Point("records_rejected_total", {**labels, "reason": reason}, records)
    yield _Point("consumer_lag_records", labels, monitor.lag_records)
    for name, time_ms in (("read_through", monitor.watermark_ms), ("last_event", monitor.last_event_ms)):
        yield _Point(f"{name}_timestamp_seconds", labels, time_ms and time_ms / 1000)
    for feature in monitor.baseline.features:
        own, thresholds = {**labels, "feature": feature.name}, monitor.rules.thresholds_of(feature.name)
        yield _Point("threshold", {**own, "band": "moderate"}, thresholds.moderate)
        yield _Point("threshold", {**own, "band": "severe"}, thresholds.severe)
        total = sum(feature.whole.counts)
        for position, (label, count) in enumerate(
            zip(feature.bins.labels, feature.whole.counts, strict=True)
        ):
            yield _Point("baseline_bin_ratio", {**own, "bin": label}, count / total)
            yield _Point("bin_position", {**own, "bin": label}, position)


def _of_window(window: WindowReport, labels: dict[str, str]) -> Iterator[_Point]:
    for status in STATUSES:
        yield _Point("window_status", {**labels, "status": status}, status == window.status)
    yield _Point("window_events", labels, window.events)
    yield _Point("window_coverage_ratio", labels, window.coverage)
    if window.comparison is None:
        return
    for segment, events in {
        s.segment: s.events for f in window.comparison.features for s in f.segments
    }.items():
        yield _Point("segment_events", {**labels, "segment": segment}, events)
    for feature in window.comparison.features:
        yield from _of_feature(feature, {**labels, "feature": feature.feature})
    for ago, comparison in window.earlier.items():
        for feature in comparison.features:
            own = {**labels, "feature": feature.feature, "ago": ago}
            yield from _banded("earlier_", own, feature.psi, feature.band)


def _of_feature(feature: FeatureResult, labels: dict[str, str]) -> Iterator[_Point]:
    yield from _banded("", labels, feature.psi, feature.band)
    yield _Point("adjusted_index", labels, feature.adjusted_psi)
    yield _Point("density_index", labels, feature.density_psi)
    for name in (
        "noise_floor",
        "p_value",
        "missing_ratio",
        "invalid_ratio",
        "out_of_range_ratio",
        "shift",
        "score_shift",
    ):
        yield _Point(name, labels, getattr(feature, name))
    for kind, distance in feature.distances.items():
        yield _Point("distance", {**labels, "kind": kind}, distance)
    for bin in feature.bins:
        own = {**labels, "bin": bin.label}
        yield _Point("bin_ratio", own, bin.ratio)
        yield _Point("bin_contribution", own, bin.contribution)
    for segment in feature.segments:
        yield from _banded("segment_", {**labels, "segment": segment.segment}, segment.psi, segment.band)


def _banded(prefix: str, labels: dict[str, str], psi: float | None, current: str) -> Iterator[_Point]:
    if current in BANDS:
        yield _Point(f"{prefix}index", labels, psi)
        for band in BANDS:
            yield _Point(f"{prefix}band", {**labels, "band": band}, band == current)
