"""Finds or makes the block groups that hold a monitor's blocks, whatever was stored before."""

from dataclasses import asdict

import sqlalchemy as sql
from sqlalchemy import Connection

from stream_psi.baseline.blocks import Layout
from stream_psi.store import tables
from stream_psi.store.layouts import load_layout, save_layout
from stream_psi.store.series import BlockGroup, PaneSeries


def register_groups(
    connection: Connection,
    series: PaneSeries,
    wanted: Layout,
    replay_from_ms: int,
    covered_from_ms: int,
    now_ms: int,
) -> list[BlockGroup]:
    """Returns groups that together hold exactly the wanted blocks, as `Store.register` describes.

    Groups are split and never joined, so two replicas with different baselines soon agree on them.
    """
    # This also locks the series.
    row = tables.insert_into(tables.series, connection.dialect.name).values(
        id=series.id, revision=0, **asdict(series)
    )
    connection.execute(row.on_conflict_do_update(index_elements=["id"], set_={"keep_ms": series.keep_ms}))

    found, missing = [], set(wanted.blocks)
    for layout_id in connection.scalars(_layouts_of(tables.series.c.id == series.id)).all():
        stored = set(load_layout(connection, layout_id).blocks)
        if shared := stored & missing:
            found.append(Layout.of(shared))
            missing -= shared
            if found[-1].id != layout_id:
                parts = [found[-1], *([Layout.of(stored - shared)] if stored - shared else [])]
                _split(connection, series, layout_id, parts)
    if missing:
        found.append(Layout.of(missing))
        if _follows_another_topic(connection, series, found[-1]):
            covered_from_ms = now_ms
        save_layout(connection, found[-1])
        times = {"replay_from_ms": replay_from_ms, "covered_from_ms": covered_from_ms, "written_ms": now_ms}
        connection.execute(tables.groups.insert().values(series=series.id, layout=found[-1].id, **times))
    return [BlockGroup(series, layout) for layout in found]


def _layouts_of(*conditions: sql.ColumnElement[bool]) -> sql.Select[str]:
    """Returns a query for the layout of each group of the series that meet the conditions."""
    query = sql.select(tables.groups.c.layout).join(
        tables.series, tables.series.c.id == tables.groups.c.series
    )
    return query.where(*conditions).order_by(tables.groups.c.layout)


def _split(connection: Connection, series: PaneSeries, layout_id: str, parts: list[Layout]) -> None:
    """Replaces a group by its parts, each with the same offsets and gaps. No pane is rewritten."""
    for part in parts:
        save_layout(connection, part)
    for table in tables.OF_GROUP:
        of_group = (table.c.series == series.id) & (table.c.layout == layout_id)
        rows = connection.execute(sql.select(table).where(of_group)).mappings().all()
        connection.execute(table.delete().where(of_group))
        tables.execute_many(
            connection, table.insert(), [{**row, "layout": part.id} for part in parts for row in rows]
        )


def _follows_another_topic(connection: Connection, series: PaneSeries, layout: Layout) -> bool:
    """Returns whether the topic was recreated. It then lacks what the old one held, however far back it is read."""
    same = [tables.series.c[name] == getattr(series, name) for name in ("monitor", "source", "step_ms")]
    earlier = connection.scalars(_layouts_of(*same, tables.series.c.topic_id != series.topic_id)).all()
    return any(set(layout.blocks) & set(load_layout(connection, layout_id).blocks) for layout_id in earlier)
