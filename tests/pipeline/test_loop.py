import logging
import sqlite3
import tracemalloc
from bisect import bisect_right
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_psi.consumer.memory import MemoryClient, MemoryTopic
from stream_psi.errors import ServiceError
from tests.support.counting import fitted
from tests.support.rig import START_MS, Rig, counts_of, events

YEAR_2099_MS = 4_070_908_800_000
DAY_S = 86_400
BY_FIELD = {"time": {"field": "at", "unit": "ms"}}


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def rejected(rig):
    return {reason: count for reason, count in rig.report.throughput.rejected.items() if count}


def stored_panes(rig):
    """Those of the windows and the history."""
    ids = [series.id for series in rig.monitors[0].window_series(rig.topic.id).values()]
    with closing(sqlite3.connect(rig.folder / "state.db")) as database:
        return database.execute(
            "select count(*) from stream_psi_pane_chunks where series in (?, ?)", ids
        ).fetchone()[0]


EDGES = [10, 20, 30]
NUMBERS = fitted({"x": range(40), "s": ["u", "v"] * 20}, features={"x": {"edges": EDGES}}, segment_by="s")
LABELS = ["(-inf, 10)", "[10, 20)", "[20, 30)", "[30, inf)"]
WINDOWS = [(20, 1), (60, 5), (42, 7)]
batch = st.tuples(
    st.integers(0, 2),
    st.floats(-4, 90),
    st.lists(st.tuples(st.integers(-5, 45) | st.none(), st.sampled_from("uvw")), min_size=1, max_size=8),
)
step = st.tuples(
    st.lists(batch, max_size=4),
    st.floats(0, 25),
    st.sampled_from(["settle", "one turn", "crash", "add window"]),
)


@settings(max_examples=40)
@given(st.lists(step, min_size=1, max_size=10))
def test_every_window_equals_a_plain_recount(tmp_path_factory, steps):
    def config(count):
        windows = [{"size": f"{size}s", "step": f"{pane}s"} for size, pane in WINDOWS[:count]]
        return {"baseline": NUMBERS, "windows": windows, "min_events": 1}

    windows, sent = 2, []
    rig = Rig(tmp_path_factory.mktemp("rig"), partitions=3, **config(windows))
    for batches, seconds, action in [*steps, ([], 0, "settle")]:
        for partition, age_s, rows in batches:
            rig.send([{"x": x, "s": s} for x, s in rows], partition, age_s)
            sent += [(rig.now_ms - round(age_s * 1000), x, s) for x, s in rows]
        if action != "settle":
            rig.wait(seconds)
            assert rig.loop.run_once(0)
            windows = 3 if action == "add window" else windows
            if action != "one turn":
                rig.restart(**config(windows))
            continue
        rig.settle(seconds)
        for (size, pane), window in zip(WINDOWS[:windows], rig.report.windows, strict=True):
            end = rig.now_ms // (pane * 1000) * pane * 1000
            inside = [(x, s) for time, x, s in sent if end - size * 1000 <= time < end]
            assert (window.status, window.events) == ("ok" if inside else "insufficient_data", len(inside))
            if inside:
                bins = Counter("missing" if x is None else LABELS[bisect_right(EDGES, x)] for x, _ in inside)
                assert counts_of(window) == bins
                segments = {s.segment: s.events for s in window.comparison.features[0].segments if s.events}
                assert segments == Counter("other" if s == "w" else s for _, s in inside)


