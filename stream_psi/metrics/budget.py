"""The most Prometheus series that a config can export, worked out from the declared families and labels."""

import math
from collections.abc import Mapping
from itertools import product

from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.config.monitor import MonitorSettings
from stream_psi.errors import InputError
from stream_psi.metrics.families import FAMILIES, PROCESS_FAMILIES
from stream_psi.metrics.labels import APPLIES, FEATURE, MONITOR, WINDOW, LabelContext


def most_series(settings: MonitorSettings, baseline: FrozenBaseline) -> int:
    """Returns the most series that one monitor can export, whatever its traffic."""
    total = 0
    for family in FAMILIES:
        if MONITOR not in family.labels:
            continue
        if family.most_series:
            total += family.most_series(settings, baseline)
            continue
        # A family without one of these labels is counted once, so any one window or feature will do.
        windows = settings.windows if WINDOW in family.labels else settings.windows[:1]
        features = baseline.features if FEATURE in family.labels else baseline.features[:1]
        for window, feature in product(windows, filter(APPLIES[family.applies_to], features)):
            context = LabelContext(settings, baseline, window, feature)
            total += math.prod(label.most_values(context) for label in family.labels)
    return total


def check_budget(series_by_monitor: Mapping[str, int], max_series: int) -> None:
    """Raises `InputError` if these monitors could export more than `max_series` together."""
    # Each family of the process as a whole has one series.
    total = sum(series_by_monitor.values()) + len(PROCESS_FAMILIES)
    if total > max_series:
        name, series = max(series_by_monitor.items(), key=lambda item: item[1])
        raise InputError(
            f"This config can export {total:,} Prometheus series ({series:,} from {name!r}), "
            f"and `max_series` is {max_series:,}. Use fewer features, bins, segments or windows, "
            "or raise `max_series`."
        )
