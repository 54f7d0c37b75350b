"""A backtest's results for pairs, as rows for CSV and JSON and as tables for a terminal."""

from collections.abc import Iterator

import numpy as np
from rich.text import Text

from stream_psi.backtest.replay import Replay
from stream_psi.backtest.run import Backtest
from stream_psi.config.rules import BANDS, window_status
from stream_psi.events.times import iso_times
from stream_psi.reports.terminal import show, table_of

PAIR_COLUMNS = ("monitor", "window", "start", "end", "status", "events", "feature", "other", "against", "psi", "band", "p_value")  # fmt: skip  # noqa: E501
_BLOCK_ROWS = 20_000
_MOST_ROWS = 15
_MODERATE = BANDS.index("moderate")


def pair_rows(result: Backtest) -> Iterator[list[tuple[object, ...]]]:
    """Yields blocks of rows under `PAIR_COLUMNS`, in order of time. A pair has rows only where it can be judged."""
    name, min_events = result.monitor.name, result.monitor.rules.min_events
    for replay in (replay for replay in result.replays if replay.pairs):
        spans, block = replay.spans, max(_BLOCK_ROWS // len(replay.pairs), 1)
        for first in range(0, len(spans.end_ms), block):
            part = slice(first, first + block)
            read = zip(spans.events[part].tolist(), spans.coverage[part].tolist(), strict=True)
            statuses = [window_status(events, min_events, coverage) for events, coverage in read]
            heads = list(
                zip(iso_times(spans.start_ms[part]), iso_times(spans.end_ms[part]), statuses, strict=True)
            )
            rows: list[list[tuple[object, ...]]] = [[] for _ in heads]
            for series in replay.pairs:
                some = slice(*np.searchsorted(series.at, (part.start, part.stop)))
                about = series.feature, series.other, series.against
                figures = (series.at, series.events, series.psi, series.band, series.p_value)
                for at, events, psi, band, p_value in zip(*(a[some].tolist() for a in figures), strict=True):
                    head = name, replay.window.name, *heads[at - first]
                    rows[at - first].append((*head, events, *about, psi, BANDS[band], p_value))
            if found := [row for window in rows for row in window]:
                yield found


def print_pairs(replay: Replay) -> None:
    """Prints the pairs whose relation broke in any of the windows, or says that none did."""
    if not replay.pairs:
        return
    judged = [series for series in replay.pairs if len(series.at)]
    broken = [series for series in judged if series.band.max() >= _MODERATE]
    broken.sort(key=lambda series: (-(series.band > _MODERATE).sum(), -series.psi.max()))
    rows = [
        (
            f"{series.feature} with {series.other}"
            + (f", against {series.against} earlier" if series.against else ""),
            f"{np.median(series.psi):.4f}",
            f"{series.psi.max():.4f}",
            *(f"{count:,}" if count else "-" for count in series.windows_by_band().values()),
        )
        for series in broken[:_MOST_ROWS]
    ]
    more = f" (the worst {_MOST_ROWS} of {len(broken)})" if broken[_MOST_ROWS:] else ""
    headings = ("Pair", ">Median", ">Highest", *(f">{band.capitalize()}" for band in BANDS))
    show("", Text.assemble((f"Window {replay.window.name}, pairs that broke", "bold"), more))
    show(table_of(headings, rows) if rows else "None." if judged else "No pair could be judged.")
