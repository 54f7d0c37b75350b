"""One monitor's settings: its messages, its windows and its limits."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from stream_psi.config.drift import DriftSettings
from stream_psi.config.durations import UNIT_MS, Duration, Span
from stream_psi.config.validation import Section
from stream_psi.config.values import File, Text, as_list

MAX_PANES = 100_000
_ROUND_STEPS = ("1d", "12h", "6h", "3h", "2h", "1h", "30m", "15m", "10m", "5m", "2m", "1m", "30s", "15s", "10s", "5s", "2s", "1s")  # fmt: skip  # noqa: E501


class WindowSettings(Section):
    size: Span
    step: Span | None = None
    events: int | None = Field(default=None, ge=1)
    compare_to: Annotated[tuple[Span, ...], BeforeValidator(as_list)] = ()

    @property
    def name(self) -> str:
        return self.size.text

    @property
    def step_ms(self) -> int:
        """By default, the longest round step that gives 60 panes or more."""
        if self.step:
            return self.step.ms
        steps = (Duration.parse(text).ms for text in _ROUND_STEPS)
        return next((ms for ms in steps if ms * 60 <= self.size.ms and self.size.ms % ms == 0), 1000)

    @property
    def reach_ms(self) -> int:
        """How far back from its end the window reads panes."""
        return self.size.ms + max((earlier.ms for earlier in self.compare_to), default=0)

    @model_validator(mode="after")
    def _is_whole_panes(self) -> Self:
        if self.step_ms < 100:
            raise ValueError("step must be 100ms or more")
        for span in (self.size, *self.compare_to):
            if span.ms == 0 or span.ms % self.step_ms:
                raise ValueError(f"{span.text} must be a whole number of steps of {self.step_ms / 1000:g}s")
        if self.size.ms > MAX_PANES * self.step_ms:
            raise ValueError(f"a window holds at most {MAX_PANES:,} panes; use a longer step")
        if len({earlier.ms for earlier in self.compare_to}) < len(self.compare_to):
            raise ValueError("compare_to gives the same time twice")
        if any(earlier.ms < self.size.ms for earlier in self.compare_to):
            raise ValueError(
                "compare_to must be at least `size`, or the window would be compared with part of itself"
            )
        return self


class EventTime(Section):
    field: Text
    unit: Literal["s", "ms", "us", "ns"] | None = None
    timezone: Text = "UTC"


class MessageSettings(Section):
    """Where a monitor's events are in a topic's messages."""

    format: Literal["json", "json-schema", "avro", "protobuf"] = "json"
    schema_file: File | None = None
    message_type: Text | None = None
    rows: Text | None = None
    fields: dict[str, Text] = Field(default_factory=dict)
    where: dict[str, Annotated[tuple[Any, ...], BeforeValidator(as_list)]] = Field(default_factory=dict)
    time: EventTime | None = None

    @model_validator(mode="after")
    def _fits_the_format(self) -> Self:
        if (self.schema_file or self.message_type) and self.format not in ("avro", "protobuf"):
            raise ValueError("schema_file and message_type need `format: avro` or `format: protobuf`")
        for path, values in self.where.items():
            if not values or any(isinstance(value, dict | list) for value in values):
                raise ValueError(f"where: give {path} a value or a list of values; write a nested key as a.b")
        return self


class MonitorSettings(MessageSettings, DriftSettings):
    name: Text
    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")
    baseline: File
    windows: tuple[WindowSettings, ...] = Field(
        default=(WindowSettings(size=Duration.parse("5m")), WindowSettings(size=Duration.parse("1h"))),
        min_length=1,
    )
    delay: Span = Duration.parse("0s")
    max_lag: Span = Duration.parse("60s")
    max_skew: Span = Duration.parse("5m")
    max_replay: Span = Duration.parse("24h")
    history: Span = Duration.parse("400d")

    @model_validator(mode="after")
    def _windows_can_be_judged(self) -> Self:
        if len({window.name for window in self.windows}) < len(self.windows):
            raise ValueError(
                "two windows have the same size, which is their label; write one as 60m, one as 1h"
            )
        if any(window.events and window.events < self.min_events for window in self.windows):
            raise ValueError(f"a window's `events` is under min_events ({self.min_events}); raise it")
        if 0 < self.history.ms < UNIT_MS["d"]:
            raise ValueError("history must be 0, or 1d or more. The unit m is minutes; write months in days")
        if self.max_lag.ms < 2000:
            raise ValueError("max_lag must be 2s or more, since progress is checked once a second")
        return self
