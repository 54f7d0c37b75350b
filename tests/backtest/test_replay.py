import math
from collections import Counter

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_psi.backtest.binned import Binned
from stream_psi.backtest.replay import USUAL_WINDOWS, replay
from stream_psi.backtest.thresholds import Suggestion, as_yaml
from stream_psi.config.monitor import WindowSettings
from stream_psi.config.rules import Rules, Thresholds
from stream_psi.errors import InputError
from tests.support.counting import fitted

HALVES = fitted({"x": ["a", "b"] * 5000})
MINUTE, DAY = 60_000, 86_400_000


def replayed(times, bins, every_ms=None, min_events=100, **window):
    events = Binned(
        np.asarray(times), np.zeros(len(times), np.uint8), (np.asarray(bins, np.uint8),), 0, (), np.zeros(0)
    )
    return replay(HALVES, Rules(min_events=min_events), WindowSettings(**window), events, every_ms)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    st.lists(st.tuples(st.integers(-20_000, 40_000), st.integers(0, 1)), min_size=1, max_size=60).map(sorted),
    st.integers(1, 8),
    st.integers(1, 10),
    st.none() | st.integers(2, 6),
)
def test_every_window_equals_a_plain_recount(events, size, every, enough):
    result = replayed(*zip(*events, strict=True), every * 1000, 2, size=f"{size}s", step="1s", events=enough)
    listed, psi = [], []
    for end in range(-20 // every * every * 1000, events[-1][0] + every * 1000 + 1, every * 1000):
        for start in range(end - 1000, end - size * 1000 - 1, -1000):
            inside = Counter(bin for time, bin in events if start <= time < end)
            if enough and inside.total() >= enough:
                break
        listed += [(start, end, inside.total())] if inside else []
        if inside.total() >= 2:
            shares = [inside[bin] / inside.total() or 0.0001 for bin in (0, 1)]
            psi.append(sum((share - 0.5) * math.log(share / 0.5) for share in shares))
    spans = result.spans
    assert list(zip(spans.start_ms, spans.end_ms, spans.events, strict=True)) == listed
    assert result.whole[0].psi.tolist() == pytest.approx(psi)


def test_a_short_step_over_years_is_judged_less_often_and_misses_no_event():
    times = np.concatenate([[-2_208_988_800_000], np.arange(0, 730 * DAY, 30 * MINUTE)])
    result = replayed(times, np.zeros(len(times)), size="5m")
    assert result.every_ms == 5 * MINUTE
    assert result.spans.events.sum() == len(times) == len(result.spans.end_ms)
    assert len(replayed(times, np.zeros(len(times)), size="24h").spans.end_ms) <= USUAL_WINDOWS
    with pytest.raises(InputError, match="longer --every"):
        replayed(times, np.zeros(len(times)), 5000, size="5m")


def test_a_batch_window_has_one_row_for_each_batch():
    times = np.concatenate(
        [start + np.arange(size) * 3000 for start, size in ((0, 400), (DAY, 50), (DAY + 19 * MINUTE, 200))]
    )
    result = replayed(times, np.arange(len(times)) % 2, batch={"gap": "15m"})
    assert result.spans.events.tolist() == [400, 50, 200]
    assert result.spans.start_ms.tolist() == [0, DAY, DAY + 19 * MINUTE]
    assert result.judged.tolist() == [0, 2]


@pytest.mark.parametrize(
    "name", ["age", "no", "1.0", "a: b #c", "line\nbreak", "收入", "[x], {y}", "*x'\"", "\x1b[31m"]
)
def test_suggested_yaml_keeps_any_feature_name(name):
    text = as_yaml({name: Suggestion(0.01, "1h", Thresholds(0.02, 0.05))})
    assert yaml.safe_load(text) == {"features": {name: {"bands": {"moderate": 0.02, "severe": 0.05}}}}
