"""What raises a drift or quality alert, what does not, and what ends one."""

import numpy as np
import pandas as pd
import pytest

from tests.support.alerting import (
    DAY,
    HOUR,
    MINUTE,
    START,
    alerts_of,
    baseline_of,
    cyclic,
    during,
    ms,
    steady,
)

NORMAL = baseline_of(steady(1, 20_000, 2, seed=9))
CYCLE = baseline_of(cyclic(7, seed=9))


def named(alerts):
    return [(alert.kind, alert.feature, alert.segment) for alert in alerts]


def hours_after(start, time_ms):
    return (time_ms - ms(START + start)) / 3_600_000


def test_steady_features_raise_nothing():
    assert alerts_of(baseline_of(steady(1, 5000, 10, seed=1)), steady(120, 1500, 10)) == []


def test_a_new_monitor_alerts_on_its_first_night_and_then_learns_the_cycle():
    first, *others = alerts_of(CYCLE, cyclic(45))
    assert first.learning
    assert "still learning the daily cycle" in first.summary
    assert all(hours_after(8 * DAY, alert.end_ms) < 0 for alert in others)


@pytest.mark.parametrize("first_day", [0, 5])
def test_a_weekly_cycle_in_which_no_day_is_like_the_baseline_is_learned(first_day):
    frame = steady(50, 4000)
    frame["x0"] += 1.5 * (frame["at"].dt.day_of_week >= 5)
    alerts = alerts_of(baseline_of(frame[:28_000]), frame[frame["at"] > START + first_day * DAY])
    assert alerts
    assert all(hours_after((first_day + 8) * DAY, alert.end_ms) < 0 for alert in alerts)


@pytest.mark.parametrize("timezone", ["America/New_York", "UTC"])
def test_a_clock_change_raises_nothing(timezone):
    frame = cyclic(75)[lambda rows: rows["at"] > START + 42 * DAY]
    local = frame["at"].dt.tz_localize("America/New_York", nonexistent="shift_forward")
    assert alerts_of(CYCLE, frame.assign(at=local.dt.tz_convert(None)), 51 * DAY, timezone=timezone) == []


def test_the_cycle_follows_the_clocks_of_the_monitors_timezone():
    """Clocks in Antarctica/Troll go forward by two hours, which is more than is allowed for without a zone."""
    frame = cyclic(92)[lambda rows: rows["at"] > START + 63 * DAY]
    local = frame["at"].dt.tz_localize("Antarctica/Troll", nonexistent="NaT")
    frame = frame.assign(at=local.dt.tz_convert(None)).dropna()
    assert alerts_of(CYCLE, frame, 85 * DAY, timezone="Antarctica/Troll") == []
    assert alerts_of(CYCLE, frame, 85 * DAY) != []


def test_a_job_that_runs_in_each_hour_is_learned():
    frame = steady(12, 50_000)
    frame["x0"] += 2 * frame["at"].dt.minute.between(20, 29)
    assert alerts_of(baseline_of(frame[:50_000]), frame, 8 * DAY) == []


@pytest.mark.parametrize(
    ("share", "value", "kind", "words"),
    [
        (1, lambda x: x * 2, "drift", "PSI"),
        (0.08, lambda x: x.median(), "quality", "in bin"),
        (0.05, lambda x: -99, "quality", "outside the baseline's range"),
        (0.08, lambda x: np.nan, "quality", "missing"),
        (1, lambda x: 0.3, "quality", "in bin"),
    ],
)
def test_a_fault_alerts_once_and_ends_and_alerts_again_a_week_later(share, value, kind, words):
    frame, starts = cyclic(20), (9 * DAY + 8 * HOUR, 16 * DAY + 8 * HOUR)
    faulty = during(frame, starts[0], 12 * HOUR) | during(frame, starts[1], 12 * HOUR)
    faulty &= np.random.default_rng(3).random(len(frame)) < share
    alerts = alerts_of(CYCLE, frame.assign(x0=frame["x0"].mask(faulty, value(frame["x0"]))), 8 * DAY)
    assert named(alerts) == [(kind, "x0", None)] * 2
    for alert, start in zip(alerts, starts, strict=True):
        assert 0 < hours_after(start, alert.start_ms) <= 6
        assert -3 <= hours_after(start, alert.since_ms) <= 3
        assert 12 <= hours_after(start, alert.end_ms) <= 30
        assert words in alert.summary


