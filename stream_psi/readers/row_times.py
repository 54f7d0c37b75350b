"""Reads each row's time from one or more columns of a file. No order of day and month is ever guessed."""

import logging
import re
from dataclasses import dataclass

import numpy as np

from stream_psi.errors import InputError
from stream_psi.events.columns import (
    Column,
    Columns,
    DictionaryColumn,
    Floats,
    as_dictionary,
    label,
    number,
    take,
)
from stream_psi.events.times import times_ms

log = logging.getLogger(__name__)

# Past this share of rows, the shipped rules would call a monitor's PSI biased.
_MOST_UNREAD = 0.05
_ROWS_TO_JUDGE = 1000
_YEAR_MS = 365 * 86_400_000


@dataclass
class RowTimes:
    """Several `columns` are joined with a space. `form` is a `strptime` format; without it, ISO 8601."""

    columns: tuple[str, ...]
    form: str | None = None
    unit: str | None = None
    timezone: str = "UTC"
    _rows: int = 0
    _unread: int = 0
    _first_unread: tuple[int, str] = (0, "")
    _latest_ms: float = 0

    def read(self, chunk: Columns) -> Floats:
        """`ms[row]`, NaN where there is no time. Stops at once if a large chunk has none at all."""
        column = _joined([chunk[name] for name in self.columns])
        if self.form:
            times = times_ms(_parsed(as_dictionary(column), self.form), None, self.timezone)
        else:
            times = times_ms(column, self.unit, self.timezone)
        unread = np.flatnonzero(np.isnan(times))
        if len(unread) and not self._first_unread[1]:
            texts = as_dictionary(take(column, unread[:_ROWS_TO_JUDGE]))
            filled = [
                (at, text) for at, code in enumerate(texts.codes) if (text := label(texts.distinct[code]))
            ]
            if filled:
                self._first_unread = self._rows + int(unread[filled[0][0]]) + 1, filled[0][1]
        self._rows, self._unread = self._rows + len(times), self._unread + len(unread)
        self._latest_ms = np.fmax.reduce(times, initial=self._latest_ms)
        if self._first_unread[1] and self._unread == self._rows >= _ROWS_TO_JUDGE:
            self.check()
        return times

    def check(self) -> None:
        """Stops if many of the rows read so far had no time, and warns if only a few had none."""
        names = " and ".join(map(repr, self.columns))
        problem = f"{self._unread:,} of {self._rows:,} rows have no readable time in {names}"
        if self._unread > _MOST_UNREAD * self._rows:
            raise InputError(f"{problem}. {self._remedy()}")
        if self.unit and self._latest_ms < 3 * _YEAR_MS:
            raise InputError(
                f"Read as {self.unit} since 1970, every time in {names} is before 1973. Check --time-unit."
            )
        if self._unread:
            log.warning("%s, and were left out. %s", problem, self._remedy())

    def _remedy(self) -> str:
        row, text = self._first_unread
        if not text:
            return "Those cells are empty."
        shape = re.sub(r"[^\W\d_]", "a", re.sub(r"\d", "9", text[:40]))
        seen = f"The first, in data row {row:,}, has the form {shape!r}"
        if self.form:
            return f"{seen}, and is no time under --time-format {self.form!r}."
        if number(text) is not None:
            return f"{seen}. Give --time-unit (s, ms, us or ns since 1970), or --time-format, such as %Y%m%d."
        return (
            f"{seen}, which is not ISO 8601.\nGive --time-format, such as '%m/%d/%y' for month first or "
            "'%d/%m/%Y %H:%M' for day first. If the hour has a column of its own, repeat --time-column and "
            "end the format with ' %H'."
        )


def _joined(columns: list[Column]) -> Column:
    whole = columns[0]
    for column in columns[1:]:
        left, right = as_dictionary(whole), as_dictionary(column)
        starts, ends = list(map(label, left.distinct)), list(map(label, right.distinct))
        pairs, codes = np.unique(left.codes.astype(np.int64) * len(ends) + right.codes, return_inverse=True)
        parts = ((starts[pair // len(ends)], ends[pair % len(ends)]) for pair in pairs.tolist())
        whole = DictionaryColumn(codes, [start and end and f"{start} {end}" for start, end in parts])
    return whole


def _parsed(column: DictionaryColumn, form: str) -> DictionaryColumn:
    import pandas as pd  # Slow to import, but several times quicker than `strptime`.

    if not re.search("%[YyG]", form):
        raise InputError(
            f"--time-format {form!r} has no year. Write it with strptime codes, as in '%d/%m/%Y %H:%M'."
        )
    texts = [value.strip() if isinstance(value, str) else label(value) for value in column.distinct]
    try:
        moments = pd.to_datetime(
            [text or "" for text in texts], format=form, errors="coerce", utc=bool(re.search("%[zZ]", form))
        )
    except (ValueError, re.error) as error:
        raise InputError(f"--time-format {form!r} cannot be used: {error}.") from None
    read = moments.to_pydatetime().astype(object)
    read[moments.isna()] = None
    return DictionaryColumn(column.codes, read.tolist())
