"""The decision as a function of time and state: however it is called, and whatever changes between calls."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from stream_psi.alerting.decide import decide, is_learning
from stream_psi.alerting.state import AlertState
from tests.support.alerting import (
    DAY,
    HOUR,
    MINUTE,
    START,
    baseline_of,
    cyclic,
    during,
    ms,
    policy_of,
    related,
    shuffled,
    source_of,
    steady,
)


class LiveSource:
    """Shows only what a live store would hold at `now_ms`, and fails on a request for any pane beyond that."""

    def __init__(self, policy, source, unread=(0, 0)):
        self.policy, self.source, self.unread = policy, source, unread
        self.decided_ms, self.now_ms = 0, 0

    def read_periods(self, step_ms, counted):
        first = max(self.source.read[0][0], self.decided_ms - self.policy.steps[step_ms])
        last = min(self.source.read[-1][1], self.now_ms)
        periods = (first, min(self.unread[0], last)), (max(first, self.unread[1]), last)
        return [(start, end) for start, end in periods if start < end]

    def panes(self, step_ms, periods, counted, by_segment):
        for start, end in periods:
            assert start % step_ms == end % step_ms == 0
            assert self.decided_ms - self.policy.steps[step_ms] <= start <= end <= self.now_ms
        return self.source.panes(step_ms, periods, counted, by_segment)


def in_calls(policy, source, times_ms, state=None, unread=(0, 0)):
    """The last state and the alerts that ended. The state goes through JSON after each call."""
    live, state, ended = LiveSource(policy, source, unread), state or AlertState(), []
    for time_ms in times_ms:
        live.decided_ms, live.now_ms = state.until_ms or 0, int(time_ms)
        decision = decide(policy, state, live, live.now_ms)
        state = msgspec.json.decode(msgspec.json.encode(decision.state), type=AlertState)
        assert state == decision.state
        ended += decision.ended
    return state, ended


def eventful(seed, days):
    """Cyclic traffic in segments, with troubles of every kind at seeded times."""
    rng, frame = np.random.default_rng(seed), cyclic(days, 30_000, 2, seed)
    frame = frame.assign(group=rng.choice(["a", "b"], len(frame), p=[0.85, 0.15]), version=7)
    baseline = baseline_of(frame[during(frame, 0 * DAY, 7 * DAY)], features=["x0", "x1"], segment_by="group")

    def some_time():
        return during(frame, int(rng.integers(days * 1440)) * MINUTE, int(rng.integers(10, 1500)) * MINUTE)

    for _ in range(3):
        frame["x0"] += some_time() * rng.uniform(0.3, 1.5)
        frame["x1"] += (some_time() & (frame["group"] == "b")) * 1.5
        frame["x1"] = frame["x1"].mask(some_time() & (rng.random(len(frame)) < 0.1))
        frame["version"] += some_time() & (rng.random(len(frame)) < 0.6)
        frame = frame[~some_time() | (rng.random(len(frame)) < 0.1)]
    return baseline, frame


@pytest.mark.parametrize("seed", range(3))
def test_any_cutting_of_time_into_calls_gives_the_same_alerts_and_state(seed):
    baseline, frame = eventful(seed, 16)
    policy = policy_of(baseline, where={"version": 7}, timezone="Asia/Kolkata")
    source, rng = source_of(policy, frame), np.random.default_rng(seed)
    first, last = source.read[0]
    gap = first + 5 * 86_400_000 + 1234, first + 5 * 86_400_000 + 5_000_000
    once = in_calls(policy, source, [last], unread=gap)
    assert {alert.kind for alert in once[1]} == {"drift", "quality", "volume", "unmatched"}
    # A call each minute around every start and end, and calls at odd times between.
    changes = [time for alert in once[1] for time in (alert.start_ms, alert.end_ms)]
    times = {
        *rng.integers(first, last, 40),
        *(time + minutes * 60_000 for time in changes for minutes in (-1, 0)),
    }
    assert in_calls(policy, source, [*sorted(times), last], unread=gap) == once


@pytest.mark.parametrize(("seed", "per_day"), [(0, 30_000), (1, 3000)])
def test_any_cutting_of_time_gives_the_same_alerts_on_pairs_and_on_the_rest_of_a_feature(seed, per_day):
    def traffic(days, per_day, seed):
        frame = related(days, per_day, (0.9, 0.55, 0.8), seed)
        return frame.assign(
            x4=np.random.default_rng(seed).lognormal(size=len(frame)) * (frame.index % 5 == 0)
        )

    rng, frame = np.random.default_rng(seed), traffic(12, per_day, seed)

    def some_time():
        return during(frame, int(rng.integers(11 * 1440)) * MINUTE, int(rng.integers(300, 1500)) * MINUTE)

    for columns in (["x0"], ["x1"], ["x2"], ["x2", "x3"], ["x1"]):
        frame = shuffled(frame, columns, some_time(), seed)
    frame["x2"] += some_time()
    frame["x4"] *= 1 + 2 * some_time()
    policy = policy_of(baseline_of(traffic(1, 20_000, 9)))
    source = source_of(policy, frame)
    first, last = source.read[0]
    once = in_calls(policy, source, [last])
    assert {len(alert.features) for alert in once[1] if alert.kind == "relation"} == {1, 2}
    assert any("non-zero" in alert.summary for alert in once[1])
    changes = [time for alert in once[1] for time in (alert.start_ms, alert.end_ms)]
    times = {*rng.integers(first, last, 30), *(ms + m * 60_000 for ms in changes for m in (-10, -5, -1, 0))}
    assert in_calls(policy, source, [*sorted(times), last]) == once


@pytest.mark.parametrize(
    "settings",
    [{}, {"windows": [{"batch": {"gap": "25s"}}]}, {"expect": {"by": "00:30", "min_events": 10**6}}],
)
def test_a_call_every_minute_gives_the_same_as_one_call(settings):
    frame = steady(0.1, 200_000)
    frame = frame[frame["at"].dt.minute % 10 < 9]
    frame["x0"] *= 1 + during(frame, 20 * MINUTE, 30 * MINUTE)
    policy = policy_of(baseline_of(steady(1, 5000, seed=1)), **settings)
    source = source_of(policy, frame)
    first, last = source.read[0]
    once = in_calls(policy, source, [last])
    assert once[1]
    assert in_calls(policy, source, [*range(first + 7, last, 60_000), last]) == once


@pytest.fixture(scope="module")
def both_drifted():
    """Both features drift for good on the third day. Gives the traffic, its baseline and the state after 12 days."""
    frame = steady(22, 2000, 2)
    frame[["x0", "x1"]] += 1.0 * during(frame, 2 * DAY, 99 * DAY).to_numpy()[:, None]
    baseline = baseline_of(steady(1, 5000, 2, seed=1))
    policy = policy_of(baseline)
    state, _ = in_calls(policy, source_of(policy, frame), [ms(START + 12 * DAY)])
    assert [alert.feature for alert in state.alerts] == ["x0", "x1"]
    return frame, baseline, state


def continued(frame, state, baseline, days=10, **settings):
    policy = policy_of(baseline, **settings)
    return in_calls(policy, source_of(policy, frame), [state.until_ms + days * 86_400_000], state)


def test_a_new_baseline_for_one_feature_ends_its_alert_and_no_other(both_drifted):
    frame, old, state = both_drifted
    new = baseline_of(frame[during(frame, 5 * DAY, 5 * DAY)])
    after, ended = continued(
        frame, state, msgspec.structs.replace(old, features=(new.features[0], old.features[1]))
    )
    assert [(alert.feature, alert.end_ms) for alert in ended] == [("x0", state.until_ms)]
    assert after.alerts == state.alerts[1:]


def test_a_new_model_with_its_new_baseline_is_not_blamed_for_the_old_ones_week():
    frame = steady(20, 2000)
    frame["x0"] += during(frame, 10 * DAY, 99 * DAY)
    old, new = (
        baseline_of(frame[part], features={"x0": {"edges": [0, 1]}})
        for part in (slice(9000), slice(-9000, None))
    )
    state, _ = in_calls(policy_of(old), source_of(policy_of(old), frame), [ms(START + 10 * DAY)])
    after, ended = continued(frame, state, new)
    assert (after.alerts, ended) == ((), [])


def test_a_dropped_feature_takes_its_alert_with_it(both_drifted):
    frame, baseline, state = both_drifted
    after, ended = continued(
        frame, state, msgspec.structs.replace(baseline, features=baseline.features[1:]), 0
    )
    assert ([alert.feature for alert in ended], after.alerts) == (["x0"], state.alerts[1:])


def test_a_tier_or_a_mute_relabels_a_standing_alert_at_once(both_drifted):
    frame, baseline, state = both_drifted
    features = {"x0": {"tier": "low"}, "x1": {"mute": {"until": "2025-01-18", "reason": "known"}}}
    after, ended = continued(frame, state, baseline, 0, features=features)
    assert [(alert.severity, alert.muted) for alert in after.alerts] == [
        ("warning", False),
        ("critical", True),
    ]
    assert ended == []
    assert not continued(frame, after, baseline, 1, features=features)[0].alerts[1].muted


def test_a_raised_threshold_ends_an_alert_that_no_longer_meets_it(both_drifted):
    frame, baseline, state = both_drifted
    after, ended = continued(
        frame, state, baseline, 2, features={"x0": {"bands": {"moderate": 5, "severe": 9}}}
    )
    assert ([alert.feature for alert in ended], after.alerts) == (["x0"], state.alerts[1:])


def test_an_alert_stands_through_a_gap_and_a_silence_and_the_gap_is_no_outage(both_drifted):
    frame, baseline, state = both_drifted
    policy, gap = policy_of(baseline), (state.until_ms, state.until_ms + 5 * 86_400_000)
    source = source_of(policy, frame[~during(frame, 12 * DAY, 9 * DAY)])
    after, ended = in_calls(policy, source, [gap[1]], state, unread=gap)
    assert (after.alerts, ended) == (state.alerts, [])
    after, ended = in_calls(policy, source, [gap[1] + 3 * 86_400_000], after, unread=gap)
    assert ([alert.kind for alert in after.alerts], ended) == (["volume", "drift", "drift"], [])


def test_a_monitor_learns_for_its_first_week():
    policy = policy_of(baseline_of(steady(1, 500)))
    source = source_of(policy, steady(9, 500))
    assert is_learning(policy, source, ms(START + 7 * DAY - HOUR))
    assert not is_learning(policy, source, ms(START + 7 * DAY))


def test_a_monitor_that_has_never_had_an_event_says_so():
    frame = steady(0.2, 5000).assign(version=8)
    frame.loc[len(frame) - 1, "version"] = 7
    policy = policy_of(baseline_of(frame, features=["x0"]), where={"version": 7})
    [alert] = decide(
        policy, AlertState(), source_of(policy, frame), ms(START + pd.Timedelta("2h"))
    ).state.alerts
    assert (alert.kind, alert.start_ms) == ("volume", ms(START + HOUR))


@pytest.fixture(scope="module")
def wrongly_joined():
    """`x1` is on the wrong rows from the third day. Gives the traffic, its baseline and the state after 6 days."""
    frame = related(16, 3000, (0.8, 0.8))
    frame = shuffled(frame, ["x1"], during(frame, 2 * DAY, 99 * DAY))
    baseline = baseline_of(related(1, 10_000, (0.8, 0.8), seed=1))
    policy = policy_of(baseline)
    state, _ = in_calls(policy, source_of(policy, frame), [ms(START + 6 * DAY)])
    assert [(alert.kind, alert.features) for alert in state.alerts] == [("relation", ("x1",))]
    return frame, baseline, state


@pytest.mark.parametrize("pairs", ["none", [["x0", "x1"], ["x1", "x2"]]])
def test_a_relation_alert_ends_when_its_pairs_are_dropped_or_get_a_new_baseline(wrongly_joined, pairs):
    frame, old, state = wrongly_joined
    # The same rows give each feature the baseline that it had.
    rows = related(1, 10_000, (0.8, 0.8), seed=1)
    after, ended = continued(frame, state, baseline_of(shuffled(rows, ["x1"], rows.index >= 0), pairs=pairs))
    assert after.baselines == policy_of(old).baseline_hashes
    assert ([(alert.features, alert.end_ms) for alert in ended], after.alerts) == (
        [(("x1",), state.until_ms)],
        (),
    )


def test_a_relation_alert_stands_while_one_of_its_pairs_is_left(wrongly_joined):
    frame, baseline, state = wrongly_joined
    after, ended = continued(frame, state, msgspec.structs.replace(baseline, pairs=baseline.pairs[:1]))
    assert (after.alerts, ended) == (state.alerts, [])