def test_a_renamed_category_is_named():
    frame = steady(12, 10_000)
    frame["x0"] = np.random.default_rng(0).choice(list("abcdefghijklmnopqrst"), len(frame))
    baseline = baseline_of(frame[:20_000])
    frame["x0"] = frame["x0"].mask(during(frame, 9 * DAY, 12 * HOUR) & (frame["x0"] == "a"), "A")
    [alert] = alerts_of(baseline, frame)
    assert hours_after(9 * DAY, alert.start_ms) <= 2
    assert "unseen categories" in alert.summary


@pytest.mark.parametrize("age", [0 * DAY, 2 * DAY])
def test_a_doubled_column_on_a_busy_topic_fires_in_about_five_minutes(age):
    frame = steady(age / DAY + 0.02, 200_000, 2)
    frame["x1"] *= 1 + during(frame, age, DAY)
    [alert] = alerts_of(NORMAL, frame)
    assert (alert.kind, alert.feature, alert.severity) == ("drift", "x1", "critical")
    assert 4 <= hours_after(age, alert.start_ms) * 60 <= 6


def test_a_blip_of_a_minute_raises_nothing():
    frame = steady(0.3, 500_000, 2)
    frame["x0"] += 1.5 * during(frame, 5 * HOUR, MINUTE)
    assert alerts_of(NORMAL, frame) == []


def test_a_second_feature_has_an_alert_of_its_own_and_moderate_turns_severe_once():
    frame = steady(14, 5000, 2)
    frame["x0"] += 0.4 * during(frame, 2 * DAY, 99 * DAY) + 0.6 * during(frame, 5 * DAY, DAY)
    frame["x1"] += during(frame, 4 * DAY, 99 * DAY)
    assert [alert.band for alert in alerts_of(NORMAL, frame[frame["at"] < START + 4 * DAY])] == ["moderate"]
    alerts = alerts_of(NORMAL, frame)
    assert [(a.feature, a.band, a.end_ms) for a in alerts] == [("x0", "severe", None), ("x1", "severe", None)]


@pytest.mark.parametrize("onset", [0 * DAY, 10 * DAY])
def test_a_lasting_drift_is_never_learned_and_ends_when_it_does(onset):
    frame = cyclic(60)
    frame["x0"] -= 0.6 * during(frame, onset, 50 * DAY - onset)
    [alert] = [alert for alert in alerts_of(CYCLE, frame, 9 * DAY) if alert.start_ms < ms(START + 50 * DAY)]
    assert hours_after(onset, alert.start_ms) <= 48
    assert 0 < hours_after(50 * DAY, alert.end_ms) <= 48


def test_a_slow_drift_alerts_by_the_time_that_a_weeks_psi_reaches_the_threshold():
    frame = steady(45, 3000, 2)
    frame["x0"] += 0.01 * (frame["at"] - START) / DAY
    [alert] = alerts_of(NORMAL, frame)
    end = pd.Timestamp(alert.start_ms, unit="ms") - HOUR
    week = frame["x0"][frame["at"].between(end - 7 * DAY, end, "left")]
    actual = np.bincount(np.searchsorted([edge.at for edge in NORMAL.features[0].bins.edges], week)) / len(
        week
    )
    assert 0.09 < ((actual - 0.1) * np.log(actual / 0.1)).sum() < 0.1
    assert (alert.kind, alert.end_ms) == ("drift", None)


def test_a_fault_in_the_first_week_does_not_excuse_another_three_days_later():
    frame = steady(7, 5000, 2)
    frame["x0"] += during(frame, 2 * DAY, 6 * HOUR) | during(frame, 5 * DAY, 6 * HOUR)
    assert named(alerts_of(NORMAL, frame)) == [("drift", "x0", None)] * 2


