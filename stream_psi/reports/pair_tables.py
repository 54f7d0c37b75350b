"""Pairs as tables for a terminal."""

from collections.abc import Collection, Sequence

from rich.table import Table
from rich.text import Text

from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.baseline.grouping import group_labels
from stream_psi.config.rules import DRIFTED
from stream_psi.evaluator.pair_results import broken_relations
from stream_psi.evaluator.results import PairResult
from stream_psi.reports.terminal import band_text, plain, show, table_of

# Without `--by pair`, only the worst of the broken pairs have their shares shown.
_MOST_TABLES = 3


def print_pairs(pairs: Sequence[PairResult], *, every: bool) -> None:
    """Prints the broken pairs, or `every` one, with the baseline's table beside today's for those that broke."""
    broken = [pair for pair in pairs if pair.band in DRIFTED]
    unjudged = sum(pair.psi is None for pair in pairs)
    if broken:
        heading = f"Broken relations: {'; '.join(broken_relations(pairs))}"
    else:
        heading = "Pairs: " + ("unknown" if unjudged == len(pairs) else "no relation broke")
    heading += f" ({unjudged} of {len(pairs)} could not be judged)" if unjudged else ""
    show("", plain(heading, "bold"))
    rows = [
        (p.feature, p.other, f"{p.events:,}", "" if p.psi is None else f"{p.psi:.4f}", band_text(p.band))
        for p in (pairs if every else broken)
    ]
    if rows:
        show(table_of(("Feature", "With", ">Events", ">PSI", "Band"), rows))
    for pair in broken if every else broken[:_MOST_TABLES]:
        cells = [
            [f"{was:.1%} > {now:5.1%}" for was, now in zip(*row, strict=True)]
            for row in zip(pair.baseline_ratios, pair.ratios or (), strict=True)
        ]
        title = _title(*pair.names, "share of events, baseline > now")
        show("", title, _cross_table(pair.rows, pair.columns, cells))


def print_baseline_pairs(baseline: FrozenBaseline, names: Collection[str]) -> None:
    """Prints the table of each pair that one of the named features is in."""
    labels = {feature.name: group_labels(feature) for feature in baseline.features if feature.groups}
    for pair in baseline.pairs:
        if pair.feature in names or pair.other in names:
            rows, columns, total = labels[pair.feature], labels[pair.other], sum(map(sum, pair.counts)) or 1
            cells = [[f"{pair.counts[row][column] / total:.1%}" for column in columns] for row in rows]
            title = _title(*pair.names, f"share of {pair.size:,.0f} rows")
            show("", title, _cross_table(list(rows.values()), list(columns.values()), cells))


def _title(feature: str, other: str, note: str) -> Text:
    return Text.assemble(plain(feature, "bold"), " (down) with ", plain(other, "bold"), f" (across): {note}")


def _cross_table(rows: Sequence[str], columns: Sequence[str], cells: Sequence[Sequence[str]]) -> Table:
    table = table_of([""], [])
    for label in columns:
        table.add_column(plain(label), justify="right", overflow="fold")
    for label, row in zip(rows, cells, strict=True):
        table.add_row(plain(label), *row)
    return table