feature_sets = st.lists(
    st.sampled_from(["x", "y", "z", "z:moved"]), min_size=1, unique_by=lambda name: name[0]
)


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(feature_sets, feature_sets, st.lists(st.text("ab", min_size=4, max_size=4))),
        min_size=1,
        max_size=5,
    )
)
def test_replicas_count_each_event_once_however_their_features_change(tmp_path_factory, steps):
    """Two replicas share a state, and each step gives both a new baseline. `z:moved` reads z from the field w."""

    def config(names):
        fields = {"z": "w"} if "z:moved" in names else {}
        return {
            "baseline": fitted({name[0]: ["a", "b"] * 50 for name in names}),
            "fields": fields,
            "min_events": 1,
        }

    rig, sent = Rig(tmp_path_factory.mktemp("rig")), []
    for first, second, rows in steps:
        other = rig.new_loop(**config(second))
        rig.restart(**config(first))
        for turn, row in enumerate(["abab", *rows[:6]]):
            sent.append(dict(zip("xyzw", row, strict=True)))
            rig.send(sent[-1:], partition=turn % 2)
            (other, rig.loop)[turn % 2].run_once(0)
        window = rig.settle()
        assert window.status == "ok"
        for name in first:
            assert counts_of(window, name[0]) == Counter(
                row["w" if name == "z:moved" else name] for row in sent
            )


def test_a_feature_that_kafka_cannot_fill_is_unknown_while_the_others_keep_their_counts(rig):
    windows = [{"size": "1m", "compare_to": "1m"}]
    rig.restart(windows=windows)
    for _ in range(2):
        rig.send(events(a=100))
        rig.settle(60)
    rig.topic.trim(0, keep=0)
    rig.restart(fitted({"y": ["a", "b"] * 50, "x": ["a", "b"] * 50}), windows=windows, fields={"y": "data.y"})
    window, scrape = rig.settle(0), rig.scrape()
    assert (window.status, counts_of(window)) == ("partial", {"a": 100})
    for metric in ("index", "earlier_index", "p_value"):
        assert [sample.labels["feature"] for sample in scrape.samples(metric)] == ["x"]


def test_the_order_and_spelling_of_where_do_not_restart_the_counts(rig):
    rig.restart(where={"x": ["a", "b", 7], "error": None})
    rig.send(events(a=100))
    rig.settle()
    rig.topic.trim(0, keep=0)
    rig.restart(where={"error": [None], "x": ["7.0", "b", "a", "a"]}, fields={"x": "$.x"})
    window = rig.settle()
    assert (window.status, counts_of(window)) == ("ok", {"a": 100})


def test_density_that_is_turned_on_keeps_the_bins_and_waits_for_a_whole_window(rig):
    def baseline(**spec):
        return fitted({"x": range(100)}, features={"x": spec})

    rig.restart(baseline())
    rig.send([{"x": x} for x in range(100)])
    rig.settle(30)
    rig.topic.trim(0, keep=0)
    rig.restart(baseline(density=True))
    rig.settle()
    rig.send([{"x": x} for x in range(100)])
    [result] = rig.settle().comparison.features
    assert (result.events, result.density_psi) == (200, None)
    [result] = rig.settle(35).comparison.features
    assert (result.events, result.density_psi) == (100, pytest.approx(0, abs=1e-6))


def test_the_loop_ends_when_a_newer_release_upgrades_the_state(rig):
    rig.settle()
    with closing(sqlite3.connect(rig.folder / "state.db")) as database, database:
        database.execute("update stream_psi_format set version = 99")
    assert not rig.loop.run_once(0)
    assert rig.loop.stop.is_set()
    assert "Upgrade stream-psi" in str(rig.loop.fatal)


def test_the_band_changes_while_the_psi_series_stays_the_same(rig):
    series = set()
    for sent, band in [
        (events(a=50, b=50), "stable"),
        (events(a=100), "severe"),
        (events(a=50, b=50), "stable"),
    ]:
        rig.wait(60)
        rig.send(sent)
        rig.settle()
        scrape = rig.scrape()
        series |= {tuple(sample.labels.items()) for sample in scrape.samples("index")}
        assert [sample.labels["band"] for sample in scrape.samples("band") if sample.value] == [band]
        assert len(scrape.samples("band")) == 4
    assert len(series) == 1