def test_bad_values_on_a_new_monitor_are_not_taken_for_its_cycle():
    frame = steady(6, 5000, 2)
    faulty = (during(frame, DAY, 6 * HOUR) | during(frame, 3 * DAY, 6 * HOUR)) & (frame["x1"] > 1.4)
    assert (
        named(alerts_of(NORMAL, frame.assign(x0=frame["x0"].mask(faulty)))) == [("quality", "x0", None)] * 2
    )


@pytest.mark.parametrize(("moved", "segments"), [("small", ["small"]), ("small large other one", [None])])
def test_a_segment_alerts_by_itself_but_not_with_the_whole(moved, segments):
    frame = cyclic(13, 16_000)
    frame["group"] = np.random.default_rng(5).choice(
        ["small", "large", "one"], len(frame), p=[0.03, 0.7, 0.27]
    )
    baseline = baseline_of(frame[during(frame, 0 * DAY, 7 * DAY)], features=["x0"], segment_by="group")
    frame["x0"] += 1.5 * (during(frame, 10 * DAY, 2 * DAY) & frame["group"].isin(moved.split()))
    alerts = alerts_of(baseline, frame, 9 * DAY)
    assert [alert.segment for alert in alerts] == segments
    assert hours_after(10 * DAY, alerts[0].start_ms) <= 24


@pytest.mark.parametrize(("directions", "segments"), [((1, 1, 1, 1), [None]), ((1, -1, 1, -1), list("abcd"))])
def test_a_slow_drift_alerts_on_segments_only_if_the_whole_does_not_share_it(directions, segments):
    frame = steady(45, 5000)
    group = np.random.default_rng(5).choice(4, len(frame), p=[0.4, 0.4, 0.1, 0.1])
    frame["group"] = np.array(list("abcd"))[group]
    baseline = baseline_of(frame[during(frame, 0 * DAY, 4 * DAY)], features=["x0"], segment_by="group")
    frame["x0"] += 0.01 * ((frame["at"] - START) / DAY) * np.take(directions, group)
    assert sorted((alert.segment for alert in alerts_of(baseline, frame)), key=str) == segments


def test_a_stuck_value_in_the_first_week_is_not_taken_for_a_weekly_cycle():
    frame = steady(19, 5000, 2)
    for day in (3, 10, 17):
        frame.loc[during(frame, day * DAY + 9 * HOUR, 12 * HOUR), "x0"] = 0.1
    assert [round(hours_after(0 * DAY, alert.start_ms) / 24) for alert in alerts_of(NORMAL, frame)] == [
        3,
        10,
        17,
    ]


def test_features_that_are_the_hour_and_the_weekday_are_learned():
    frame = steady(24, 5000)
    frame = frame.assign(hour=frame["at"].dt.hour, weekday=frame["at"].dt.day_of_week)
    assert alerts_of(baseline_of(frame[during(frame, 0 * DAY, 7 * DAY)], pairs="none"), frame, 12 * DAY) == []


def test_a_long_window_alerts_on_traffic_too_thin_for_a_week():
    frame = steady(100, 10, 2)
    frame["x0"] += during(frame, 50 * DAY, 99 * DAY)
    assert alerts_of(NORMAL, frame) == []
    assert named(alerts_of(NORMAL, frame, windows=[{"size": "30d"}])) == [("drift", "x0", None)]


@pytest.mark.parametrize(
    ("settings", "severities"),
    [
        ({}, ["warning"]),
        ({"features": {"x0": {"tier": "critical"}}}, ["critical"]),
        ({"features": {"x0": {"bands": {"moderate": 0.3, "severe": 0.5}}}}, []),
        ({"min_events": 50_000}, []),
        ({"windows": [{"size": "30d"}]}, []),
    ],
)
def test_settings_decide_whether_and_how_a_moderate_drift_alerts(settings, severities):
    frame = steady(12, 5000, 2)
    frame["x0"] += 0.4 * during(frame, 9 * DAY, 2 * DAY)
    assert [alert.severity for alert in alerts_of(NORMAL, frame, **settings)] == severities
