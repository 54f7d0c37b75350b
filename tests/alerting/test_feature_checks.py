"""Alerts on features that one value dominates, and on those with many categories."""

import numpy as np
import pytest

from tests.support.alerting import DAY, HOUR, START, alerts_of, baseline_of, during, ms, steady


def dominated(share, value=0):
    return lambda rng, size, times=1: np.where(
        rng.random(size) < share, value, times * rng.lognormal(5, 1, size)
    )


def merchants(count, skew):
    weights = 1 / np.arange(1, count + 1) ** skew
    names = np.array([f"m{index}" for index in range(count)], object)
    return lambda rng, size: rng.choice(names, size, p=weights / weights.sum())


def traffic(draw, days=14, rows=20_000):
    """A baseline of so many rows, and healthy traffic."""
    rng, frame = np.random.default_rng(0), steady(days, 10_000)
    return baseline_of(steady(1, rows).assign(x0=draw(rng, rows))), frame.assign(x0=draw(rng, len(frame)))


@pytest.mark.parametrize(
    ("share", "value", "times", "words"),
    [
        (0.9, 0, 2, "x0, in its non-zero values"),
        (0.95, 0, 100, "x0, in its non-zero values"),
        (0.99, 0, 100, "x0, in its non-zero values"),
        (0.9, -999, 2, "x0, in its values outside [-999]"),
        (0.9, 1e6, 0.5, "x0, in its values outside [1000000]"),
        (0.9, np.nan, 2, "x0, in its values that are not missing"),
        (0.91, 0, 100, "x0"),
    ],
)
def test_a_change_in_the_rest_of_a_dominated_feature_raises_one_alert_that_ends(share, value, times, words):
    baseline, frame = traffic(dominated(share, value), days=22)
    changed = dominated(share, value)(np.random.default_rng(1), len(frame), times)
    [alert] = alerts_of(baseline, frame.assign(x0=frame["x0"].mask(during(frame, 9 * DAY, 2 * DAY), changed)))
    assert (alert.kind, alert.severity) == ("drift", "critical")
    assert alert.summary.startswith(words)
    assert ms(START + 9 * DAY) < alert.start_ms < ms(START + 10 * DAY) < ms(START + 11 * DAY) < alert.end_ms


def test_a_rest_with_too_few_baseline_rows_for_bins_alerts_when_it_leaves_the_range():
    baseline, frame = traffic(dominated(0.995), rows=6000)
    frame["x0"] *= 1 + 99 * during(frame, 9 * DAY, 4 * DAY)
    [alert] = alerts_of(baseline, frame)
    assert "non-zero" in alert.summary
    assert "outside the baseline's range" in alert.summary


def test_a_few_nulls_are_not_magnified_by_a_small_rest():
    baseline, frame = traffic(dominated(0.97))
    frame["x0"] = frame["x0"].mask(during(frame, 9 * DAY, DAY) & (frame.index % 200 == 0))
    assert alerts_of(baseline, frame) == []


@pytest.mark.parametrize("rows", [1000, 20_000])
@pytest.mark.parametrize(
    "draw",
    [
        dominated(0.6),
        dominated(0.9),
        lambda rng, size: rng.poisson(0.3, size),
        merchants(3000, 0),
        merchants(10**5, 1.1),
    ],
)
def test_ties_and_long_tails_raise_nothing(draw, rows):
    assert alerts_of(*traffic(draw, 16, rows)) == []


@pytest.mark.parametrize("rows", [5000, 20_000])
def test_replaced_merchants_are_critical_and_the_unseen_share_is_named(rows):
    baseline, frame = traffic(merchants(3000, 0), rows=rows)
    frame["x0"] = frame["x0"].mask(during(frame, 9 * DAY, 12 * HOUR), "new " + frame["x0"])
    [alert] = alerts_of(baseline, frame)
    assert (alert.severity, alert.end_ms is None) == ("critical", False)
    assert "% of values were in unseen categories" in alert.summary


def test_the_commonest_of_a_long_tail_alerts_when_it_is_renamed():
    baseline, frame = traffic(merchants(10**5, 1.1))
    frame["x0"] = frame["x0"].mask(during(frame, 9 * DAY, 12 * HOUR) & (frame["x0"] == "m0"), "M0")
    [alert] = alerts_of(baseline, frame)
    assert 0 < alert.start_ms - ms(START + 9 * DAY) <= 2 * 3_600_000
