"""Writes what replicas export, a letter for each minute, as input for `promtool test rules`."""

import json
import subprocess
from collections import defaultdict

import yaml

from tests.support import ROOT, require

RULES = ROOT / "deploy" / "prometheus" / "rules.yml"
GRAFANA_RULES = ROOT / "deploy" / "grafana" / "alerting" / "stream-psi.yml"

# The letter: the kind and severity of the alert that stands, if any. `l` and `L` are lagging.
_ALERTS = {
    ".": None,
    "l": None,
    "m": ("drift", "warning"),
    "S": ("drift", "critical"),
    "L": ("drift", "critical"),
    "q": ("quality", "warning"),
    "Q": ("quality", "critical"),
}
# The scrape fails; the target has left service discovery; the config no longer has it.
DEAD, GONE, REMOVED = "x_-"
# 2027-01-02 13:05 UTC
SINCE = 1798895100


class Scenario:
    def __init__(self, folder):
        self.folder, self.minutes, self.rules = folder, 0, RULES.read_text()
        self._series = defaultdict(dict)

    def set(self, metric, values, **labels):
        """One series, with a value or None for each minute."""
        for minute, value in enumerate(values):
            self._put(metric, minute, value, {"job": "any-name", "instance": "a:8799", **labels})
        return self

    def monitor(self, letters, feature="income", monitor="credit", labels=(), **target):
        """One replica of a monitor, with the alerts of one feature. `labels` are those of its config."""
        where = {"job": "any-name", "instance": "a:8799", **target}
        for minute, letter in enumerate(letters):
            self._put("up", minute, None if letter == GONE else int(letter != DEAD), where)
            if letter not in _ALERTS:
                continue
            self._put("stream_psi_monitor_info", minute, 1, where, monitor=monitor, **dict(labels))
            for status in ("ok", "lagging"):
                value = int((status == "lagging") == (letter in "lL"))
                self._put("stream_psi_window_status", minute, value, where, monitor=monitor, status=status)
            if _ALERTS[letter]:
                kind, severity = _ALERTS[letter]
                about = {"monitor": monitor, "feature": feature, **dict(labels), **where}
                self.alert([minute], kind, severity, f"{feature} has {severity} {kind}.", **about)
        return self

    def alert(self, minutes, kind, severity="warning", summary="It moved.", since=SINCE, **labels):
        """The three series of one alert. A `summary` or `since` of None leaves that series out."""
        where = {"job": "any-name", "instance": "a:8799", "monitor": "credit"}
        labels = where | labels | {"kind": kind, "severity": severity}
        for minute in minutes:
            self._put("stream_psi_alert", minute, 1, labels)
            self._put("stream_psi_alert_since_timestamp_seconds", minute, since, labels)
            self._put("stream_psi_alert_info", minute, summary and 1, labels, summary=summary)
        return self

    def _put(self, metric, minute, value, labels, **more):
        self.minutes = max(self.minutes, minute + 1)
        if value is not None:
            self._series[_selector(metric, {**labels, **more})][minute] = value

    def fires(self, edits=(), **spans):
        """At each minute exactly these alerts fire, once each, from their first minute until their second.

        A name stands without its prefix. For a rule that waits, either answer passes in the minute that ends
        a span, since Prometheus 2 and 3 differ on whether a range holds its first instant.
        `edits` shorten long waits.
        """
        waiting = {name: span for name, span in spans.items() if name in ("Down", "Lagging", "Rejecting")}
        checks = []
        for minute in range(self.minutes):
            either = "|".join(f"StreamPsi{name}" for name, span in waiting.items() if minute in span[1:])
            firing = [name for name, span in spans.items() if span[0] <= minute < [*span, self.minutes][1]]
            expr = f'count by (alertname) (ALERTS{{alertstate="firing", alertname!~"{either}"}})'
            samples = [{"labels": f'{{alertname="StreamPsi{name}"}}', "value": 1} for name in firing]
            checks.append({"expr": expr, "eval_time": f"{minute}m", "exp_samples": samples})
        self._run({"promql_expr_test": checks}, edits)

    def says(self, minute, name, *alerts):
        """Each alert is its labels and its annotations."""
        expected = [{"exp_labels": labels, "exp_annotations": annotations} for labels, annotations in alerts]
        check = {"eval_time": f"{minute}m", "alertname": f"StreamPsi{name}", "exp_alerts": expected}
        self._run({"alert_rule_test": [check]})

    def gives(self, expr, expected):
        """`expected` maps a minute to the query's result then, as pairs of labels and a value."""
        checks = [
            {
                "expr": expr,
                "eval_time": f"{minute}m",
                "exp_samples": [
                    {"labels": _selector("", labels), "value": value} for labels, value in samples
                ],
            }
            for minute, samples in expected.items()
        ]
        self._run({"promql_expr_test": checks})

    def _run(self, checks, edits=()):
        rules = self.rules
        for old, new in edits:
            assert old in rules
            rules = rules.replace(old, new)
        (self.folder / "rules.yml").write_text(rules)
        series = [
            {"series": name, "values": " ".join(str(values.get(at, "stale")) for at in range(self.minutes))}
            for name, values in self._series.items()
        ]
        test = {"interval": "1m", "input_series": series, **checks}
        document = {"rule_files": ["rules.yml"], "evaluation_interval": "30s", "tests": [test]}
        (self.folder / "test.yml").write_text(yaml.safe_dump(document))
        command = [require("promtool"), "test", "rules", "test.yml"]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def grafana_rules():
    """Grafana's rules, by their names without the prefix."""
    (group,) = yaml.safe_load(GRAFANA_RULES.read_text())["groups"]
    return {rule["title"].removeprefix("StreamPsi"): rule for rule in group["rules"]}


def _selector(metric, labels):
    return f"{metric}{{{','.join(f'{name}={_quoted(value)}' for name, value in sorted(labels.items()))}}}"


def _quoted(text):
    escaped = (rf"\U{ord(each):08x}" if ord(each) > 127 else json.dumps(each)[1:-1] for each in text)
    return f'"{"".join(escaped)}"'
