"""Reads a file into each monitor's events, keeping of each only its time and its bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stream_psi.baseline.count import segment_of
from stream_psi.errors import InputError
from stream_psi.events import paths
from stream_psi.events.columns import Columns, Floats, Indices, Ints
from stream_psi.events.filters import matches
from stream_psi.monitor import Monitor
from stream_psi.readers.files import Progress, read_chunks, source_name
from stream_psi.readers.names import AbsentColumnError, listed
from stream_psi.readers.options import FileOptions
from stream_psi.readers.row_times import RowTimes


@dataclass(frozen=True)
class Binned:
    """`times_ms[event]` rises. `segment[event]` and `bins[feature][event]` take about a byte each.

    Counts for each pane would take far more, where a short step meets years of data.
    """

    times_ms: Ints
    segment: Indices
    bins: tuple[Indices, ...]
    filtered: int


class _Collector:
    def __init__(self, monitor: Monitor, *, fields: bool, where: bool) -> None:
        self._monitor = monitor
        places = monitor.settings.fields if fields else {}
        self._columns = {
            name: column_at(places[name]) if name in places else name for name in monitor.baseline.columns
        }
        self._where = {column_at(path): values for path, values in monitor.settings.where.items() if where}
        self._parts: list[list[Indices]] = [[] for _ in range(2 + len(monitor.baseline.features))]
        self._filtered = 0

    def wanted(self) -> list[tuple[str, bool]]:
        own = [(self._columns[name], numeric) for name, numeric in self._monitor.baseline.columns.items()]
        return own + [(name, False) for name in self._where]

    def add(self, chunk: Columns, times_ms: Floats) -> None:
        baseline = self._monitor.baseline
        picked = matches(self._where, chunk, len(times_ms))
        self._filtered += len(picked) - int(picked.sum())
        picked &= ~np.isnan(times_ms)
        kept = slice(None) if picked.all() else picked
        times, segments, *bins = self._parts
        times.append(np.floor(times_ms[kept]).astype(np.int64))
        segment: Indices = np.zeros(len(times_ms), np.uint8)
        if baseline.segments:
            segment = segment_of(baseline.segments, chunk[self._columns[baseline.segments.column]])
        segments.append(segment[kept].astype(np.min_scalar_type(baseline.shape[0])))
        for feature, parts in zip(baseline.features, bins, strict=True):
            placed = feature.bins.place(chunk[self._columns[feature.name]])
            parts.append(placed[kept].astype(np.min_scalar_type(len(feature.bins.labels))))

    def finish(self, source: str) -> Binned:
        times = np.concatenate(self._parts.pop(0))
        if not len(times):
            raise InputError(
                f"No row of {source} passes the `where` of monitor {self._monitor.name!r}, on "
                f"{listed(list(self._where))}. Choose another with --monitor, or give --no-where."
            )
        order = slice(None) if (times[:-1] <= times[1:]).all() else np.argsort(times)
        # Popped, so that only one column at a time is held twice.
        segment, *bins = (np.concatenate(self._parts.pop(0))[order] for _ in range(len(self._parts)))
        return Binned(np.asarray(times[order], np.int64), segment, tuple(bins), self._filtered)


def column_at(path: str) -> str:
    """The name under which a file's readers give the value at a config's path.

    >>> column_at('$.loan["amount.usd"][0]')
    'loan.amount.usd[0]'
    """
    steps = paths.readings(path)[-1]
    steps = steps[1:] if steps[0] == paths.MESSAGE and steps[1:] else steps
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")


def read_binned(
    path: Path,
    monitors: Sequence[Monitor],
    times: RowTimes,
    options: FileOptions,
    progress: Progress | None = None,
    *,
    where: bool = True,
) -> list[Binned]:
    """The file may be shaped like the messages, as `fields` says, or have a column under each feature's name."""

    def read(*, fields: bool) -> list[Binned]:
        collectors = [_Collector(monitor, fields=fields, where=where) for monitor in monitors]
        wanted: dict[str, bool | None] = dict.fromkeys(times.columns, None if times.unit else False)
        for name, numeric in (pair for collector in collectors for pair in collector.wanted()):
            wanted[name] = wanted.get(name, True) and numeric
        own_times = replace(times)
        for chunk in read_chunks(path, wanted, options, progress):
            times_ms = own_times.read(chunk)
            for collector in collectors:
                collector.add(chunk, times_ms)
        own_times.check()
        return [collector.finish(source_name(path)) for collector in collectors]

    problems = []
    for fields in (True, False) if path.is_file() and any(m.settings.fields for m in monitors) else (True,):
        try:
            return read(fields=fields)
        except AbsentColumnError as error:
            problems.append(str(error) if fields else f"Without `fields`: {error}")
    if where and any(monitor.settings.where for monitor in monitors):
        problems.append("If the file was filtered already and lacks the columns of `where`, give --no-where.")
    if len(monitors) > 1:
        problems.append("If the file is for only one of the monitors, name it with --monitor.")
    raise InputError("\n".join(problems))
