"""Distances other than PSI between the `expected[bin]` and `actual[bin]` shares. Each is None where undefined."""

from collections.abc import Callable

import numpy as np

from stream_psi.baseline.bins import NumericBins
from stream_psi.baseline.frozen import Feature
from stream_psi.config.rules import Distance
from stream_psi.evaluator.movement import ordered_shares
from stream_psi.events.columns import Floats
from stream_psi.figures import DISTANCE_NAMES


def jensen_shannon(feature: Feature, expected: Floats, actual: Floats) -> float:
    """Returns the square root of the Jensen-Shannon divergence in base 2, which runs from 0 to 1."""
    from scipy.spatial.distance import jensenshannon  # Slow to import, and seldom wanted.

    # Rounding can take the divergence of equal shares below zero, and its root to NaN.
    return (
        0.0 if np.allclose(expected, actual, rtol=0, atol=1e-8) else float(jensenshannon(expected, actual, 2))
    )


def hellinger(feature: Feature, expected: Floats, actual: Floats) -> float:
    """Returns the Hellinger distance, which runs from 0 to 1."""
    return float(np.linalg.norm(np.sqrt(expected) - np.sqrt(actual)) / np.sqrt(2))


def kolmogorov_smirnov(feature: Feature, expected: Floats, actual: Floats) -> float | None:
    """Returns the widest gap between the two distribution functions at any bin edge."""
    pair = ordered_shares(feature, expected, actual)
    return None if pair is None else float(np.abs(np.cumsum(pair[0] - pair[1])).max())


def wasserstein(feature: Feature, expected: Floats, actual: Floats) -> float | None:
    """Returns the Wasserstein distance in the feature's units, with each bin's values at its midpoint.

    The two open-ended bins are taken to end where the baseline's range does.
    """
    from scipy.stats import wasserstein_distance  # Slow to import, and seldom wanted.

    pair = ordered_shares(feature, expected, actual)
    if pair is None or not isinstance(feature.bins, NumericBins) or not feature.bins.edges:
        return None
    edges = [edge.at for edge in feature.bins.edges]
    extent = [*edges, *(feature.range or ())]
    bounds = np.array([min(extent), *edges, max(extent)])
    midpoints = (bounds[:-1] + bounds[1:]) / 2
    # With every bin at one point, any move at all would come out as 0.
    return float(wasserstein_distance(midpoints, midpoints, *pair)) if bounds[0] < bounds[-1] else None


# Each distance in the table of figures is computed by the function of the same name above.
DISTANCES: dict[Distance, Callable[[Feature, Floats, Floats], float | None]] = {
    name: globals()[name] for name in DISTANCE_NAMES
}
