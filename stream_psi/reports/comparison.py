"""Compares a whole data set with a baseline, for `compare` and for Python."""

from collections.abc import Iterable

import numpy as np

from stream_psi.baseline.build import check_features, warn_of_invalid
from stream_psi.baseline.count import count
from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.config.rules import Rules
from stream_psi.errors import InputError
from stream_psi.evaluator.compare import compare
from stream_psi.evaluator.results import Comparison
from stream_psi.events.columns import Columns


def compare_chunks(baseline: FrozenBaseline, chunks: Iterable[Columns], rules: Rules) -> Comparison:
    check_features(baseline, rules.feature_thresholds)
    counts = np.zeros(baseline.layout.size, np.int64)
    for chunk in chunks:
        counts += count(baseline, chunk)[0]
    if not counts.any():
        raise InputError("The data has no rows, so there is nothing to compare.")
    comparison = compare(baseline, counts, rules)
    for result in comparison.features:
        if result.invalid_ratio:
            warn_of_invalid(result.feature, result.bins[-1].count, "data")
    return comparison
