import math
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_psi.events.columns import NumericColumn, from_values
from stream_psi.events.times import times_ms

NOON_MS = 1_767_268_800_000


@pytest.mark.parametrize(
    ("value", "unit"),
    [
        ("2026-01-01T12:00:00Z", None),
        ("2026-01-01t12:00:00z", None),
        ("2026-01-01T07:00:00.000000000-0500", None),
        (" 2026-01-01 12:00:00 UTC", None),
        ("2026-01-01 20:00", "s"),
        ("20260101T120000Z", None),
        (datetime(2026, 1, 1, 12, tzinfo=UTC), None),
        (np.datetime64("2026-01-01T20:00:00.000000000"), None),
        (NOON_MS / 1000, "s"),
        (str(NOON_MS), "ms"),
        (NOON_MS * 10**6, "ns"),
    ],
)
def test_one_moment_is_read_from_each_way_of_writing_it(value, unit):
    assert times_ms(from_values([value]), unit, "Asia/Shanghai").tolist() == [NOON_MS]
    assert times_ms(from_values([value, "soon"]), unit, "Asia/Shanghai")[0] == NOON_MS


def test_a_date_is_its_midnight():
    assert times_ms(from_values([date(1970, 1, 2), "1970-01-02"]), None).tolist() == [86_400_000] * 2


@pytest.mark.parametrize("value", [None, "", "01/02/2026", "2026-13-01T00:00", True, [1], math.inf, 10**400])
def test_anything_else_is_unreadable(value):
    assert np.isnan(times_ms(from_values([value]), "s")).all()


def test_a_number_is_unreadable_without_a_unit():
    # The text would also read as a date in 1701.
    for column in (NumericColumn(np.array([1.7e12])), from_values([NOON_MS]), from_values(["1701011200000"])):
        assert np.isnan(times_ms(column, None)).all()


@given(
    st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)), min_size=1),
    st.sampled_from([None, UTC, timezone(timedelta(hours=5.5))]),
)
def test_a_uniform_column_and_a_mixed_one_agree_with_datetime(moments, offset):
    moments = [moment.replace(tzinfo=offset, fold=0) for moment in moments]
    local = ZoneInfo("America/New_York")
    expected = [round(m.replace(tzinfo=offset or local).timestamp() * 1e6) / 1e3 for m in moments]
    texts = [moment.isoformat() for moment in moments]
    for values in (moments, texts, [*texts, None]):
        assert times_ms(from_values(values), None, local.key)[: len(moments)].tolist() == expected
