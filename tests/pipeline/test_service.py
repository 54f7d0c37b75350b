import threading
import time
from contextlib import closing

import pytest

from stream_psi.baseline.file import save
from stream_psi.clock import Clock
from stream_psi.config.root import Config
from stream_psi.config.validation import validate
from stream_psi.consumer.memory import MemoryClient, MemoryTopic
from stream_psi.errors import InputError, ServiceError
from stream_psi.exporter.server import serving
from stream_psi.pipeline.service import Service
from tests.support import wait_for
from tests.support.counting import fitted
from tests.support.http import get
from tests.support.rig import HALVES, counts_of


def config(folder, *monitors, **top):
    save(HALVES, folder / "baseline.json")
    defaults = {"name": "m", "topic": "t", "baseline": "baseline.json", "windows": [{"size": "1m"}]}
    document = {"listen": "0", "monitors": [{**defaults, **own} for own in monitors or [{}]], **top}
    return validate(Config, document, "config", folder)


def topic_of(*values):
    topic = MemoryTopic(1)
    topic.send(0, values, Clock().now_ms() - 2000)
    return topic


def windows(service):
    """Each monitor's first window, once all have a PSI."""

    def known():
        found = [monitor.windows[0] for monitor in service.report().monitors]
        return all(window.comparison for window in found) and found

    return wait_for(known)


def test_a_hung_loop_withdraws_psi_and_fails_healthz_while_http_answers(tmp_path):
    hang, hung, release, skipped = threading.Event(), threading.Event(), threading.Event(), [0]

    class Hanging(MemoryClient):
        def poll(self, timeout_s):
            if hang.is_set():
                hung.set()
                release.wait(60)
            return super().poll(timeout_s)

    clock = Clock(lambda: Clock().now_ms() + skipped[0] * 1000, lambda: time.monotonic() + skipped[0])
    topic, settings = topic_of(*[b'{"x": "a"}'] * 100), config(tmp_path)
    service = Service(settings, lambda *_: Hanging(topic), clock)
    with closing(service), serving(service.report, settings.listen, settings.http) as url:
        assert get(f"{url}/readyz").status == 503
        service.start()
        windows(service)
        assert (get(f"{url}/healthz").status, get(f"{url}/readyz").status) == (200, 200)
        assert "stream_psi_index{" in get(f"{url}/metrics").text
        hang.set()
        assert hung.wait(60)
        skipped[0] = 61
        metrics = get(f"{url}/metrics").text
        assert "stream_psi_index{" not in metrics
        assert 'status="lagging",window="1m"} 1.0' in metrics
        assert get(f"{url}/healthz").status == 503
        release.set()


def test_a_champion_and_a_challenger_share_one_reading_of_their_topic(tmp_path):
    topics = {
        "t": topic_of(*[b'{"x": "a", "model": "v7"}'] * 100, *[b'{"x": "b", "model": "v8"}'] * 120),
        "u": topic_of(*[b'{"deep": {"x": "b"}}'] * 130),
    }
    connected = []
    settings = config(
        tmp_path,
        {"name": "champion", "where": {"model": "v7"}},
        {"name": "challenger", "where": {"model": "v8"}},
        {"name": "other", "topic": "u", "fields": {"x": "deep.x"}},
    )
    with closing(
        Service(settings, lambda _, name: connected.append(name) or MemoryClient(topics[name]))
    ) as service:
        service.start()
        assert list(map(counts_of, windows(service))) == [{"a": 100}, {"b": 120}, {"b": 130}]
    assert connected == ["t", "u"]


def test_a_reload_changes_everything_or_nothing(tmp_path):
    topic = topic_of(*[b'{"x": "a"}'] * 100)

    def connect(_, name):
        if name != "t":
            raise ServiceError("There is no such topic.")
        return MemoryClient(topic)

    with closing(Service(config(tmp_path), connect)) as service:
        service.start()
        for change, top in [({"baseline": "none.json"}, {}), ({"topic": "u"}, {}), ({}, {"listen": "1"})]:
            assert not service.reload(lambda change=change, top=top: config(tmp_path, change, **top))
            assert not service.report().reload_ok
        assert windows(service)[0].comparison.features[0].band == "severe"
        assert service.reload(lambda: config(tmp_path, {"bands": {"moderate": 5, "severe": 6}}))
        wait_for(lambda: windows(service)[0].comparison.features[0].band == "stable")
        assert service.report().reload_ok
        assert service.report().monitors[0].throughput.records == 100


def test_a_config_over_the_series_budget_is_refused_until_the_budget_is_raised(tmp_path):
    wide = fitted(
        {**{f"f{n}": range(200) for n in range(100)}, "s": list(range(100)) * 2},
        segment_by="s",
        max_segments=100,
        features=[f"f{n}" for n in range(100)],
    )
    save(wide, tmp_path / "wide.json")
    monitor = {"baseline": "wide.json", "windows": [{"size": "1m"}, {"size": "1h"}, {"size": "1d"}]}
    with pytest.raises(InputError, match=r"export 2\d\d,\d+ Prometheus series.*raise `max_series`"):
        Service(config(tmp_path, monitor))
    Service(config(tmp_path, monitor, max_series=300_000)).close()


def test_a_field_that_the_baseline_lacks_is_refused_with_the_nearest_name(tmp_path):
    with pytest.raises(InputError, match=r"`fields` names 'X'.*Did you mean 'x'"):
        Service(config(tmp_path, {"fields": {"X": "y"}}))
