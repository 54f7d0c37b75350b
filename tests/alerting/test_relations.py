"""What raises a relation alert, what does not, whom it names, and what ends it."""

import numpy as np
import pandas as pd
import pytest

from stream_psi.alerting.decide import decide
from stream_psi.alerting.state import AlertState
from tests.support.alerting import (
    DAY,
    HOUR,
    MINUTE,
    START,
    alerts_of,
    baseline_of,
    during,
    history_of,
    ms,
    policy_of,
    related,
    shuffled,
    source_of,
)

LINKS = 0.8, 0.8, 0.8
CHAIN = baseline_of(related(1, 20_000, LINKS, seed=9))
PAIR = baseline_of(related(1, 20_000, seed=9))


def named(alerts):
    return [(alert.kind, *alert.features) for alert in alerts]


def wrongly_joined(columns, links=LINKS, days=12, start=9 * DAY, length=12 * HOUR):
    frame = related(days, 10_000, links)
    return shuffled(frame, columns, during(frame, start, length))


def test_related_features_raise_nothing():
    assert alerts_of(CHAIN, related(90, 3000, LINKS)) == []


def test_columns_that_are_shuffled_together_name_the_pair_that_parted_until_it_is_back():
    [alert] = alerts_of(CHAIN, wrongly_joined(["x2", "x3"]))
    assert (alert.kind, alert.feature, alert.other, alert.severity) == ("relation", "x1", "x2", "critical")
    assert 0 < alert.start_ms - ms(START + 9 * DAY) <= 2 * 3_600_000
    assert 0 < alert.end_ms - ms(START + 9.5 * DAY) <= 12 * 3_600_000
    assert alert.summary.startswith("The relation of x1 and x2: PSI")


def test_a_feature_that_breaks_a_strong_and_a_weak_pair_has_one_name_from_first_to_last():
    links = 0.95, 0.6
    policy = policy_of(baseline_of(related(1, 20_000, links, seed=9)))
    source = source_of(policy, wrongly_joined(["x1"], links, 2, DAY, 4 * HOUR))
    state, seen = AlertState(), set()
    for minutes in range(0, 300, 5):
        state = decide(policy, state, source, ms(START + DAY + minutes * MINUTE)).state
        seen |= set(named(state.alerts))
    assert seen == {("relation", "x1")}
    assert state.alerts[0].summary.startswith("x1 no longer goes with x0 and x2 as it did.")


def test_a_pairs_alert_passes_to_the_feature_whose_second_pair_breaks_later():
    frame = wrongly_joined(["x0"], length=2 * DAY, days=13)
    [alert] = alerts_of(CHAIN, shuffled(frame, ["x2", "x3"], during(frame, 10 * DAY, DAY), seed=1))
    assert (alert.features, alert.start_ms < ms(START + 10 * DAY)) == (("x1",), True)
    assert alert.end_ms > ms(START + 11 * DAY)


@pytest.mark.parametrize("link", [0.8, 0.999])
@pytest.mark.parametrize(
    ("share", "fault"),
    [
        (1, lambda x: x * 100),
        (1, lambda x: x + 0.5),
        (1, lambda x: 0.1),
        (0.5, lambda x: x + 2),
        (0.3, lambda x: np.nan),
        (0.08, lambda x: 0.1),
        (0.05, lambda x: 99),
    ],
)
def test_a_features_own_fault_raises_no_relation_alert(link, share, fault):
    frame = related(11, 10_000, [link])
    faulty = during(frame, 9 * DAY + 7 * MINUTE, 12 * HOUR) & (
        np.random.default_rng(1).random(len(frame)) < share
    )
    frame["x1"] = frame["x1"].mask(faulty, fault(frame["x1"]))
    [alert] = alerts_of(baseline_of(related(1, 20_000, [link], seed=9)), frame)
    assert alert.features == ("x1",)
    assert alert.kind in ("drift", "quality")


def test_a_relation_that_differs_every_night_is_learned_and_a_break_by_day_still_alerts():
    def traffic(days, seed):
        frame = related(days, 10_000, seed=seed)
        return shuffled(frame, ["x1"], frame["at"].dt.hour < 4, seed)

    frame = traffic(24, 0)
    frame = shuffled(frame, ["x1"], during(frame, 20 * DAY + 10 * HOUR, 6 * HOUR))
    first, *_, last = alerts = alerts_of(baseline_of(traffic(7, 9)), frame)
    assert first.learning
    assert [alert for alert in alerts if alert.end_ms > ms(START + 8 * DAY)] == [last]
    assert 0 < last.start_ms - ms(START + 20 * DAY + 10 * HOUR) <= 3 * 3_600_000


def test_the_same_wrong_join_alerts_a_second_time():
    frame = wrongly_joined(["x1"], [0.8], days=14)
    frame = shuffled(frame, ["x1"], during(frame, 12 * DAY, 12 * HOUR))
    assert named(alerts_of(PAIR, frame)) == [("relation", "x0", "x1")] * 2


def test_a_lasting_break_is_never_learned_and_stands_while_a_feature_is_stuck():
    frame = related(50, 2000)
    frame = shuffled(frame, ["x1"], during(frame, 9 * DAY, 99 * DAY))
    frame["x0"] = frame["x0"].mask(during(frame, 10 * DAY, 9 * DAY), 0.1)
    relation, stuck = alerts_of(PAIR, frame)
    assert (relation.kind, relation.end_ms, stuck.features) == ("relation", None, ("x0",))


@pytest.mark.parametrize("name", ["x0", "x1"])
def test_either_features_mute_and_tier_apply(name):
    frame = wrongly_joined(["x1"], [0.8], days=4, start=DAY, length=9 * DAY)
    history = history_of(PAIR, frame, features={name: {"mute": {"until": "2025-01-08", "reason": "known"}}})
    assert [alert.end_ms for alert in history.muted] == [ms(START + 3 * DAY)]
    assert [(a.start_ms, a.severity) for a in history.alerts] == [(ms(START + 3 * DAY), "critical")]
    assert [a.severity for a in alerts_of(PAIR, frame, features={name: {"tier": "low"}})] == ["warning"]


def test_a_batch_is_judged_whole():
    def batch(day, *, wrongly=False):
        rows = related(1, 4000, LINKS, seed=day)
        rows = shuffled(rows, ["x1"] * wrongly, rows.index >= 0)
        # In this order, the first half has a far stronger relation than the whole, and the second a far weaker.
        rows = rows.iloc[np.argsort((rows["x0"] - rows["x1"]).abs())]
        return rows.assign(at=START + day * DAY + pd.to_timedelta(np.arange(4000), "s"))

    frame = pd.concat([batch(day, wrongly=day == 3) for day in range(6)])
    [alert] = alerts_of(CHAIN, frame, windows=[{"batch": {"gap": "15m"}}])
    assert named([alert]) == [("relation", "x1")]
    assert ms(START + 3 * DAY + 4000 * MINUTE / 60) < alert.start_ms < ms(START + 3 * DAY + 2 * HOUR)
    assert ms(START + 4 * DAY) < alert.end_ms < ms(START + 4 * DAY + 2 * HOUR)
