"""Suggests each feature's thresholds from a period in which the user knows that nothing was wrong."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import yaml

from stream_psi.backtest.replay import Replay
from stream_psi.clock import Period
from stream_psi.config.drift import Bands, FeatureSettings
from stream_psi.config.monitor import MonitorSettings
from stream_psi.config.rules import Thresholds
from stream_psi.errors import InputError

# Room above the highest quiet PSI, since a longer period would have seen a higher one.
MARGIN = 1.5
LEAST = 0.02


@dataclass(frozen=True)
class Suggestion:
    """One feature's suggested `bands`. `highest` is its highest PSI in the quiet period, seen in `window`."""

    highest: float
    window: str
    bands: Thresholds


def suggest(replays: Sequence[Replay], quiet: Period) -> dict[str, Suggestion]:
    """Returns thresholds for each feature that lie above its highest PSI in the quiet period.

    Only windows that lie wholly inside the period count. Severe has the same ratio to moderate as by default.
    """
    highest: dict[str, tuple[float, str]] = {}
    for replay in replays:
        spans = replay.spans
        inside = ((spans.start_ms >= quiet[0]) & (spans.end_ms <= quiet[1]) & (spans.coverage == 1))[
            replay.judged
        ]
        if len(replay.judged) and not inside.any():
            raise InputError(
                f"No whole {replay.window.name} window with enough events lies in the quiet period. "
                "Give a longer one, within the file's dates."
            )
        for series in replay.whole if inside.any() else ():
            peak = float(series.psi[inside].max()), replay.window.name
            highest[series.feature] = max(highest.get(series.feature, peak), peak)
    suggestions = {}
    for feature, (psi, window) in highest.items():
        moderate = _rounded_up(max(psi * MARGIN, LEAST))
        severe = _rounded_up(moderate * Thresholds.severe / Thresholds.moderate)
        suggestions[feature] = Suggestion(psi, window, Thresholds(moderate, severe))
    return suggestions


def with_suggestions(settings: MonitorSettings, suggestions: Mapping[str, Suggestion]) -> MonitorSettings:
    """Returns the settings with the suggested thresholds. Each feature keeps its tier and its mute."""
    features = dict(settings.features)
    for name, suggestion in suggestions.items():
        bands = Bands(moderate=suggestion.bands.moderate, severe=suggestion.bands.severe)
        features[name] = features.get(name, FeatureSettings()).model_copy(update={"bands": bands})
    return settings.model_copy(update={"features": features})


def as_yaml(suggestions: Mapping[str, Suggestion]) -> str:
    """Returns the suggestions as a monitor's `features` key, indented as it stands in a config."""
    lines = ["    features:"]
    for feature, suggestion in suggestions.items():
        # Dumped inside a list, so that no name is long or odd enough to need a second line.
        style = None if feature.isprintable() else '"'
        name = yaml.safe_dump(
            [feature], default_style=style, default_flow_style=True, allow_unicode=True, width=math.inf
        )
        bands = f"{{bands: {{moderate: {suggestion.bands.moderate:g}, severe: {suggestion.bands.severe:g}}}}}"
        lines.append(
            f"      {name[1:-2]}: {bands}  # quiet peak {suggestion.highest:.3f} ({suggestion.window})"
        )
    return "\n".join(lines)


def _rounded_up(value: float) -> float:
    """Rounds up to two significant figures.

    >>> _rounded_up(0.1234), _rounded_up(0.05)
    (0.13, 0.05)
    """
    digits = 1 - math.floor(math.log10(value))
    return round(math.ceil(value * math.pow(10, digits) - 1e-9) / math.pow(10, digits), digits)
