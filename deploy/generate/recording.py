"""The recording rules that give alerts a memory, which outlasts a monitor, a replica and Prometheus itself.

`for` and `keep_firing_for` cannot do this job. `for` starts again at each gap, so a monitor in a crash loop
would raise nothing, and `keep_firing_for` runs out whether or not there is news of a recovery.
"""

from dataclasses import dataclass, field

from stream_psi.config.rules import ALERT_P_VALUE

STEP_SECONDS = 30
REVIEW = "15m"
HOLD_MINUTES = 5
REJECTED_SHARE = 0.05
REJECTED_AT_LEAST = 10
FORGET_DAYS = 7

# `job` and `instance` are left out, so that replicas count once. `namespace` keeps staging from production.
MODEL = "namespace, monitor"
WINDOW = f"{MODEL}, window"
FEATURE = f"{WINDOW}, feature"

_STATUS = "stream_psi_window_status"
_TOO_FEW = f'{_STATUS}{{status="insufficient_data"}}'


@dataclass(frozen=True)
class Record:
    name: str
    expr: str
    labels: dict[str, str] = field(default_factory=dict)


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


def _in_band(band: str, bands: str) -> Record:
    """1 in the band or a worse one, 0 under it, and absent if unknown.

    Drift turns `inconclusive` when traffic dwindles. That is no news of a recovery, so it counts as unknown.
    So does a band whose p-value is too weak for an alert: it neither raises one nor ends one.
    """
    flag = f'max by ({FEATURE}) (stream_psi_band{{band=~"{bands}"}})'
    return Record(
        "stream_psi:in_band",
        f"""{flag}
unless (
  {flag} == 1
  and min by ({FEATURE}) (stream_psi_p_value) >= {ALERT_P_VALUE:g}
)
unless (
  min by ({FEATURE}) (stream_psi_band{{band="inconclusive"}}) == 1
  and on ({WINDOW}) stream_psi:traffic_halved == 1
)""",
        {"band": band},
    )


def _drift() -> Record:
    """While a feature's alert stands, the last PSI that it had in the band; otherwise 0.

    The first of these that applies gives the value:
    1. It is in the band, and has been for the hold time or already stands.
    2. It has been out of the band for a whole review, and known for the hold time.
    3. Its window has had too few events for a day, while events arrive and a longer window judges them.
    4. Nothing is new, and neither the feature, its window nor its monitor has been removed.
    """
    name, hold = "stream_psi:drift_index", samples_in(HOLD_MINUTES)
    before, review = _before(name), f"stream_psi:in_band[{REVIEW}]"
    return Record(
        name,
        f"""(
  (stream_psi:in_band == 1) * on ({FEATURE}) group_left () max by ({FEATURE}) (stream_psi_index)
  and (sum_over_time({review}) >= {hold} or {before} > 0)
)
or (
  max_over_time({review}) == 0 and count_over_time({review}) >= {hold} and stream_psi:in_band
)
or (
  0 * {before}
  and on ({WINDOW}) min by ({WINDOW}) (min_over_time({_TOO_FEW}[1d])) == 1
  and on ({MODEL}) max_over_time(stream_psi:no_traffic[{REVIEW}]) == 0
  and on ({WINDOW}) {_TOO_FEW} offset 1d
)
or (
  {before} and on ({MODEL}) stream_psi:down == 1
)
or (
  {before}
  and on ({WINDOW}) {_STATUS}
  and on ({MODEL}, feature) stream_psi_threshold
)
or 0 * stream_psi:in_band""",
    )


RECORDS = (
    _last_seen(),
    Record(
        "stream_psi:down",
        f"""0 * group by ({MODEL}) ({_STATUS})
or group by ({MODEL}) (stream_psi:last_seen_timestamp_seconds > 0)""",
    ),
    # A replica that is starting says `lagging` while the others still know the PSI.
    Record("stream_psi:lagging", f'min by ({MODEL}) ({_STATUS}{{status="lagging"}})'),
    # A short window may be too thin to judge every night. An empty one, or all of them thin, is news.
    Record(
        "stream_psi:no_traffic",
        f"""group by ({MODEL}) (max by ({WINDOW}) (stream_psi_window_events) == 0)
or min by ({MODEL}) (max by ({WINDOW}) ({_TOO_FEW}))""",
    ),
    Record(
        "stream_psi:traffic_halved",
        f"""max by ({WINDOW}) (stream_psi_window_events)
< bool max by ({WINDOW}) (max_over_time(stream_psi_window_events[1d])) / 2""",
    ),
    _rejecting(),
    _in_band("moderate", "moderate|severe"),
    _in_band("severe", "severe"),
    _drift(),
)
