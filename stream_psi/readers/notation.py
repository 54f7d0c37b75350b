"""Rewrites numbers that a text file spells as 1.234,5 or 1,234.5, and refuses to guess at 1,234."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from stream_psi.errors import InputError
from stream_psi.readers.options import DecimalMark, Request
from stream_psi.readers.values import holds

_GAPS = " \u00a0\u202f'\u2019"
_GROUPING: dict[DecimalMark, str] = {"point": ",", "comma": "."}
_MARK: dict[DecimalMark, str] = {"point": ".", "comma": ","}
_AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_GLANCE_ROWS = 200
# The share of a column's values with a digit that must be numbers. Below it, they are more likely to be
# codes or lists, such as "1,2,5".
_MOSTLY = 0.9


def _pattern(mark: DecimalMark, gaps: str = _GAPS) -> str:
    group = f"[{_GROUPING[mark]}{gaps}]"
    # The groups of two are India's: 12,34,567.
    whole = f"[0-9]*|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}}"
    return f"^[+-]?({whole})([{_MARK[mark]}][0-9]+)?([eE][+-]?[0-9]+)?$"


@dataclass
class Notation:
    """The decimal mark of each column of a file, settled by its first values that can be read only one way.

    `delimiter` hints at the file's origin: where it is a comma, 1.234 is a decimal unless shown otherwise.
    """

    request: Request
    delimiter: str
    marks: dict[str, DecimalMark] = field(default_factory=dict)

    def learn(self, columns: dict[str, pa.Array]) -> None:
        if self.request.options.decimal:
            return
        for name, text in columns.items():
            if name not in self.marks and holds(text, ".,"):
                mark = _proven(text.slice(0, _GLANCE_ROWS))
                if mark or (mark := _proven(text) if self._may_mislead(text) else None):
                    self.marks[name] = mark

    def plain(self, name: str, text: pa.Array) -> pa.Array:
        """The column with its numbers as `number` reads them."""
        numeric = self.request.wanted.get(name)
        mark = self.request.options.decimal or self._mark_of(name, text, numeric)
        # A postcode such as 560 001 must keep the label that it has on the stream.
        gaps = "" if numeric is False else _GAPS
        if not holds(text, gaps + ("," if mark == "point" else ".,")):
            return text
        fits = pc.match_substring_regex(text, _pattern(mark, gaps))
        if not fits.true_count or not (numeric or _mostly(fits, text)):
            return text
        rewritten = text
        for character in _GROUPING[mark] + gaps:
            if holds(rewritten, character):
                rewritten = pc.replace_substring(rewritten, character, "")
        return pc.if_else(fits, pc.replace_substring(rewritten, ",", "."), text)

    def _may_mislead(self, text: pa.Array) -> bool:
        return self.delimiter in ";\t|" or "comma" in self.marks.values() or holds(text, ",")

    def _mark_of(self, name: str, text: pa.Array, numeric: bool | None) -> DecimalMark:
        proven = set(self.marks.values())
        # Beside decimal points, a quoted "1,2" is a list unless it is known to be a number.
        if name in self.marks and (numeric or len(proven) == 1 or self.delimiter != ","):
            return self.marks[name]
        if proven == {"point"} or (proven == {"comma"} and self.delimiter != ","):
            return proven.pop()
        if name not in self.marks and holds(text, ".,") and self._may_mislead(text):
            doubtful = text.filter(pc.match_substring_regex(text, _AMBIGUOUS))
            fits = pc.match_substring_regex(text, f"{_pattern('point')}|{_pattern('comma')}")
            if len(doubtful) and (numeric or _mostly(fits, text)):
                raise InputError(
                    f"{self.request.source}: {doubtful[0].as_py()} in column {name!r} could be a decimal or "
                    "a number of thousands. Give --decimal point if the file writes 1,234.5, or "
                    "--decimal comma if it writes 1.234,5."
                )
        return "point"


def _proven(text: pa.Array) -> DecimalMark | None:
    point, comma = (pc.match_substring_regex(text, _pattern(mark)) for mark in _MARK)
    only_point, only_comma = pc.and_not(point, comma).true_count, pc.and_not(comma, point).true_count
    if only_point == only_comma or not _mostly(point if only_point > only_comma else comma, text):
        return None
    return "point" if only_point > only_comma else "comma"


def _mostly(fits: pa.Array, text: pa.Array) -> bool:
    return bool(fits.true_count >= _MOSTLY * pc.match_substring_regex(text, "[0-9]").true_count)
