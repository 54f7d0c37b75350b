import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest

from stream_psi.clock import HOUR_MS
from stream_psi.errors import InputError, ServiceError
from stream_psi.store.series import Checkpoint, PaneSeries, unpack
from stream_psi.store.store import OffsetConflict, Store
from tests.support import free_port

NOW = 1_893_456_000_000
TRACK = PaneSeries("m", "bins", "source", "topic", step_ms=1000, keep_ms=60_000)
ONE = np.array([[1, 0, 2**40]])


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/state.db"
    return "postgresql+psycopg://" + request.getfixturevalue("postgres").partition("://")[2]


@pytest.fixture
def store(url):
    with closing(Store(url)) as store:
        store.register(TRACK, NOW, NOW, NOW)
        store.advance([Checkpoint(TRACK, {}, {0: 0, 1: 0})], NOW)
        yield store


def panes(store, track=TRACK):
    return {start: unpack(packed, ONE.shape).tolist() for start, packed in store.panes(track, (0, 2 * NOW))}


def test_a_writer_that_was_overtaken_changes_nothing(store):
    other = replace(TRACK, step_ms=5000)
    store.register(other, NOW, NOW, NOW)
    store.advance([Checkpoint(TRACK, {0: 0}, {0: 5}, panes={NOW: ONE})], NOW)
    stale = Checkpoint(TRACK, {0: 0, 1: 0}, {0: 9, 1: 9}, panes={NOW: ONE})
    with pytest.raises(OffsetConflict):
        store.advance([Checkpoint(other, {}, {0: 9}, panes={NOW: ONE}), stale], NOW)
    assert (panes(store), panes(store, other)) == ({NOW: ONE.tolist()}, {})
    assert store.states([TRACK])[TRACK].offsets == {0: 5, 1: 0}


def test_racing_writers_add_once_for_each_offset(store, url):
    def write(partition):
        with closing(Store(url)) as own:
            while (at := own.states([TRACK])[TRACK].offsets[partition]) < 30:
                with suppress(OffsetConflict):
                    own.advance(
                        [Checkpoint(TRACK, {partition: at}, {partition: at + 1}, panes={NOW: ONE})], NOW
                    )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [0, 0, 1, 1]))
    assert panes(store) == {NOW: (ONE * 60).tolist()}


def test_replicas_may_create_the_store_at_the_same_moment(url):
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(Store, [url] * 4))
    assert [store.hourly_tracks("m") for store in stores] == [[]] * 4
    for store in stores:
        store.close()


def test_expiry_removes_old_panes_and_then_a_track_that_is_out_of_use(store):
    live = replace(TRACK, bins="new")
    store.register(live, NOW, NOW, NOW)
    store.advance([Checkpoint(TRACK, {}, {}, panes={NOW: ONE, NOW + 30_000: ONE})], NOW)
    for later, left in [(61_000, [NOW + 30_000]), (25 * HOUR_MS, [])]:
        store.advance([Checkpoint(live, {}, {}, last_event_ms=NOW + later)], NOW + later)
        store.expire(NOW + later)
        assert list(panes(store)) == left
    with pytest.raises(OffsetConflict):
        store.states([TRACK])


def test_a_newer_format_is_refused_untouched(tmp_path):
    path = tmp_path / "state.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "create table stream_psi_format (version); insert into stream_psi_format values (2)"
        )
    before = path.read_bytes()
    with pytest.raises(ServiceError, match="format version 2, from a newer release"):
        Store(f"sqlite:///{path}")
    assert path.read_bytes() == before


@pytest.mark.parametrize("password", ["hunter2", "a@hunter2", "a@hunter2/b", "a@b:hunter2"])
def test_a_database_error_never_shows_the_password(password):
    with pytest.raises((ServiceError, InputError)) as error:
        Store(f"postgresql+psycopg://user:{password}@127.0.0.1:{free_port()}/drift")
    assert "hunter2" not in str(error.value)
