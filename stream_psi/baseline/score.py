"""Works out a model's mean score in each bin of each feature, which stands in for a scorecard's points."""

import numpy as np
from msgspec.structs import replace

from stream_psi.baseline.bins import NumericBins
from stream_psi.baseline.frozen import Feature, FrozenBaseline
from stream_psi.baseline.spec import Spec
from stream_psi.errors import InputError
from stream_psi.events.columns import Column, Columns, Floats, as_numbers

# The mean of fewer rows says too little about the events that may move into their bin.
_LEAST_ROWS = 10


def with_score_means(
    baseline: FrozenBaseline, columns: Columns, weights: Floats | None, spec: Spec
) -> FrozenBaseline:
    """Returns the baseline with `score_means` for each feature that has data and no `points`."""
    if spec.score is None:
        return baseline
    name, given = spec.score.feature, spec.features or {}
    scores = as_numbers(columns[name]).values
    scored = np.isfinite(scores)
    if name in given:
        scored &= ~np.isin(scores, given[name].special)
    if not scored.any():
        raise InputError(
            f"The score {name!r} holds no numbers. `score` must name the model's numeric output."
        )
    weights = scored * (1.0 if weights is None else weights)
    weighted_scores = np.where(scored, scores, 0) * weights
    features = (
        feature
        if feature.points or (feature.name in given and given[feature.name].counts)
        else replace(feature, score_means=_means(feature, columns[feature.name], weighted_scores, weights))
        for feature in baseline.features
    )
    return replace(baseline, features=tuple(features), score=name)


def _means(
    feature: Feature, column: Column, weighted_scores: Floats, weights: Floats
) -> tuple[float | None, ...]:
    """Returns `mean[bin]`. An interval with too few rows takes its neighbours' mean, and any other bin has none."""
    placed, size = feature.bins.place(column).astype(np.intp), len(feature.bins.labels)
    known = np.bincount(placed[weights > 0], minlength=size) >= _LEAST_ROWS
    means = np.full(size, np.nan)
    means[known] = (
        np.bincount(placed, weighted_scores, size)[known] / np.bincount(placed, weights, size)[known]
    )
    if isinstance(feature.bins, NumericBins) and len(at := np.flatnonzero(known[: feature.bins.intervals])):
        means[: feature.bins.intervals] = np.interp(np.arange(feature.bins.intervals), at, means[at])
    # Ten digits keep the baseline's hash the same whatever the order of the rows.
    return tuple(float(f"{mean:.10g}") if np.isfinite(mean) else None for mean in means)
