"""What the shipped Alertmanager config sends, given real Prometheus and a stand-in for the monitor's metrics."""

from prometheus_client import CollectorRegistry, Gauge, start_http_server

from tests.deploy.stack import Stack
from tests.support import wait_for

LABELS = ("monitor", "kind", "feature", "segment", "severity")


def told(stack, status):
    return {tuple(alert["labels"].get(name, "") for name in LABELS) for alert in stack.notified(status)}


def test_an_escalation_is_not_announced_as_resolved_and_hides_no_other_alert(tmp_path):
    registry = CollectorRegistry()
    Gauge("stream_psi_window_status", "", ["monitor"], registry=registry).labels("credit")
    alerts = Gauge("stream_psi_alert", "", LABELS, registry=registry)
    server, _ = start_http_server(0, "127.0.0.1", registry)
    stages = [
        ("credit", "quality", "income", "", "warning"),
        ("credit", "drift", "income", "", "warning"),
        ("credit", "drift", "income", "", "critical"),
    ]
    others = [
        ("credit", "quality", "income", "web", "warning"),
        ("credit", "relation", "income", "", "warning"),
        ("credit", "quality", "age", "", "warning"),
        ("credit", "volume", "", "", "warning"),
    ]
    with Stack(tmp_path, [f"127.0.0.1:{server.server_port}"]) as stack:
        stack.callback(server.server_close)
        stack.callback(server.shutdown)
        stack.start()
        for earlier, stage in zip([None, *stages], stages, strict=False):
            alerts.labels(*stage).set(1)
            if earlier:
                alerts.remove(*earlier)
            wait_for(lambda stage=stage: stage in told(stack, "firing"), explain=stack.explain)
        for other in others:
            alerts.labels(*other).set(1)
        wait_for(lambda: told(stack, "firing") == {*stages, *others}, explain=stack.explain)
        assert not told(stack, "resolved")
        alerts.clear()
        wait_for(lambda: told(stack, "resolved") >= {stages[-1], *others}, explain=stack.explain)
