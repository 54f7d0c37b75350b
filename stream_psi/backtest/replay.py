"""Slides one of a monitor's windows over a file's events, and judges it as the live monitor would."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stream_psi.backtest.binned import Binned
from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.config.monitor import WindowSettings
from stream_psi.config.rules import Rules
from stream_psi.errors import InputError
from stream_psi.evaluator.psi_series import PsiSeries, series
from stream_psi.evaluator.window import newest_holding
from stream_psi.events.columns import Floats, Indices, Ints

# By default a window is judged less often than at every step, rather than more times than this.
USUAL_WINDOWS = 20_000
MAX_WINDOWS = 2_000_000
MAX_RESULTS = 20_000_000


@dataclass(frozen=True)
class Spans:
    """Window i holds the events from number `first[i]` up to `stop[i]`.

    `coverage[i]` is the share of it that lies between the file's first event and its last.
    """

    start_ms: Ints
    end_ms: Ints
    first: Indices
    stop: Indices
    coverage: Floats

    @property
    def events(self) -> Ints:
        return np.asarray(self.stop - self.first, np.int64)


@dataclass(frozen=True)
class Replay:
    """A window at each multiple of `every_ms` at which it holds any event.

    `whole` has a series for each feature, and all are at the same windows: those that hold `min_events`.
    `others` has those of the segments and of each `compare_to`.
    """

    window: WindowSettings
    every_ms: int
    spans: Spans
    whole: tuple[PsiSeries, ...]
    others: tuple[PsiSeries, ...]

    @property
    def judged(self) -> Indices:
        return self.whole[0].at


def replay(
    baseline: FrozenBaseline, rules: Rules, window: WindowSettings, events: Binned, every_ms: int | None
) -> Replay:
    panes = _OccupiedPanes(events.times_ms, window)
    every_ms = -(-every_ms // window.step_ms) * window.step_ms if every_ms else panes.usual_every_ms()
    spans = panes.spans(panes.ends(every_ms))
    judged = np.flatnonzero(spans.events >= rules.min_events)
    _check_size(window, len(judged) * len(baseline.features) * (1 + len(window.compare_to)), MAX_RESULTS)
    others = [*_by_segment(baseline, rules, window, events, spans)]
    for ago in window.compare_to:
        then = panes.spans(spans.end_ms - ago.ms)
        at = judged[((then.events >= rules.min_events) & (then.coverage == 1))[judged]]
        now_sums, then_sums = (_Sums(own.first[at], own.stop[at]) for own in (spans, then))
        for feature, bins in zip(baseline.features, events.bins, strict=True):
            expected, counts = (sums.of(bins, len(feature.bins.labels)) for sums in (then_sums, now_sums))
            others.append(
                replace(series(feature.name, at, expected, then.events[at], counts, rules), against=ago.text)
            )
    return Replay(window, every_ms, spans, whole_series(baseline, rules, events, spans), tuple(others))


def whole_series(
    baseline: FrozenBaseline, rules: Rules, events: Binned, spans: Spans
) -> tuple[PsiSeries, ...]:
    at = np.flatnonzero(spans.events >= rules.min_events)
    sums = _Sums(spans.first[at], spans.stop[at])
    return tuple(
        series(f.name, at, f.whole.counts, f.whole.size, sums.of(bins, len(f.bins.labels)), rules)
        for f, bins in zip(baseline.features, events.bins, strict=True)
    )


def _by_segment(
    baseline: FrozenBaseline, rules: Rules, window: WindowSettings, events: Binned, spans: Spans
) -> Iterator[PsiSeries]:
    results = 0
    for index, name in enumerate(baseline.segments.labels if baseline.segments else ()):
        own = np.flatnonzero(events.segment == index)
        first, stop = np.searchsorted(own, spans.first), np.searchsorted(own, spans.stop)
        at = np.flatnonzero(stop - first >= rules.min_events)
        results += len(at) * len(baseline.features)
        _check_size(window, results, MAX_RESULTS)
        sums = _Sums(first[at], stop[at])
        for feature, bins in zip(baseline.features, events.bins, strict=True):
            if len(at) and feature.segments and (sample := feature.segments[index]).size:
                counts = sums.of(bins[own], len(feature.bins.labels))
                yield replace(
                    series(feature.name, at, sample.counts, sample.size, counts, rules), segment=name
                )


def _check_size(window: WindowSettings, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"The {window.name} window would give {size:,} results or more, and the limit is {limit:,}. "
            "Judge it less often with a longer --every, or use a shorter file."
        )


class _OccupiedPanes:
    """Only the panes that hold events, so that a row dated a century early costs one pane."""

    def __init__(self, times_ms: Ints, window: WindowSettings) -> None:
        self._window = window
        starts = times_ms // window.step_ms * window.step_ms
        changes = np.flatnonzero(starts[1:] != starts[:-1]) + 1
        self._events_before = np.concatenate([[0], changes, [len(starts)]])
        self._starts = starts[self._events_before[:-1]]
        # No event falls on the very edge of an export, but a long pane may be mostly outside it.
        margin_ms = window.size.ms // 10
        self._covered = (
            max(starts[0], times_ms[0] - margin_ms),
            min(starts[-1] + window.step_ms, times_ms[-1] + margin_ms),
        )

    def usual_every_ms(self) -> int:
        """The step, or its least multiple that divides the size and gives `USUAL_WINDOWS` or fewer."""
        step_ms, size_ms = self._window.step_ms, self._window.size.ms
        # No stride much shorter than this can do, since it divides the same stretches of time.
        least_ms = self._new_ends(step_ms)[1].sum() * step_ms // (2 * USUAL_WINDOWS)
        strides = (ms for ms in range(step_ms, size_ms, step_ms) if ms >= least_ms and size_ms % ms == 0)
        return next((ms for ms in strides if self._new_ends(ms)[1].sum() <= USUAL_WINDOWS), size_ms)

    def ends(self, every_ms: int) -> Ints:
        first, number = self._new_ends(every_ms)
        _check_size(self._window, int(number.sum()), MAX_WINDOWS)
        multiples = np.repeat(first - (np.cumsum(number) - number), number) + np.arange(number.sum())
        return np.asarray(multiples * every_ms)

    def spans(self, end_ms: Ints) -> Spans:
        start_ms = end_ms - self._window.size.ms
        stop = np.searchsorted(self._starts, end_ms)
        if self._window.events:
            oldest = newest_holding(self._events_before, stop, self._window.events)
            start_ms = np.where(oldest < 0, start_ms, np.maximum(start_ms, self._starts[oldest]))
        first = np.searchsorted(self._starts, start_ms)
        inside = np.minimum(end_ms, self._covered[1]) - np.maximum(start_ms, self._covered[0])
        coverage = np.maximum(inside, 0) / (end_ms - start_ms)
        return Spans(start_ms, end_ms, self._events_before[first], self._events_before[stop], coverage)

    def _new_ends(self, every_ms: int) -> tuple[Ints, Ints]:
        """For each pane, the first and the number of the multiples of `every_ms` that it is the oldest to fill."""
        first = self._starts // every_ms + 1
        last = np.minimum((self._starts + self._window.size.ms) // every_ms, first[-1])
        first[1:] = np.maximum(first[1:], last[:-1] + 1)
        return first, np.maximum(last - first + 1, 0)


class _Sums:
    """Counts the bins of many overlapping runs of events, with one pass over the events."""

    def __init__(self, first: Indices, stop: Indices) -> None:
        cuts, places = np.unique(np.concatenate([[0], first, stop]), return_inverse=True)
        self._cuts = len(cuts)
        self._first, self._stop = np.split(places[1:], 2)
        self._next_cut = np.repeat(np.arange(1, len(cuts)), np.diff(cuts))

    def of(self, bins: Indices, width: int) -> Ints:
        """`counts[run, bin]` from `bins[event]`."""
        keys = self._next_cut * width
        keys += bins[: len(keys)]
        before = np.bincount(keys, minlength=self._cuts * width).reshape(self._cuts, width)
        np.cumsum(before, axis=0, out=before)
        return np.asarray(before[self._stop] - before[self._first], np.int64)
