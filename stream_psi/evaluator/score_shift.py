"""Estimates how far a feature's move shifts a model's score, from the score's mean in each of its bins."""

import numpy as np

from stream_psi.baseline.frozen import Feature
from stream_psi.events.columns import Floats

# If more of the events than this have moved into or out of bins with no mean score, the shift is unknown.
_MOST_UNSCORED = 0.02


def estimated_shift(feature: Feature, expected: Floats, actual: Floats) -> float | None:
    """Returns the sum of (A - E) * the bin's mean score, from `expected[bin]` and `actual[bin]` shares.

    The few events in a bin with no mean score are taken to score as the baseline does on average.
    """
    means, change = np.array(feature.score_means, float), actual - expected
    scored = ~np.isnan(means)
    if abs(change[~scored].sum()) > _MOST_UNSCORED or not expected[scored].any():
        return None
    return float(change[scored] @ (means[scored] - np.average(means[scored], weights=expected[scored])))
