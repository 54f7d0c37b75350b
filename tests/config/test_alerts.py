import pytest
import yaml

from stream_psi.config.monitor import MonitorSettings
from stream_psi.config.validation import validate
from stream_psi.errors import InputError


def monitor(text):
    given = {"name": "m", "topic": "t", "baseline": "b.json"} | yaml.safe_load(text)
    return validate(MonitorSettings, given, "config")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("timezone: America/NewYork", "America/New_York"),
        ("labels: {my-team: a}", "not a Prometheus label name"),
        ("labels: {__name__: a}", "not a Prometheus label name"),
        ("labels: {severity: a}", "already have a label"),
        ("features: {x: {mute: {until: 2027-03-31}}}", "mute.reason: this key is required"),
        ("features: {x: {mute: {until: soon, reason: a}}}", "such as 2027-03-31"),
        ("features: {x: {tier: high}}", "'critical', 'normal' or 'low'"),
        ("expect: {by: '25:00'}", "time of day"),
        ("windows: [{batch: {gap: 15}}]", "batch.gap: write a duration"),
        ("windows: [{batch: {gap: 15m}, compare_to: 40d}]", "takes neither"),
        ("windows: [{batch: {gap: 15m}, step: 1h}]", "at least its window's step"),
        ("windows: [{batch: {gap: 15m}}, {batch: {gap: 1h}}]", "at most one batch window"),
    ],
)
def test_a_mistake_names_its_remedy(text, remedy):
    with pytest.raises(InputError, match=remedy):
        monitor(text)


@pytest.mark.parametrize(
    ("gap", "step_ms", "size"), [("15m", 60_000, "35d"), ("1m", 10_000, "1d"), ("2s", 1000, "1d")]
)
def test_a_batch_window_needs_only_its_gap(gap, step_ms, size):
    [window] = monitor(f"windows: [{{batch: {{gap: {gap}}}}}]").windows
    assert (window.name, window.step_ms, window.size.text) == ("batch", step_ms, size)
