"""The real loop, store and exporter on a topic in memory, turned by hand on a clock that the test moves."""

import json

from prometheus_client import generate_latest

from stream_psi.baseline.file import save
from stream_psi.clock import Clock
from stream_psi.config.root import Config
from stream_psi.config.validation import validate
from stream_psi.consumer.memory import MemoryClient, MemoryTopic
from stream_psi.exporter.metrics import registry_for
from stream_psi.live_report import Report
from stream_psi.monitor import load_monitors
from stream_psi.pipeline.loop import TopicLoop
from stream_psi.store.store import Store
from tests.support.counting import fitted
from tests.support.monitor_process import Scrape

# A whole hour, in 2030.
START_MS = 1_893_456_000_000
HALVES = fitted({"x": ["a", "b"] * 50})


def events(**counts):
    return [{"x": value} for value, count in counts.items() for _ in range(count)]


class Rig:
    def __init__(self, folder, baseline=HALVES, partitions=2, url=None, **monitor):
        self.folder, self.topic = folder, MemoryTopic(partitions)
        self.now_ms, self.steady_s = START_MS, 0.0
        self.clock = Clock(lambda: self.now_ms, lambda: self.steady_s)
        self.store = Store(url or f"sqlite:///{folder}/state.db")
        self.restart(baseline, **monitor)

    def new_loop(self, baseline=HALVES, client=MemoryClient, **monitor):
        save(baseline, self.folder / "baseline.json")
        defaults = {"name": "m", "topic": "t", "baseline": "baseline.json", "windows": [{"size": "1m"}]}
        settings = {key: value for key, value in (defaults | monitor).items() if value is not None}
        self.config = validate(Config, {"monitors": [settings]}, "config", self.folder)
        self.monitors = load_monitors(self.config)
        return TopicLoop(self.monitors, lambda: client(self.topic), self.store, None, self.clock)

    def restart(self, baseline=HALVES, **monitor):
        self.loop = self.new_loop(baseline, **monitor)

    def send(self, values, partition=0, age_s=0):
        encoded = [json.dumps(value).encode() if isinstance(value, dict) else value for value in values]
        self.topic.send(partition, encoded, self.now_ms - round(age_s * 1000))

    def wait(self, seconds):
        self.now_ms += round(seconds * 1000)
        self.steady_s += seconds

    def settle(self, seconds=1):
        """Lets time pass, then turns the loop until it has read everything."""
        self.wait(seconds)
        for _ in range(100):
            served = self.loop.run_once(0)
            if not served or (self.report.lag_records == 0 and self.report.watermark_ms == self.now_ms):
                break
        return self.report.windows[0]

    @property
    def report(self):
        return self.loop.reports[0].at(self.now_ms)

    def scrape(self):
        report = Report(self.now_ms, (self.report,), ready=True, healthy=True, reload_ok=True)
        return Scrape(generate_latest(registry_for(lambda: report)).decode())


def counts_of(window, feature="x"):
    [result] = [result for result in window.comparison.features if result.feature == feature]
    return {bin.label: bin.count for bin in result.bins if bin.count}
