"""Counts and offsets, which change together or not at all."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection, Row, bindparam
from sqlalchemy.dialects import postgresql, sqlite

from stream_psi.clock import HOUR_MS, Period
from stream_psi.errors import ServiceError
from stream_psi.store.database import Database, gaps, panes, progress, tracks
from stream_psi.store.series import Checkpoint, PaneSeries, SeriesState, kept_from, pack, unpack

# A track that nobody writes to keeps its offsets this long after its last pane has expired.
_UNUSED_MS = 24 * HOUR_MS

_ids: sql.BindParameter[Any] = bindparam("ids", expanding=True)
_TRACKS = sql.select(tracks).where(tracks.c.id.in_(_ids))
_LOCK_TRACKS = _TRACKS.order_by(tracks.c.id).with_for_update()
_PROGRESS = sql.select(progress).where(progress.c.track.in_(_ids))
_GAPS = sql.select(gaps).where(gaps.c.track.in_(_ids))
_SET_TRACK = tracks.update().where(tracks.c.id == bindparam("of"))
_SET_PROGRESS = progress.update().where(
    progress.c.track == bindparam("of"), progress.c.partition == bindparam("at")
)
_SET_PANE = panes.update().where(panes.c.track == bindparam("of"), panes.c.start_ms == bindparam("at"))
_PANES = sql.select(panes.c.start_ms, panes.c.counts).where(panes.c.track == bindparam("of"))
_PANES_AT = _PANES.where(panes.c.start_ms.in_(_ids))
_PANES_NOT_HELD = _PANES.where(
    panes.c.start_ms >= bindparam("start"),
    panes.c.start_ms < bindparam("end"),
    (panes.c.revision > bindparam("seen"))
    | (panes.c.start_ms < bindparam("held_start"))
    | (panes.c.start_ms >= bindparam("held_end")),
).order_by(panes.c.start_ms)


class OffsetConflict(Exception):
    """Another writer moved the offsets first, and nothing was written. Read on from the stored offsets."""


class Store:
    """Safe to share among threads, processes and hosts. A call that fails raises `ServiceError`."""

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._database = Database(url, create=create)
        if self._database.is_empty:
            self.close()
            raise ServiceError(
                f"The state ({self._database.name}) holds no counts yet. `stream-psi run` stores them."
            )

    def close(self) -> None:
        self._database.close()

    def register(self, track: PaneSeries, replay_from_ms: int, covered_from_ms: int, now_ms: int) -> None:
        """Adds the track if it is new. If not, only its `keep_ms` changes."""
        same = [tracks.c[name] == getattr(track, name) for name in ("monitor", "bins", "source", "step_ms")]
        forerunners = sql.select(tracks.c.id).where(*same, tracks.c.topic_id != track.topic_id)
        with self._database.writing() as connection:
            # A recreated topic lacks what the old one held, however far back it is read.
            if connection.scalar(forerunners):
                covered_from_ms = now_ms
            start = {"replay_from_ms": replay_from_ms, "covered_from_ms": covered_from_ms, "revision": 0}
            insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
            row = insert(tracks).values(id=track.id, written_ms=now_ms, **start, **asdict(track))
            connection.execute(
                row.on_conflict_do_update(index_elements=["id"], set_={"keep_ms": track.keep_ms})
            )

    def advance(self, advances: Sequence[Checkpoint], now_ms: int) -> None:
        """Applies all of them, but only if every stored offset is still the one that its advance began at."""
        ids = {"ids": [advance.track.id for advance in advances]}
        with self._database.writing() as connection:
            rows = {row.id: row for row in connection.execute(_LOCK_TRACKS, ids)}
            stored = {(row.track, row.partition): row for row in connection.execute(_PROGRESS, ids)}
            if len(rows) < len(advances):
                raise OffsetConflict
            moved, added, written = [], [], []
            for advance in advances:
                track = advance.track.id
                for partition, offset in advance.after.items():
                    row = stored.get((track, partition))
                    if (row.next_offset if row else None) != advance.before.get(partition):
                        raise OffsetConflict
                    time = advance.read_through.get(partition, row.read_through_ms if row else None)
                    values = {"next_offset": offset, "read_through_ms": time}
                    if row:
                        moved.append({"of": track, "at": partition, **values})
                    else:
                        added.append({"track": track, "partition": partition, **values})
                written.append(_track_after(advance, rows[track], now_ms))
                _add_panes(connection, advance, rows[track].revision + 1)
            unread = [
                {"track": a.track.id, "start_ms": s, "end_ms": e} for a in advances for s, e in a.unread
            ]
            _execute(connection, _SET_TRACK, written)
            _execute(connection, _SET_PROGRESS, moved)
            _execute(connection, progress.insert(), added)
            _execute(connection, gaps.insert(), unread)

    def states(self, wanted: Collection[PaneSeries]) -> dict[PaneSeries, SeriesState]:
        """Raises `OffsetConflict` if one of them has been deleted."""
        ids = {"ids": [track.id for track in wanted]}
        # Progress comes first: whatever it vouches for was stored with it or before it.
        with self._database.reading() as connection:
            places = connection.execute(_PROGRESS, ids).all()
            holes = connection.execute(_GAPS, ids).all()
            rows = {row.id: row for row in connection.execute(_TRACKS, ids)}
        if len(rows) < len(wanted):
            raise OffsetConflict
        return {
            track: SeriesState(
                rows[track.id].replay_from_ms,
                rows[track.id].revision,
                rows[track.id].last_event_ms,
                {row.partition: row.next_offset for row in places if row.track == track.id},
                {row.partition: row.read_through_ms for row in places if row.track == track.id},
                (
                    (0, rows[track.id].covered_from_ms),
                    *((r.start_ms, r.end_ms) for r in holes if r.track == track.id),
                ),
            )
            for track in wanted
        }

    def panes(
        self, track: PaneSeries, period: Period, held: Period = (0, 0), revision: int = 0
    ) -> Iterator[tuple[int, bytes]]:
        """The start and packed counts of each pane in `period`, oldest first.

        A caller that has the panes of `held` as of `revision` is spared those that have not changed.
        """
        bounds = dict(zip(("start", "end", "held_start", "held_end"), (*period, *held), strict=True))
        with self._database.reading() as connection:
            yield from connection.execute(_PANES_NOT_HELD, {"of": track.id, "seen": revision, **bounds})

    def hourly_tracks(self, monitor: str) -> list[PaneSeries]:
        """Every track of hourly panes that is stored for a monitor, the last written first."""
        columns = [tracks.c[name] for name in PaneSeries.__dataclass_fields__]
        query = sql.select(*columns).where(tracks.c.monitor == monitor, tracks.c.step_ms == HOUR_MS)
        with self._database.reading() as connection:
            return [
                PaneSeries(*row) for row in connection.execute(query.order_by(tracks.c.written_ms.desc()))
            ]

    def expire(self, now_ms: int) -> None:
        """Deletes the panes that are past keeping, on every track, and then tracks that have fallen out of use."""
        with self._database.reading() as connection:
            known = connection.execute(sql.select(tracks.c.id, tracks.c.last_event_ms)).all()
        last_event_ms = max((row.last_event_ms or 0 for row in known), default=0)
        for track, _ in known:
            with self._database.writing() as connection:
                for row in connection.execute(_LOCK_TRACKS, {"ids": [track]}).all():
                    _expire_track(connection, row, kept_from(row.keep_ms, row.step_ms, now_ms, last_event_ms))


def _execute(connection: Connection, statement: sql.Executable, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(statement, rows)


def _track_after(advance: Checkpoint, row: Row[Any], now_ms: int) -> dict[str, Any]:
    last_event_ms = max(row.last_event_ms or 0, advance.last_event_ms or 0)
    # Neither time may stay in the future once a clock that jumped ahead has been put right.
    return {
        "of": row.id,
        "revision": row.revision + bool(advance.panes),
        "last_event_ms": min(last_event_ms, now_ms) or None,
        "covered_from_ms": min(max(row.covered_from_ms, advance.kept_from_ms), now_ms),
        "written_ms": now_ms,
    }


def _add_panes(connection: Connection, advance: Checkpoint, revision: int) -> None:
    track, starts = advance.track.id, sorted(advance.panes)
    # Both databases limit the values in one statement.
    for first in range(0, len(starts), 500):
        some = starts[first : first + 500]
        stored = {
            row.start_ms: row.counts for row in connection.execute(_PANES_AT, {"of": track, "ids": some})
        }
        changed, added = [], []
        for start in some:
            counts = advance.panes[start]
            if start in stored:
                total = pack(counts + unpack(stored[start], counts.shape))
                changed.append({"of": track, "at": start, "revision": revision, "counts": total})
            else:
                added.append(
                    {"track": track, "start_ms": start, "revision": revision, "counts": pack(counts)}
                )
        _execute(connection, _SET_PANE, changed)
        _execute(connection, panes.insert(), added)


def _expire_track(connection: Connection, row: Row[Any], horizon_ms: int) -> None:
    connection.execute(panes.delete().where(panes.c.track == row.id, panes.c.start_ms < horizon_ms))
    connection.execute(gaps.delete().where(gaps.c.track == row.id, gaps.c.end_ms <= horizon_ms))
    if horizon_ms > row.covered_from_ms:
        connection.execute(_SET_TRACK, {"of": row.id, "covered_from_ms": horizon_ms})
    if row.written_ms < horizon_ms - _UNUSED_MS:
        for column in (panes.c.track, gaps.c.track, progress.c.track, tracks.c.id):
            connection.execute(column.table.delete().where(column == row.id))
