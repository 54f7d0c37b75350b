"""Durations as a config writes them, such as 90s or 1h30m."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import (
    PlainValidator,
)

UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


@dataclass(frozen=True)
class Duration:
    """A length of time, which remembers how the config wrote it."""

    text: str
    ms: int

    @classmethod
    def parse(cls, value: object) -> "Duration":
        """
        >>> Duration.parse("1h30m").ms
        5400000
        """
        if isinstance(value, Duration):
            return value
        text, part = str(value).strip(), r"([0-9]{1,9}(?:\.[0-9]+)?) ?(ms|[smhdw]) ?"
        if text != "0" and not re.fullmatch(f"(?:{part})+", text):
            raise ValueError("write a duration with its unit (ms, s, m, h, d or w), such as 30s, 5m or 24h")
        ms = round(sum(float(count) * UNIT_MS[unit] for count, unit in re.findall(part, text)))
        if ms > 7300 * UNIT_MS["d"]:
            raise ValueError("the longest duration is 7300d")
        return cls(text, ms)


Span = Annotated[Duration, PlainValidator(Duration.parse)]
