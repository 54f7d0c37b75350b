"""The recording rules, which keep what a monitor last said while it is down, and watch its pipeline.

The monitor decides its own alerts, and nothing here starts one. `keep_firing_for` cannot keep them through
an outage, because it runs out whether or not there is news of a recovery.
"""

import textwrap
from dataclasses import dataclass

from stream_psi.config.alerts import REPLICA_LABELS

STEP_SECONDS = 30
REVIEW = "15m"
HOLD_MINUTES = 5
REJECTED_SHARE = 0.05
REJECTED_AT_LEAST = 10
FORGET_DAYS = 7

# `namespace` keeps staging from production.
MODEL = "namespace, monitor"
SUBJECT = f"{MODEL}, feature, other, segment"

# A monitor's config may add any label, so the rules name those to drop, which say where it was scraped.
_REPLICA = (
    "\n" + textwrap.fill(", ".join(REPLICA_LABELS), 100, initial_indent="  ", subsequent_indent="  ") + "\n"
)

_STATUS = "stream_psi_window_status"


@dataclass(frozen=True)
class Record:
    name: str
    expr: str


def samples_in(minutes: int) -> int:
    """How many evaluations span that many minutes, from first to last."""
    return minutes * 60 // STEP_SECONDS + 1


def _before(name: str) -> str:
    """A rule's own last result, even from before Prometheus was stopped for most of an hour."""
    return f"last_over_time({name}[1h])"


def _last_seen() -> Record:
    """When each process last exported each monitor.

    0 forgets the pair: another process has the monitor now, or this one answers and no longer has it.
    """
    name = "stream_psi:last_seen_timestamp_seconds"
    seen = f"({_before(name)} > 0)"
    return Record(
        name,
        f"""time() * group by ({MODEL}, job, instance, page_url) ({_STATUS})
or 0 * {seen} and on ({MODEL}) {_STATUS}
or 0 * {seen} and on (job, instance) {_STATUS}
or {seen} > time() - {FORGET_DAYS} * 86400
or {seen} and on (job, instance) up""",
    )


def _rejecting() -> Record:
    def recent(counter: str) -> str:
        return f"sum by ({MODEL}) (increase(stream_psi_{counter}[5m]))"

    rejected = recent('records_rejected_total{reason!="filtered"}')
    filtered = recent('records_rejected_total{reason="filtered"}')
    return Record(
        "stream_psi:rejecting",
        f"""({rejected} >= bool {REJECTED_AT_LEAST})
* (
  {rejected}
  > bool {REJECTED_SHARE} * (
    {recent("records_total")}
    - {filtered}
  )
)""",
    )


def _kept_while_down(name: str, exported: str) -> Record:
    """What any replica exports or, while no replica reports a known monitor, what was last exported.

    A series that ends is set to 0 once, so that a later outage does not bring it back.
    One query reads both the series and the monitor's presence, so that no scrape can come between the two.
    """
    before = f"({_before(name)} > 0)"
    return Record(
        name,
        f"""max without ({_REPLICA}) ({exported})
or {before} and on ({MODEL}) stream_psi:down unless on ({MODEL}) {_STATUS}
or 0 * {before}""",
    )


def _alerts() -> Record:
    """One series for each `stream_psi_alert`. Its `summary` label says what moved, and its value since when.

    An alert that lacks either still stands, with no such label or with the value 1.
    """
    since = "(stream_psi_alert_since_timestamp_seconds > 0 or stream_psi_alert)"
    return _kept_while_down(
        "stream_psi:alert",
        f"""
  (
    stream_psi_alert_info * ignoring (summary) group_left ()
    {since}
    or ignoring (summary) {since}
  )
  and ignoring (summary) stream_psi_alert
""",
    )


def _stages() -> Record:
    """Each alert, and the earlier stages that it has escalated from, for as long as it stands.

    Grafana takes a change of labels for the end of an alert, and cannot inhibit the news of that.
    The stages are a warning that turned critical, quality that turned to drift, and an earlier summary.
    """
    name = "stream_psi:alert_stages"

    def kept(earlier: str, later: str, shared: str) -> str:
        return f"{_before(name + earlier)} > 0\n  and on ({shared}) stream_psi:alert{later} > 0"

    branches = (
        "stream_psi:alert > 0",
        kept("", '{severity="critical"}', f"{SUBJECT}, kind"),
        kept('{severity="warning"}', "", f"{SUBJECT}, kind"),
        kept('{kind="quality"}', '{kind="drift"}', SUBJECT),
        f"0 * ({_before(name)} > 0)",
    )
    return Record(name, "\nor ".join(branches))


RECORDS = (
    _last_seen(),
    Record(
        "stream_psi:down",
        f"""0 * group by ({MODEL}) ({_STATUS})
or group by ({MODEL}) (stream_psi:last_seen_timestamp_seconds > 0)""",
    ),
    _alerts(),
    _stages(),
    _kept_while_down("stream_psi:monitor_info", "stream_psi_monitor_info"),
    # A replica that is starting says `lagging` while the others still know the PSI.
    Record("stream_psi:lagging", f'min by ({MODEL}) ({_STATUS}{{status="lagging"}})'),
    _rejecting(),
)
