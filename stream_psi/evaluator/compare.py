"""Counts against a baseline: every figure for every feature. Live and offline results both come from here."""

from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from stream_psi.baseline.bins import NumericBins
from stream_psi.baseline.count import events_in
from stream_psi.baseline.frozen import Cells, Feature, FrozenBaseline, Sample
from stream_psi.config.rules import BANDS, Rules
from stream_psi.evaluator import movement
from stream_psi.evaluator.density import density_psi
from stream_psi.evaluator.distances import DISTANCES
from stream_psi.evaluator.psi import Measures, adjusted_psi, measure, noise_floor
from stream_psi.evaluator.results import BinResult, Comparison, FeatureResult, SegmentResult, Verdict
from stream_psi.events.columns import Ints


def compare(baseline: FrozenBaseline, counts: Ints, rules: Rules) -> Comparison:
    """`counts[segment, cell]` must hold at least one event."""
    # Row 0 is the whole population, and each segment follows.
    populations = np.vstack([counts.sum(axis=0), counts])
    events = events_in(baseline, populations).tolist()
    if not events[0]:
        raise ValueError("there are no events to compare")
    segments = baseline.segments.labels if baseline.segments else ()
    measured = _measured(baseline, populations, rules)
    results = [
        _feature_result(feature, cells, measured[feature.name], populations[0], events, segments, rules)
        for feature, cells in zip(baseline.features, baseline.cells, strict=True)
    ]
    results.sort(key=lambda result: (-BANDS.index(result.band) if result.band in BANDS else 0, -result.psi))
    return Comparison(events[0], tuple(results))


def rebased(baseline: FrozenBaseline, counts: Ints) -> FrozenBaseline:
    """The same bins, with `counts[segment, cell]` as what is expected. They must hold at least one event."""
    populations = np.vstack([counts.sum(axis=0), counts]) if baseline.segments else counts
    sizes = events_in(baseline, populations).tolist()
    features = []
    for feature, cells in zip(baseline.features, baseline.cells, strict=True):
        whole, *segments = (Sample.of(size, row, cells) for size, row in zip(sizes, populations, strict=True))
        features.append(replace(feature, whole=whole, segments=tuple(segments)))
    return replace(baseline, features=tuple(features))


def _measured(baseline: FrozenBaseline, populations: Ints, rules: Rules) -> dict[str, Measures]:
    """Features of one shape and with the same thresholds go through the formula together."""
    alike = defaultdict(list)
    for feature, cells in zip(baseline.features, baseline.cells, strict=True):
        alike[feature.expected[0].shape, rules.thresholds_of(feature.name)].append((feature, cells))
    measured: dict[str, Measures] = {}
    for ((rows, _), thresholds), group in alike.items():
        expected, sizes = zip(*(feature.expected for feature, _ in group), strict=True)
        counts = np.array([populations[:rows, cells.bins] for _, cells in group])
        together = measure(expected, sizes, counts, thresholds, rules)
        measured |= {feature.name: together.of(at) for at, (feature, _) in enumerate(group)}
    return measured


def _feature_result(
    feature: Feature,
    cells: Cells,
    measures: Measures,
    whole: Ints,
    events: list[int],
    segments: tuple[str, ...],
    rules: Rules,
) -> FeatureResult:
    known, psi, p_value = measures.known.tolist(), measures.psi.tolist(), measures.p_value.tolist()
    bands: list[Verdict] = [
        BANDS[band] if known[row] and events[row] >= rules.min_events else "insufficient_data"
        for row, band in enumerate(measures.band.tolist())
    ]
    dof, scale = int(measures.dof[0]), float(measures.scale[0])
    expected, actual = measures.expected[0], measures.actual[0]
    figures = (array.tolist() for array in (whole[cells.bins], expected, actual, measures.contributions[0]))
    bins = tuple(map(BinResult, feature.bins.labels, feature.whole.counts, *figures))
    shift, direction = movement.shift_and_direction(feature, expected, actual, bands[0])
    leading = movement.drivers(bins)
    distances = {name: DISTANCES[name](feature, expected, actual) for name in rules.distances}
    parts = tuple(
        SegmentResult(name, events[row], psi[row], bands[row], p_value[row])
        if known[row]
        else SegmentResult(name, events[row], None, bands[row], None)
        for row, name in enumerate(segments if feature.segments else (), 1)
    )
    return FeatureResult(
        feature=feature.name,
        psi=psi[0],
        band=bands[0],
        p_value=p_value[0],
        noise_floor=noise_floor(dof, scale, rules.alpha),
        adjusted_psi=adjusted_psi(psi[0], dof, scale),
        missing_ratio=bins[feature.bins.missing].ratio,
        invalid_ratio=bins[-1].ratio if isinstance(feature.bins, NumericBins) else None,
        out_of_range_ratio=int(whole[cells.out_of_range]) / events[0] if feature.range else None,
        shift=shift,
        direction=direction,
        score_shift=movement.score_shift(feature, expected, actual),
        density_psi=_density(feature, whole[cells.grid]),
        distances={name: value for name, value in distances.items() if value is not None},
        drivers=tuple(bin.label for bin in leading),
        summary=movement.summary(
            bands[0], direction, leading, parts, small_baseline=feature.whole.size < events[0]
        ),
        thresholds=rules.thresholds_of(feature.name),
        bins=bins,
        segments=parts,
    )


def _density(feature: Feature, counts: Ints) -> float | None:
    if feature.grid is None or not isinstance(feature.bins, NumericBins):
        return None
    whole = feature.whole
    size = whole.size * sum(whole.counts[: feature.bins.intervals]) / sum(whole.counts)
    return density_psi(feature.grid, np.array(whole.grid_counts), size, counts.astype(np.float64))
