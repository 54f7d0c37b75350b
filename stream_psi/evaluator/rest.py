"""Judges the rest of a feature on its own, where a value or two hold most of its rows.

Doubling the tenth of a column that is not zero gives a PSI of 0.04 overall, and of 0.4 within that tenth.
"""

import numpy as np

from stream_psi.baseline.frozen import Feature
from stream_psi.config.rules import BANDS, Rules
from stream_psi.evaluator.movement import shift_and_direction
from stream_psi.evaluator.psi import measure
from stream_psi.evaluator.results import RestResult
from stream_psi.events.columns import Floats, Ints


def rest_result(feature: Feature, expected: Floats, counts: Ints, rules: Rules) -> RestResult | None:
    """Compares `counts[bin]` with the shares `expected[bin]`, both without the feature's dominant bins.

    Returns None if it has no such bins, if the baseline has fewer than two others to compare, or if fewer
    than `min_events` events are left.
    """
    if not feature.outside_rest:
        return None
    expected, counts = expected.copy(), counts.copy()
    expected[list(feature.outside_rest)] = counts[list(feature.outside_rest)] = 0
    if np.count_nonzero(expected) < 2:
        return None
    if (events := int(counts.sum())) < max(rules.min_events, 1):
        return None
    size = feature.whole.size * expected.sum()
    measures = measure(expected, size, counts, rules.thresholds_of(feature.name), rules)
    band = BANDS[int(measures.band)]
    _, direction = shift_and_direction(feature, measures.expected, measures.actual, band)
    return RestResult(
        feature.dominant_label, events, float(measures.psi), band, float(measures.p_value), direction
    )
