import tracemalloc

import pytest

from tests.support.counting import fitted
from tests.support.loop import DAY_S, rejected, stored_panes
from tests.support.rig import START_MS, Rig, counts_of, events

YEAR_2099_MS = 4_070_908_800_000
BY_FIELD = {"time": {"field": "at", "unit": "ms"}}


def test_wrong_times_are_rejected_and_evict_nothing(rig):
    rig.restart(**BY_FIELD)
    rig.send([{"x": "a", "at": rig.now_ms}] * 100)
    wrong = [YEAR_2099_MS, rig.now_ms * 1000, rig.now_ms + 300_001, rig.now_ms // 1000, -5, None, "soon"]
    rig.send([{"x": "b", "at": time} for time in wrong] + [{"x": "b"}])
    rig.topic.send(0, [b'{"x": "b", "at": %d}' % YEAR_2099_MS], YEAR_2099_MS)
    window = rig.settle(15)
    assert (window.status, window.end_ms, counts_of(window)) == ("ok", rig.now_ms, {"a": 100})
    assert rejected(rig) == {"future_time": 3, "old_time": 2, "no_time": 4}


def test_a_record_with_no_timestamp_is_rejected(rig):
    rig.settle()
    rig.topic.send(0, [b'{"x": "a"}'], -1)
    rig.settle()
    assert rejected(rig) == {"no_time": 1}


def test_a_cold_start_finds_an_event_at_the_edge_of_max_skew(rig):
    rig.restart(min_events=1, **BY_FIELD)
    window_start = rig.now_ms - 60_000
    rig.send([{"x": "b", "at": window_start - 2000}] * 5, age_s=362)
    rig.send([{"x": "a", "at": window_start}], age_s=360)
    window = rig.settle(0)
    assert (window.status, counts_of(window)) == ("ok", {"a": 1})


def test_a_capped_replay_is_partial_until_the_window_has_passed_it(rig):
    rig.restart(max_replay="30s")
    rig.send(events(a=100), age_s=45)
    rig.send(events(b=100))
    window = rig.settle(0) and rig.settle(6)
    assert (window.status, window.coverage, counts_of(window)) == ("partial", 0.6, {"b": 100})
    assert rig.settle(24).status == "ok"


@pytest.mark.parametrize("jump_s", [120, 1000 * DAY_S, -120, -7200, -1000 * DAY_S])
def test_a_jump_of_the_clock_loses_nothing(rig, jump_s):
    rig.send(events(a=100))
    rig.settle()
    rig.send(events(b=100))
    rig.now_ms += jump_s * 1000
    assert rig.scrape().status() == "lagging"
    assert rig.settle(15).comparison is None
    rig.now_ms -= jump_s * 1000
    window = rig.settle()
    assert (window.status, counts_of(window), rejected(rig)) == ("ok", {"a": 100, "b": 100}, {})


def test_old_timestamps_and_a_misnamed_field_are_pointed_out(rig, caplog):
    rig.settle()
    rig.send(events(a=100), age_s=3 * DAY_S)
    rig.settle()
    assert "72.0 hours old" in caplog.text
    rig.send([{"y": "a"}] * 100)
    rig.settle()
    assert "no event has a value for 'x'" in caplog.text


@pytest.mark.parametrize("age_s", [0, 600])
def test_a_gap_among_late_events_shows_in_the_window_that_they_belong_to(rig, age_s):
    """They are late either by their time field, or by the first surviving record's timestamp."""
    settings = {} if age_s else {"delay": "10m", **BY_FIELD}
    rig.restart(**settings)
    rig.settle()
    for sent, stamp_age_s in ((events(a=50), 0), (events(b=1), age_s), (events(b=100), 0)):
        rig.send([{**event, "at": rig.now_ms - 600_000} for event in sent], age_s=stamp_age_s)
    rig.topic.trim(0, keep=101)
    assert rig.settle(2).status == "partial"


def test_an_event_from_the_near_future_does_not_keep_the_last_event_fresh(rig):
    rig.send(events(a=1), age_s=-3000)
    rig.settle()
    rig.settle(600)
    assert rig.report.last_event_ms == START_MS + 1000


def test_a_backfill_over_a_year_holds_only_the_cells_that_it_fills(tmp_path):
    data = {"x": range(1000), "s": list("abcdefghij") * 100}
    rig = Rig(tmp_path, fitted(data, features={"x": {"density": True}}, segment_by="s"), **BY_FIELD)
    rig.send([{"x": hour, "s": "a", "at": rig.now_ms - hour * 3_600_000} for hour in range(500)])
    tracemalloc.start()
    rig.settle()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rig.report.throughput.counted, stored_panes(rig)) == (500, 501)
    assert peak < 80e6, "500 whole panes would take 165 MB"
