"""Reviews as flat records for CSV: one for each feature, bin or segment, or for each feature over time."""

from collections.abc import Iterator, Sequence
from typing import Literal

from stream_psi.config.rules import BANDS
from stream_psi.events.times import iso_times
from stream_psi.readers.options import Grain
from stream_psi.reports.period import PeriodReport
from stream_psi.reports.records import records

_ABOUT = ("monitor", "baseline_hash", "start", "end", "coverage")


def period_records(
    reviews: Sequence[PeriodReport], grain: Grain | Literal["time"]
) -> tuple[Sequence[str], Iterator[Sequence[object]]]:
    """The column names, and the rows."""
    if grain == "time":
        header = (*_ABOUT, "events", "feature", "psi", "band", "p_value")
        return header, (row for review in reviews for row in _over_time(review))
    # Monitors differ in their distances, and so in their columns.
    rows = [row for review in reviews for row in _whole(review, grain)]
    names = list(dict.fromkeys([*_ABOUT, *(name for row in sorted(rows, key=len)[::-1] for name in row)]))
    return names, ([row.get(name) for name in names] for row in rows)


def _whole(review: PeriodReport, grain: Grain) -> list[dict[str, object]]:
    monitor, history = review.monitor, review.history
    values = (monitor.name, monitor.baseline.hash, *iso_times(history.period), history.coverage)
    about: dict[str, object] = dict(zip(_ABOUT, values, strict=True))
    if review.comparison is None:
        return [about | {"feature": name, "psi": None, "band": "insufficient_data"} for name in review.trends]
    header, rows = records(review.comparison, grain)
    return [about | dict(zip(header, row, strict=True)) for row in rows]


def _over_time(review: PeriodReport) -> Iterator[tuple[object, ...]]:
    monitor, history = review.monitor, review.history
    times = iso_times(history.edges_ms)
    trends = [
        zip(s.psi.tolist(), s.band.tolist(), s.p_value.tolist(), strict=True) for s in review.trends.values()
    ]
    for part in zip(times, times[1:], history.part_coverage.tolist(), history.events.tolist(), strict=False):
        head = (monitor.name, monitor.baseline.hash, *part)
        for name, trend in zip(review.trends, trends, strict=True):
            if part[-1] < monitor.rules.min_events:
                yield (*head, name, None, "insufficient_data", None)
            else:
                psi, band, p_value = next(trend)
                yield (*head, name, psi, BANDS[band], p_value)
