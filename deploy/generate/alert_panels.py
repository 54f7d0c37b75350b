"""The panels on open alerts, their history and waivers. `where` is the matchers for the monitors to show."""

from grafana_foundation_sdk.builders import stat, statetimeline, table
from grafana_foundation_sdk.models import dashboard as model

from deploy.generate import panels
from deploy.generate.panels import Column
from deploy.generate.recording import MODEL, SUBJECT

_SEVERITIES = {"warning": "orange", "critical": "red"}
_TO_FEATURE = (
    "var-monitor=${__data.fields.monitor:percentencode}&var-feature=${__data.fields.feature:percentencode}"
)


def _standing(exported: str, where: str) -> str:
    """Adds the alerts of the monitors that are down, which Prometheus keeps if it has loaded the rules."""
    return f"{exported} or stream_psi:alert{{{where}}} > 0 and on ({MODEL}) stream_psi:down == 1"


def _alerts(where: str) -> str:
    return f"group by ({SUBJECT}, kind) ({_standing(f'stream_psi_alert{{{where}}}', where)})"


def count(where: str) -> stat.Panel:
    none = f"0 * group(stream_psi_window_status{{{where}}})"
    return panels.figure("Alerts", f"count({_alerts(where)}) or {none}", alarm="red")


def open_alerts(where: str) -> table.Panel:
    labels = ["severity", "monitor", "kind", "feature", "other", "segment", "summary"]
    exported = (
        f"stream_psi_alert_info{{{where}}}"
        f" * ignoring (summary) group_left () stream_psi_alert_since_timestamp_seconds{{{where}}}"
    )
    since = f"1000 * max by (namespace, {', '.join(labels)}) ({_standing(exported, where)})"
    colours = {name: model.ValueMappingResult(color=colour) for name, colour in _SEVERITIES.items()}
    severity = {"mappings": [model.ValueMap(colours)], "custom.cellOptions": {"type": "color-background"}}
    panel = (
        panels.listing("Open alerts", labels, Column("Since", since, "dateTimeAsIso"), ["severity", "-Since"])
        .override_by_name("severity", panels.style(severity))
        .override_by_name("summary", panels.style({"custom.minWidth": 600, "custom.inspect": True}))
        .description(
            "A band says how far a window is from the baseline. An alert says that somebody should look."
        )
        .height(7)
    )
    return panels.linked(panel, "feature", "stream-psi-feature", _TO_FEATURE)


def periods(where: str, legend: str) -> statetimeline.Panel:
    """A row for each alert, in the colour of its severity. `legend` goes before the alert's own labels."""
    coded = " or ".join(
        f"""{code} * {_alerts(f'{where}, severity="{severity}"')}"""
        for code, severity in reversed(list(enumerate(_SEVERITIES)))
    )
    words = panels.names((name.capitalize(), colour) for name, colour in _SEVERITIES.items())
    legend += "{{kind}} {{feature}} {{other}} {{segment}}"
    return panels.states("Alert periods", coded, legend).mappings([words]).height(7)


def waivers(where: str) -> table.Panel:
    labels = ["monitor", "feature", "reason"]
    until = (
        f"1000 * max by (namespace, {', '.join(labels)}) (stream_psi_mute_until_timestamp_seconds{{{where}}})"
    )
    panel = (
        panels.listing("Waivers", labels, Column("Until", until, "dateTimeAsIso"), ["Until"])
        .description("A muted feature keeps its true band, and raises no alert until this time.")
        .height(5)
    )
    return panels.linked(panel, "feature", "stream-psi-feature", _TO_FEATURE)
