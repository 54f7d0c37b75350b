"""Seeded traffic as frames with times in `at`, and the alerts that a backtest raises on it."""

import numpy as np
import pandas as pd

from stream_psi.alerting.policy import Policy
from stream_psi.backtest.alerts import EventSource, alert_history
from stream_psi.backtest.binned import Collector
from stream_psi.baseline.fit import fit
from stream_psi.baseline.spec import Spec
from stream_psi.config.monitor import MonitorSettings
from stream_psi.monitor import Monitor
from stream_psi.readers.frames import read_frame

MINUTE, HOUR, DAY = pd.Timedelta(minutes=1), pd.Timedelta(hours=1), pd.Timedelta(days=1)
# A Monday.
START = pd.Timestamp("2025-01-06")


def ms(time):
    return time.value // 1_000_000


def steady(days, per_day, features=1, seed=0):
    """Independent normal features `x0`, `x1` and so on, at independent times."""
    rng, size = np.random.default_rng(seed), int(days * per_day)
    at = START + pd.to_timedelta(np.sort(rng.integers(0, int(days * 86_400), size)), "s")
    return pd.DataFrame({f"x{index}": rng.normal(size=size) for index in range(features)}).assign(at=at)


def cyclic(days, per_day=8000, features=1, seed=0):
    """The night, from 22:00 to 6:00, has a third of the day's rate and far higher values. Saturdays are a bit lower."""
    frame = steady(days, per_day * 9 / 7, features, seed)
    night = ~frame["at"].dt.hour.between(6, 21)
    frame["x0"] += 1.2 * night - 0.5 * (frame["at"].dt.day_of_week == 5)
    return frame[~night | (np.random.default_rng(seed + 1).random(len(frame)) < 1 / 3)].reset_index(drop=True)


def during(frame, start, length):
    """Whether each event is in the period that begins `start` after `START`."""
    return frame["at"].between(START + start, START + start + length, "left")


def related(days, per_day, links=(0.8,), seed=0):
    """A chain of normal features. Each has the next of `links` as its correlation with the one before."""
    frame = steady(days, per_day, len(links) + 1, seed)
    for index, link in enumerate(links, 1):
        frame[f"x{index}"] = link * frame[f"x{index - 1}"] + np.sqrt(1 - link**2) * frame[f"x{index}"]
    return frame


def shuffled(frame, columns, rows, seed=0):
    """A copy in which those rows have one another's values in the columns, as after a wrong join."""
    order, picked = np.arange(len(frame)), np.flatnonzero(rows)
    order[picked] = np.random.default_rng(seed).permutation(picked)
    return frame.assign(**{name: frame[name].array[order] for name in columns})


def baseline_of(frame, **spec):
    return fit(read_frame(frame.drop(columns="at"), {}, others=True), Spec.model_validate(spec)).baseline


def policy_of(baseline, **settings):
    given = {"name": "m", "topic": "t", "baseline": "baseline.json"} | settings
    return Policy(MonitorSettings.model_validate(given), baseline)


def binned(policy, frame):
    collector = Collector(Monitor(policy.settings, policy.baseline), fields=False, where=True)
    columns = read_frame(frame.drop(columns="at"), {name: numeric for name, numeric, _ in collector.wanted()})
    collector.add(columns, frame["at"].to_numpy("datetime64[ms]").astype(np.float64))
    return collector.finish("the frame")


def source_of(policy, frame):
    return EventSource(policy.baseline, binned(policy, frame), policy.batch_gap_ms)


def history_of(baseline, frame, **settings):
    policy = policy_of(baseline, **settings)
    return alert_history(policy, binned(policy, frame))


def alerts_of(baseline, frame, after=0 * DAY, **settings):
    """The alerts that stand at any time from `after` past `START`."""
    alerts = history_of(baseline, frame, **settings).alerts
    return [alert for alert in alerts if alert.end_ms is None or alert.end_ms > ms(START + after)]
