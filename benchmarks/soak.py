"""A long run under steady traffic, to see memory and the store's size level off."""

import time

import psutil

from benchmarks import events
from benchmarks.bench import Row
from benchmarks.live import FAST, PLAIN

MINUTES, EVENTS_PER_S = 20, 2000


def soak(bench):
    events.write_baseline(bench.folder, segment_by="product")
    values, windows = events.as_json(), [{"size": "1m"}, {"size": "5m"}]
    with (
        bench.topic() as topic,
        bench.monitors(topic, PLAIN, state=PLAIN, windows=windows) as [plain],
        bench.monitors(topic, FAST, state=FAST, windows=windows) as [fast],
    ):
        producer, started = bench.kafka.producer(), time.monotonic()
        samples = {PLAIN: [], FAST: []}
        for second in range(1, MINUTES * 60 + 1):
            bench.fill(producer, topic, values[second * EVENTS_PER_S % len(values) :], EVENTS_PER_S)
            time.sleep(max(started + second - time.monotonic(), 0))
            for client, monitor in ((PLAIN, plain), (FAST, fast)):
                if second % 15 == 0:
                    monitor.get("/metrics")
                if second % 240 == 0:
                    stored = sum(path.stat().st_size for path in bench.folder.glob(f"{client}.db*"))
                    samples[client].append((psutil.Process(monitor.process.pid).memory_info().rss, stored))
        for monitor in (plain, fast):
            monitor.wait_for(lambda scrape: scrape.value("records_total") == MINUTES * 60 * EVENTS_PER_S)
    for client, readings in samples.items():
        for what, sizes in zip(("Memory", "The store"), zip(*readings, strict=True), strict=True):
            yield Row(
                f"{what} every 4 minutes, {client}", ", ".join(f"{size / 1e6:.1f}" for size in sizes) + " MB"
            )