def test_when_traffic_stops_psi_disappears_and_is_never_zero(rig):
    rig.send(events(a=100))
    seen = []
    for _ in range(8):
        rig.settle(10)
        scrape = rig.scrape()
        seen.append((scrape.status(), scrape.value("index"), len(scrape.samples("band"))))
    assert seen == [("ok", pytest.approx(4.604318), 4)] * 6 + [("insufficient_data", None, 0)] * 2


def test_a_report_goes_stale_at_scrape_time(rig):
    rig.send(events(a=100))
    rig.settle()
    rig.wait(61)
    scrape = rig.scrape()
    assert (scrape.status(), scrape.value("index"), scrape.samples("bin_ratio")) == ("lagging", None, [])


def test_bad_messages_are_counted_by_reason_and_logged_without_their_payload(rig, caplog):
    rig.restart(min_events=1)
    for _ in range(5):
        rig.send([{"x": "a"}, None, b'{"x": "hunter2', {"x": "b"}])
        window = rig.settle()
    assert (counts_of(window), rejected(rig)) == ({"a": 5, "b": 5}, {"empty": 5, "malformed": 5})
    assert rig.scrape().value("records_total") == 20
    warnings = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    assert len(warnings) == 2
    assert "partition 0, offset 2 (malformed" in caplog.text
    assert "hunter2" not in caplog.text


def test_new_segment_values_add_no_series(tmp_path):
    rig = Rig(
        tmp_path, fitted({"x": ["a", "b"] * 150, "s": ["u", "v", "w"] * 100}, segment_by="s", max_segments=2)
    )
    sizes = []
    for fresh in (100, 1000):
        rig.send([{"x": "a", "s": s} for s in ["u", "v"] * 100 + [f"new {fresh} {n}" for n in range(fresh)]])
        rig.settle()
        sizes.append(len(rig.scrape().text.splitlines()))
    assert sizes[0] == sizes[1]
    assert rig.scrape().value("segment_events", segment="other") == 1100


def test_two_replicas_report_the_psi_of_their_summed_counts(rig):
    def owning(partition):
        return type("Member", (MemoryClient,), {"owned": lambda self, partitions: {partition}})

    replicas = [rig.new_loop(client=owning(0)), rig.new_loop(client=owning(1))]
    rig.send(events(a=90, b=10), partition=0)
    rig.send(events(a=10, b=90), partition=1)
    rig.wait(1)
    replicas[0].run_once(0)
    assert replicas[0].reports[0].windows[0].status == "lagging"
    for replica in reversed(replicas):
        replica.run_once(0)
    assert [replica.reports[0].windows[0].comparison.features[0].psi for replica in replicas] == [0, 0]


def test_two_writers_on_the_same_partitions_count_each_record_once(rig):
    loops = [rig.loop, rig.new_loop()]
    for turn in range(6):
        rig.send(events(a=20), partition=turn % 2)
        for loop in loops[:: 1 if turn % 3 else -1]:
            loop.run_once(0)
    assert counts_of(rig.settle()) == {"a": 120}
    assert sum(loop.reports[0].throughput.records for loop in loops) == 120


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


def test_new_edges_of_the_same_shape_never_read_old_counts(rig):
    def split_at(edge):
        return fitted({}, features={"x": {"edges": [edge], "counts": [50, 50]}})

    rig.restart(split_at(5))
    rig.send([{"x": 7}] * 100)
    assert counts_of(rig.settle()) == {"[5, inf)": 100}
    rig.restart(split_at(9))
    assert counts_of(rig.settle()) == {"(-inf, 9)": 100}
    rig.topic.trim(0, keep=0)
    rig.restart(split_at(8))
    assert rig.settle().events == 0
    rig.restart(split_at(5))
    assert counts_of(rig.settle()) == {"[5, inf)": 100}


def test_new_thresholds_shares_and_windows_keep_the_counts(rig):
    rig.send(events(a=80, b=20))
    assert rig.settle().comparison.features[0].band == "severe"
    rig.topic.trim(0, keep=0)
    rig.restart(bands={"moderate": 0.3, "severe": 0.5}, windows=[{"size": "1m"}, {"size": "30s"}])
    rig.settle()
    assert [(w.status, w.comparison.features[0].band) for w in rig.report.windows] == [("ok", "moderate")] * 2
    rig.restart(fitted({"x": ["a"] * 80 + ["b"] * 20}))
    assert rig.settle().comparison.features[0].psi == 0


