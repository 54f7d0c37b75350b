"""Text and tables for a terminal. A user's text is never read as markup or control codes."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_STYLES = {"stable": "green", "inconclusive": "cyan", "moderate": "yellow", "severe": "bold red"}
_NAME_CELLS = 26


def table_of(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    """Returns a table. Start a heading with > for a column of figures, which align right and never wrap."""
    columns = [
        Column(heading[1:], justify="right", no_wrap=True)
        if heading.startswith(">")
        else Column(
            heading,
            overflow="fold",
            no_wrap=heading == "Band",
            max_width=_NAME_CELLS if heading == "Feature" else None,
        )
        for heading in headings
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return table


def plain(text: str, style: str = "") -> Text:
    """Returns the text with anything escaped that is unprintable, or that the terminal cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return Text(shown.encode(encoding, "backslashreplace").decode(encoding), style)


def band_text(band: str) -> Text:
    return Text(band, _STYLES.get(band, "dim"))


def show(*parts: str | Text | Table) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    with console.capture() as drawn:
        for part in parts:
            console.print(part)
    sys.stdout.writelines(line.rstrip() + "\n" for line in drawn.get().splitlines())


def say(line: str) -> None:
    """Prints one line without wrapping it, so that it can be copied or searched for."""
    print(plain(line).plain)
