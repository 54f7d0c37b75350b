"""Density PSI from the counts of a frozen fine grid."""

import math

import numpy as np

from stream_psi.baseline.grid import Bandwidth, Clusters, Grid
from stream_psi.evaluator.psi import contributions, shares
from stream_psi.events.columns import Floats

POINTS = 1000
FLOOR = 1e-10
_ENDS = np.array([0.01, 0.99])
# Each rule's factor is (this * n) ** -0.2, as in `scipy.stats.gaussian_kde`.
_RULES: dict[Bandwidth, float] = {"scott": 1.0, "silverman": 0.75}


def density_psi(grid: Grid, expected: Floats, expected_size: float, actual: Floats) -> float | None:
    """From two `counts[cell]`, or None if either is empty. `expected_size` is its effective number of values.

    A Gaussian kernel density of each sample is taken at `POINTS` even points between the pooled samples' 1st
    and 99th percentiles, scaled to sum to 1 and floored at `FLOOR`; then the PSI formula applies.
    A constant sample is the limit of ever narrower ones: all of it lies at the nearest point.
    """
    weight = grid.clusters(expected).mass.sum()
    if not weight or not actual.any():
        return None
    expected = expected * (expected_size / weight)
    samples = grid.shape(expected), grid.shape(actual)
    widths = [_bandwidth(grid.clusters(counts), grid.bandwidth) for counts in (expected, actual)]
    low, high = _span(grid.shape(expected + actual), samples, widths)
    if low == high:
        return 0.0
    points = np.linspace(low, high, POINTS)
    first, second = (
        np.maximum(shares(_density(sample, width or (high - low) * 1e-9, points)), FLOOR)
        for sample, width in zip(samples, widths, strict=True)
    )
    return float(contributions(first, second, FLOOR).sum())


def _bandwidth(sample: Clusters, rule: Bandwidth) -> float:
    size, offsets = float(sample.mass.sum()), sample.mean - sample.mean[0]
    squares = sample.mass @ ((offsets - sample.mass @ offsets / size) ** 2 + sample.variance)
    return math.sqrt(squares / (size - 1)) * math.pow(_RULES[rule] * size, -0.2) if size > 1 else 0.0


def _span(pooled: Clusters, samples: tuple[Clusters, Clusters], widths: list[float]) -> tuple[float, float]:
    """The pooled percentiles, unless one value fills them both: any two densities agree on a single point."""
    low, high = _quantiles(pooled, _ENDS).tolist()
    in_one_cell = pooled.mass.max() >= 0.98 * pooled.mass.sum()
    if high - low > (0.05 if in_one_cell else 1e-9) * max(widths):
        return low, high
    ends = np.concatenate([_quantiles(s, _ENDS if all(widths) else np.array([0, 1])) for s in samples])
    low, high = float(ends.min()), float(ends.max())
    # Two means of the same value may differ by rounding.
    return (low, low) if math.isclose(low, high, rel_tol=1e-12) else (low, high)


def _quantiles(sample: Clusters, fractions: Floats) -> Floats:
    """As `numpy.quantile`, with each cell's values evenly spaced so as to have their mean and variance."""
    through, gaps = np.cumsum(sample.mass), np.maximum(sample.mass - 1, 0)
    middle, reach = through - (sample.mass + 1) / 2, np.sqrt(3 * sample.variance * gaps / (gaps + 2))
    ranks = np.column_stack([middle - gaps / 2, middle + gaps / 2]).ravel()
    values = np.column_stack([sample.mean - reach, sample.mean + reach]).ravel()
    return np.asarray(np.interp(fractions * (through[-1] - 1), ranks, np.sort(values)))


def _density(sample: Clusters, width: float, points: Floats) -> Floats:
    """In proportion to the kernel density, even at points so far from the sample that it would underflow."""
    mass, mean, variance = _merged(sample, width / 2)
    # Two kernels stand for a cluster. They widen, rather than part, once a dip would open between them.
    apart = np.minimum(np.sqrt(variance), width)
    sigma = np.tile(np.sqrt(width**2 + np.maximum(variance - apart**2, 0)), 2)
    exponents = np.subtract.outer(np.concatenate([mean - apart, mean + apart]), points)
    exponents *= exponents
    exponents *= (-0.5 / sigma**2)[:, None]
    exponents -= exponents.max()
    kernels = np.exp(np.maximum(exponents, -60, out=exponents), dtype=np.float32)
    return np.asarray(shares(np.tile(mass, 2) / sigma).astype(np.float32) @ kernels, np.float64)


def _merged(sample: Clusters, span: float) -> Clusters:
    """Joins the clusters within each `span`, where a kernel could not tell them apart."""
    _, first, group = np.unique(np.floor(sample.mean / span), return_index=True, return_inverse=True)
    offsets = sample.mean - sample.mean[first][group]
    mass = np.bincount(group, sample.mass).astype(np.float64)
    shift = np.bincount(group, sample.mass * offsets) / mass
    variance = np.bincount(group, sample.mass * (sample.variance + (offsets - shift[group]) ** 2)) / mass
    return Clusters(mass, sample.mean[first] + shift, variance)