def test_refitting_categories_in_another_order_keeps_the_counts(rig):
    rig.send(events(a=20, b=80))
    rig.settle()
    rig.topic.trim(0, keep=0)
    rig.restart(fitted({"x": ["a"] * 20 + ["b"] * 80}))
    assert rig.settle().comparison.features[0].psi == 0


def test_records_deleted_unread_lower_coverage_and_are_counted(rig):
    rig.settle()
    rig.wait(5)
    rig.send(events(a=30))
    rig.wait(5)
    rig.send(events(b=100))
    rig.topic.trim(0, keep=100)
    window = rig.settle()
    assert (window.status, counts_of(window), rig.report.throughput.lost) == ("partial", {"b": 100}, 30)
    assert window.coverage == 49 / 60


def test_a_recreated_topic_starts_new_counts(rig):
    rig.send(events(a=100))
    rig.settle()
    fresh = MemoryTopic(2)
    rig.topic.id, rig.topic.logs = fresh.id, fresh.logs
    rig.send(events(b=150))
    window = rig.settle()
    assert (window.status, counts_of(window)) == ("partial", {"b": 150})


def test_an_added_partition_is_read_from_its_start(rig):
    rig.send(events(a=100))
    rig.settle()
    rig.topic.logs.append([])
    rig.topic.starts.append(0)
    rig.send(events(b=7), partition=2)
    assert counts_of(rig.settle()) == {"a": 100, "b": 7}


def test_a_failed_write_is_read_again_and_counted_once(rig, monkeypatch):
    def refuse(*_):
        raise ServiceError("The disk is full.")

    rig.settle()
    rig.send(events(a=100))
    with monkeypatch.context() as patch:
        patch.setattr(rig.store, "commit", refuse)
        rig.settle()
    assert rig.report.problem == "The disk is full."
    assert counts_of(rig.settle()) == {"a": 100}
    assert (rig.report.problem, rig.report.throughput.records) == (None, 100)


def test_expired_panes_are_deleted_and_so_are_those_of_old_bins(rig):
    rig.restart(NUMBERS, history="0")
    rig.send(events(a=1))
    rig.settle()
    rig.restart(history="0")
    for _ in range(50):
        rig.send(events(a=1))
        rig.settle(20)
    assert stored_panes(rig) <= 8 + 2, "the hour is kept for alerts, under both bins"


def test_a_window_may_be_the_newest_panes_that_hold_enough_events(rig):
    rig.restart(windows=[{"size": "1m", "events": 150}])
    for sent in (events(a=100), events(b=100), events(a=60)):
        rig.send(sent)
        window = rig.settle(10)
    assert (counts_of(window), window.start_ms) == ({"b": 100, "a": 60}, START_MS + 10_000)
    assert rig.settle(45).events == 60


def test_a_window_is_compared_with_itself_a_day_earlier(rig):
    rig.restart(windows=[{"size": "1h", "compare_to": ["1d", "1w"]}])
    rig.send(events(a=90, b=10))
    assert rig.settle(60).earlier == {}
    rig.wait(DAY_S - 60)
    rig.send(events(a=180, b=20))
    rig.settle(60)
    scrape = rig.scrape()
    assert scrape.value("index") == pytest.approx(0.878890, abs=1e-6)
    assert [(s.labels["ago"], s.value) for s in scrape.samples("earlier_index")] == [("1d", 0)]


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


def test_events_in_no_known_segment_are_pointed_out(tmp_path, caplog):
    rig = Rig(tmp_path, NUMBERS)
    rig.send([{"x": 1}] * 100)
    rig.settle()
    assert "no known segment of 's'" in caplog.text
