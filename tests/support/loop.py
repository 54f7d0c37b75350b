"""What the tests of the pipeline's loop share."""

import sqlite3
from contextlib import closing

from tests.support.counting import fitted

DAY_S = 86_400


def rejected(rig):
    return {reason: count for reason, count in rig.report.throughput.rejected.items() if count}


def stored_panes(rig):
    """Those of the windows and the history."""
    ids = [series.id for series in rig.monitors[0].window_series(rig.topic.id).values()]
    with closing(sqlite3.connect(rig.folder / "state.db")) as database:
        return database.execute(
            "select count(*) from stream_psi_pane_chunks where series in (?, ?)", ids
        ).fetchone()[0]


EDGES = [10, 20, 30]
NUMBERS = fitted({"x": range(40), "s": ["u", "v"] * 20}, features={"x": {"edges": EDGES}}, segment_by="s")
