"""Reads one topic for all of its monitors: poll for a second, store, report, and again.

Whatever goes wrong, the remedy is the same: drop what was read, and go on from the stored offsets.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from stream_psi.clock import Clock
from stream_psi.config.services import RegistrySettings
from stream_psi.consumer.client import Client, PositionLost, Records, Topic
from stream_psi.consumer.watermarks import WatermarkTracker
from stream_psi.errors import InputError, ServiceError
from stream_psi.evaluator.hints import hints
from stream_psi.events.time_checks import MAX_AHEAD_MS
from stream_psi.logs import Throttle
from stream_psi.monitor import Monitor
from stream_psi.pipeline.ingestor import Ingestor
from stream_psi.pipeline.offsets import resolve_offsets
from stream_psi.pipeline.window_evaluator import WindowEvaluator, unknown
from stream_psi.store.series import PaneSeries, SeriesState
from stream_psi.store.store import OffsetConflict, Store

log = logging.getLogger(__name__)

# Decoding has a cost for each batch, so small polls are gathered until there are this many records or polls.
_BATCH_RECORDS = 2000
_BATCH_POLLS = 8
_REST_S = 0.1
_RETRY_S = 1.0
_EXPIRE_EVERY_S = 10
_MAX_SETBACK_MS = MAX_AHEAD_MS // 2


class TopicLoop:
    """`reports` and `last_run_s` may be read from any thread, and `stop` set. All else belongs to one thread."""

    def __init__(
        self,
        monitors: Sequence[Monitor],
        connect: Callable[[], Client],
        store: Store,
        registry: RegistrySettings | None,
        clock: Clock,
    ) -> None:
        self._connect, self._store, self._clock = connect, store, clock
        self._throttle = Throttle(clock.steady_s)
        self.intakes = [Ingestor(monitor, registry, self._throttle) for monitor in monitors]
        self.reports = tuple(unknown(intake.monitor, intake.throughput) for intake in self.intakes)
        self.last_run_s = self._expired_s = clock.steady_s()
        self.stop = threading.Event()
        self._name = monitors[0].settings.topic
        self._epoch_ms = self._clock_epoch_ms()
        self._client: Client | None = None
        self._topic: Topic | None = None
        self._placed = False
        self._watches: list[WindowEvaluator] = []
        self._progress = WatermarkTracker()
        self._ends: dict[int, int] = {}

    def open(self) -> None:
        """Connects and loads the state. Unlike `run_once`, it raises if a service cannot be used."""
        with suppress(PositionLost, OffsetConflict):
            self._resume()
            self._publish()

    def run(self) -> None:
        while not self.stop.is_set():
            # Each turn ends just after a whole second, which is where panes end.
            if not self.run_once((1010 - self._clock.now_ms() % 1000) / 1000):
                self.stop.wait(_RETRY_S)
        self.close()

    def run_once(self, read_for_s: float) -> bool:
        """Reads, stores and reports once. Never raises, and says whether every service could be used."""
        try:
            self._check_clock()
            client = self._client if self._client and self._placed else self._resume()
            self._read(client, self._clock.steady_s() + read_for_s)
            self._store_counts(client)
            self._publish()
        except (PositionLost, OffsetConflict):
            self._placed = False
            self.stop.wait(_REST_S)
        except Exception as error:
            self._fail(error)
            return False
        finally:
            self.last_run_s = self._clock.steady_s()
        return True

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client, self._placed = None, False

    def _resume(self) -> Client:
        client = self._client = self._client or self._connect()
        topic = client.describe()
        if self._topic is None or topic.id != self._topic.id:
            if self._topic:
                log.warning("Topic %s was recreated. Its windows start again from the new topic.", self._name)
            self._watches = [
                WindowEvaluator(intake.monitor, self._store, topic.id) for intake in self.intakes
            ]
            self._progress, self._ends = WatermarkTracker(), {}
        self._topic = topic
        owned = client.owned(topic.partitions)
        if not owned <= set(topic.partitions):
            raise PositionLost
        states: list[dict[PaneSeries, SeriesState]] = []
        for intake, watch in zip(self.intakes, self._watches, strict=True):
            own, lost = resolve_offsets(
                intake.monitor, watch.tracks, client, topic, owned, self._store, self._clock.now_ms()
            )
            intake.throughput = replace(intake.throughput, lost=intake.throughput.lost + lost)
            states.append(own)
        positions = {p: min(state.offsets[p] for own in states for state in own.values()) for p in owned}
        client.seek(positions)
        for intake, own in zip(self.intakes, states, strict=True):
            intake.begin(own, positions)
        self._placed = True
        log.info("Reading %d of the %d partitions of %s.", len(owned), len(topic.partitions), self._name)
        return client

    def _read(self, client: Client, until_s: float) -> None:
        gathered: list[Records] = []
        done = False
        while not done:
            records = client.poll(max(until_s - self._clock.steady_s(), 0))
            if records:
                gathered.append(records)
            done = self._clock.steady_s() >= until_s or self.stop.is_set()
            enough = (
                len(gathered) >= _BATCH_POLLS or sum(len(part.values) for part in gathered) >= _BATCH_RECORDS
            )
            if gathered and (done or enough):
                self._check_clock()
                batch, gathered = Records.joined(gathered), []
                for intake in self.intakes:
                    intake.add(batch, self._clock.now_ms())

    def _store_counts(self, client: Client) -> None:
        now_ms = self._clock.now_ms()
        # Asked after the reading and before the storing, so that no record of a new topic joins the old one's.
        topic = client.describe()
        if topic != self._topic:
            raise PositionLost
        self._ends = client.end_offsets(topic.partitions)
        positions = client.positions()
        self._progress.note(now_ms, {partition: self._ends[partition] for partition in positions})
        advances = [intake.advances(positions, self._progress) for intake in self.intakes]
        self._store.advance([advance for own in advances for advance in own], now_ms)
        for intake, own in zip(self.intakes, advances, strict=True):
            intake.stored(own, positions)
        self._progress.forget(positions)
        client.commit(positions)
        if self._clock.steady_s() - self._expired_s >= _EXPIRE_EVERY_S:
            self._expired_s = self._clock.steady_s()
            self._store.expire(now_ms)

    def _publish(self) -> None:
        states = self._store.states([track for watch in self._watches for track in watch.tracks])
        reports = tuple(
            watch.report(states, self._ends, intake.throughput, self._clock.now_ms())
            for intake, watch in zip(self.intakes, self._watches, strict=True)
        )
        for before, report in zip(self.reports, reports, strict=True):
            for kind, hint in hints(before, report):
                if self._throttle.allows((report.monitor, kind)):
                    log.warning("%s: %s", report.monitor, hint)
        self.reports = reports

    def _fail(self, error: Exception) -> None:
        expected = isinstance(error, ServiceError | InputError)
        problem = str(error) if expected else f"An unexpected {type(error).__name__} was raised; see the log."
        if self._throttle.allows(problem):
            log.error("%s Trying again; nothing is lost meanwhile.", problem, exc_info=not expected)
        self.close()
        self._ends = {}
        # Other replicas may still be storing counts. If not, the last report goes stale by itself.
        if self._watches:
            with suppress(Exception):
                self._publish()
        self.reports = tuple(replace(report, problem=problem) for report in self.reports)

    def _clock_epoch_ms(self) -> float:
        return self._clock.now_ms() - self._clock.steady_s() * 1000

    def _check_clock(self) -> None:
        # Reading on would reject good events, for ever, as being from the future.
        if (setback_ms := self._epoch_ms - self._clock_epoch_ms()) > _MAX_SETBACK_MS:
            raise ServiceError(
                f"This host's clock has gone back by {setback_ms / 60_000:,.0f} minutes. "
                "Put it right or, if it is right now, restart the monitor."
            )
