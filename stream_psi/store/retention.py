"""Deletes what a pane series no longer needs to keep."""

from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection, Row

from stream_psi.clock import HOUR_MS
from stream_psi.store import tables
from stream_psi.store.series import oldest_pane_ms
from stream_psi.store.tables import chunks, gaps, groups

# A group that nobody writes to keeps its offsets this long after its last pane has expired.
_UNUSED_MS = 24 * HOUR_MS


def expire_series(connection: Connection, series: Row[Any], now_ms: int, last_event_ms: int) -> None:
    """Deletes a locked series' old panes, then its groups that are out of use, and with the last of them itself."""
    horizon_ms = oldest_pane_ms(series.keep_ms, series.step_ms, now_ms, last_event_ms)
    connection.execute(chunks.delete().where(chunks.c.series == series.id, chunks.c.start_ms < horizon_ms))
    connection.execute(gaps.delete().where(gaps.c.series == series.id, gaps.c.end_ms <= horizon_ms))
    uncovered = groups.update().where(groups.c.series == series.id, groups.c.covered_from_ms < horizon_ms)
    connection.execute(uncovered.values(covered_from_ms=horizon_ms))

    stored = connection.execute(sql.select(groups).where(groups.c.series == series.id)).all()
    unused = [group.layout for group in stored if group.written_ms < horizon_ms - _UNUSED_MS]
    for table in tables.OF_GROUP if unused else ():
        connection.execute(table.delete().where(table.c.series == series.id, table.c.layout.in_(unused)))
    if len(unused) == len(stored):
        connection.execute(chunks.delete().where(chunks.c.series == series.id))
        connection.execute(tables.series.delete().where(tables.series.c.id == series.id))
