"""A monitor's settings joined with its baseline, and what follows from the two."""

from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from stream_psi.baseline import file
from stream_psi.baseline.blocks import Block, Layout
from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.baseline.hashing import digest
from stream_psi.clock import HOUR_MS
from stream_psi.config.monitor import MessageSettings, MonitorSettings
from stream_psi.config.root import Config
from stream_psi.config.rules import Rules
from stream_psi.errors import InputError, suggestion
from stream_psi.events.columns import label
from stream_psi.metrics.budget import check_budget, most_series
from stream_psi.store.series import PaneSeries

# Time for one turn of the loop, and for replicas' clocks to differ.
_KEEP_MARGIN_MS = 10_000


@dataclass(frozen=True)
class Monitor:
    settings: MonitorSettings
    baseline: FrozenBaseline

    def __post_init__(self) -> None:
        features = [feature.name for feature in self.baseline.features]
        for key, names, known in (
            ("fields", self.settings.fields, self.baseline.columns),
            ("features", self.settings.features, features),
        ):
            for name in names:
                if name not in known:
                    raise InputError(
                        f"Monitor {self.name!r}: `{key}` names {name!r}, which is not in the baseline "
                        f"{self.settings.baseline}.{suggestion(name, known)}"
                    )

    @property
    def name(self) -> str:
        return self.settings.name

    @cached_property
    def rules(self) -> Rules:
        return self.settings.rules()

    @cached_property
    def layout(self) -> Layout:
        """The baseline's layout, with each block also tied to the paths that its values are read from."""
        paths, segments = self.settings.fields, self.baseline.segments

        def source(block: Block) -> str:
            columns = [block.name, *([segments.column] if segments and block.kind == "feature" else [])]
            columns += [] if block.other is None else [block.other]
            return digest([paths.get(column, column) for column in columns])[:20]

        return Layout(tuple(replace(block, source=source(block)) for block in self.baseline.layout.blocks))

    @cached_property
    def keep_ms(self) -> dict[int, int]:
        """For each pane length that the windows and the history need, how long its panes are kept."""
        settings = self.settings
        keep = {HOUR_MS: settings.history.ms} if settings.history.ms else {}
        slack = settings.delay.ms + settings.max_lag.ms + _KEEP_MARGIN_MS
        for window in settings.windows:
            keep[window.step_ms] = max(keep.get(window.step_ms, 0), window.reach_ms + window.step_ms + slack)
        return keep

    def pane_series(self, topic_id: str) -> dict[int, PaneSeries]:
        """Returns the monitor's series for each pane length."""
        settings = self.settings
        # `fields` belongs to each block, and `schema_file` is only where a schema happens to be kept.
        keys = set(MessageSettings.model_fields) - {"schema_file", "fields", "where"}
        # Neither the order nor the spelling of a `where` list changes which events it matches.
        where = {
            path: sorted({label(value) or "" for value in values}) for path, values in settings.where.items()
        }
        source = digest((settings.topic, settings.model_dump(include=keys, exclude_defaults=True), where))
        return {
            step: PaneSeries(self.name, source, topic_id, step, keep) for step, keep in self.keep_ms.items()
        }

    @property
    def rewind_ms(self) -> int:
        """How far back a cold start reads."""
        settings = self.settings
        reach = max(window.reach_ms + window.step_ms for window in settings.windows)
        return min(reach + settings.delay.ms + settings.max_skew.ms, settings.max_replay.ms)

    @property
    def lead_ms(self) -> int:
        """How far an event's time can be ahead of its record's timestamp."""
        return self.settings.max_skew.ms if self.settings.time else 0


def load_monitors(settings: Config) -> tuple[Monitor, ...]:
    """Reads each monitor's baseline, and refuses a config that would export more than `max_series`."""
    monitors = tuple(Monitor(monitor, file.load(monitor.baseline)) for monitor in settings.monitors)
    series = {monitor.name: most_series(monitor.settings, monitor.baseline) for monitor in monitors}
    check_budget(series, settings.max_series)
    return monitors
