"""One monitor's way in: records are decoded, checked and tallied, and become advances for the store."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_psi.accumulator.pane_counter import PaneCounter
from stream_psi.config.services import RegistrySettings
from stream_psi.consumer.client import Records
from stream_psi.consumer.watermarks import WatermarkTracker
from stream_psi.decoding.decoded import REASONS as DECODING_REASONS
from stream_psi.decoding.decoder import Decoder
from stream_psi.evaluator.results import Throughput
from stream_psi.events import time_checks
from stream_psi.events.columns import Indices, take
from stream_psi.logs import Throttle
from stream_psi.monitor import Monitor
from stream_psi.store.series import Checkpoint, PaneSeries, SeriesState, kept_from

log = logging.getLogger(__name__)

REASONS = {**DECODING_REASONS, **time_checks.REASONS}


@dataclass
class _Cohort:
    """Tracks that stand at the same offsets. A cohort that is `ahead` has counted some of what comes next."""

    tracks: list[PaneSeries]
    offsets: Mapping[int, int]
    ahead: bool
    tally: PaneCounter
    last_event_ms: int
    kept_from: Mapping[int, int] = field(default_factory=dict)
    counted: int = 0
    rejected: Counter[str] = field(default_factory=Counter)


class Ingestor:
    """`throughput` moves only when counts are stored, so records that are read again are not counted twice."""

    def __init__(self, monitor: Monitor, registry: RegistrySettings | None, throttle: Throttle) -> None:
        self.monitor = monitor
        self.throughput = Throughput(0, dict.fromkeys(REASONS, 0), 0)
        self._decoder = Decoder(monitor.settings, monitor.baseline.columns, registry)
        self._throttle = throttle
        self._cohorts: list[_Cohort] = []

    def begin(self, states: Mapping[PaneSeries, SeriesState], positions: Mapping[int, int]) -> None:
        """Drops what was tallied. The records that follow start at `positions`."""
        offsets = {track: {p: state.offsets[p] for p in positions} for track, state in states.items()}
        self._regroup(offsets, positions, max(state.last_event_ms or 0 for state in states.values()))

    def add(self, records: Records, now_ms: int) -> None:
        for cohort in self._cohorts:
            unseen = records.since(cohort.offsets) if cohort.ahead else records
            if unseen.values:
                self._tally(cohort, unseen, now_ms)

    def advances(self, positions: Mapping[int, int], progress: WatermarkTracker) -> list[Checkpoint]:
        """All that was added, which must be every record below `positions`."""
        advances = []
        for cohort in self._cohorts:
            after = {p: max(offset, positions[p]) for p, offset in cohort.offsets.items()}
            read_through = progress.read_through(after)
            advances += [
                Checkpoint(
                    track,
                    cohort.offsets,
                    after,
                    read_through,
                    cohort.tally.panes[track.step_ms],
                    last_event_ms=cohort.last_event_ms,
                    kept_from_ms=cohort.kept_from.get(track.step_ms, 0),
                )
                for track in cohort.tracks
            ]
        return advances

    def stored(self, advances: Sequence[Checkpoint], positions: Mapping[int, int]) -> None:
        # Cohorts further back are reading, for a new window, what the foremost has counted already.
        foremost = max(self._cohorts, key=lambda cohort: sum(cohort.offsets.values()))
        self.throughput = self.throughput.plus(foremost.counted, foremost.rejected)
        self._regroup(
            {advance.track: advance.after for advance in advances}, positions, foremost.last_event_ms
        )

    def _regroup(
        self,
        offsets: Mapping[PaneSeries, Mapping[int, int]],
        positions: Mapping[int, int],
        last_event_ms: int,
    ) -> None:
        self._cohorts = []
        for track, own in offsets.items():
            if cohort := next((cohort for cohort in self._cohorts if cohort.offsets == own), None):
                cohort.tracks.append(track)
            else:
                tally = PaneCounter(self.monitor.baseline)
                self._cohorts.append(_Cohort([track], own, own != positions, tally, last_event_ms))

    def _tally(self, cohort: _Cohort, records: Records, now_ms: int) -> None:
        decoded = self._decoder.decode(records.values)
        stamps = records.timestamps_ms[decoded.messages]
        times = stamps if decoded.times_ms is None else decoded.times_ms
        wrong = time_checks.invalid_times(times, stamps, now_ms, self.monitor.settings.max_skew.ms)
        good = ~np.logical_or.reduce(list(wrong.values()))

        cohort.last_event_ms = min(int(times[good].max(initial=cohort.last_event_ms)), now_ms)
        cohort.kept_from = {
            track.step_ms: kept_from(track.keep_ms, track.step_ms, now_ms, cohort.last_event_ms)
            for track in cohort.tracks
        }
        expired = good & (times < min(cohort.kept_from.values()))
        wrong["old_time"] |= expired
        good &= ~expired

        columns = decoded.columns
        if not good.all():
            columns, times = {name: take(column, good) for name, column in columns.items()}, times[good]
        cohort.tally.add(columns, times.astype(np.int64, copy=False), cohort.kept_from)
        cohort.counted += len(times)
        for reason, messages in decoded.rejected.items():
            self._reject(cohort, reason, messages, records)
        for reason, mask in wrong.items():
            self._reject(cohort, reason, decoded.messages[mask], records)

    def _reject(
        self, cohort: _Cohort, reason: str, messages: Sequence[int] | Indices, records: Records
    ) -> None:
        cohort.rejected[reason] += len(messages)
        if len(messages) and reason != "filtered" and self._throttle.allows((self.monitor.name, reason)):
            partition, offset = (places[messages[0]] for places in records.locate())
            log.warning(
                "%s: rejected the record at partition %d, offset %d (%s, %d so far): %s. "
                "`stream-psi check` can say more.",
                *(self.monitor.name, partition, offset, reason),
                self.throughput.rejected[reason] + cohort.rejected[reason],
                REASONS[reason],
            )
