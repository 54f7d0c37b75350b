"""Density PSI from the counts of a frozen fine grid."""

import math

import numpy as np

from stream_psi.baseline.grid import Bandwidth, Clusters, Grid
from stream_psi.evaluator.kernels import kernel_sum
from stream_psi.evaluator.psi import contributions, shares
from stream_psi.events.columns import Floats

POINTS = 1000
FLOOR = 1e-10
_ENDS = np.array([0.01, 0.99])
# Each rule's factor is (this * n) ** -0.2, as in `scipy.stats.gaussian_kde`.
_RULES: dict[Bandwidth, float] = {"scott": 1.0, "silverman": 0.75}


def density_psi(grid: Grid, expected: Floats, expected_size: float, actual: Floats) -> float | None:
    """Returns the density PSI between two samples' `counts[size]` on a grid, or None if either is empty.

    A Gaussian kernel density of each sample is taken at `POINTS` even points between the pooled samples' 1st
    and 99th percentiles, scaled to sum to 1 and floored at `FLOOR`; then the PSI formula applies.
    `expected_size` is the effective number of values in `expected`. A constant sample is treated as the limit
    of ever narrower ones, so all of its density lies at the nearest point.
    """
    expected_mass = grid.mass(expected)
    if not expected_mass or not grid.mass(actual):
        return None
    expected = expected * (expected_size / expected_mass)
    expected_cells, actual_cells = grid.clusters(expected), grid.clusters(actual)
    samples = grid.unfolded(expected_cells, expected), grid.unfolded(actual_cells, actual)
    widths = [_bandwidth(cells, grid.bandwidth) for cells in (expected_cells, actual_cells)]
    pooled = expected + actual
    low, high = _span(grid.unfolded(grid.clusters(pooled), pooled), samples, widths)
    if low == high:
        return 0.0
    points = np.linspace(low, high, POINTS)
    first, second = (
        np.maximum(shares(_density(sample, width or (high - low) * 1e-9, points)), FLOOR)
        for sample, width in zip(samples, widths, strict=True)
    )
    return float(contributions(first, second, FLOOR).sum())


def _bandwidth(sample: Clusters, rule: Bandwidth) -> float:
    """Returns the sample's standard deviation times the rule's factor, or 0 if the sample is constant."""
    size, offsets = float(sample.mass.sum()), sample.mean - sample.mean[0]
    squares = sample.mass @ ((offsets - sample.mass @ offsets / size) ** 2 + sample.variance)
    return math.sqrt(squares / (size - 1)) * math.pow(_RULES[rule] * size, -0.2) if size > 1 else 0.0


def _span(pooled: Clusters, samples: tuple[Clusters, Clusters], widths: list[float]) -> tuple[float, float]:
    """Returns the first and last point at which to compare the densities.

    They are the pooled 1st and 99th percentiles. If one value fills both of those, any two densities would
    agree there, so the points span each sample's percentiles instead, or its full range if one is constant.
    """
    low, high = _quantiles(pooled, _ENDS).tolist()
    in_one_cell = pooled.mass.max() >= 0.98 * pooled.mass.sum()
    if high - low > (0.05 if in_one_cell else 1e-9) * max(widths):
        return low, high
    ends = np.concatenate([_quantiles(s, _ENDS if all(widths) else np.array([0, 1])) for s in samples])
    low, high = float(ends.min()), float(ends.max())
    # Two means of the same value may differ by rounding.
    return (low, low) if math.isclose(low, high, rel_tol=1e-12) else (low, high)


def _quantiles(sample: Clusters, fractions: Floats) -> Floats:
    """Returns what `numpy.quantile` would, if each cluster were evenly spaced values of its mean and variance."""
    through, gaps = np.cumsum(sample.mass), np.maximum(sample.mass - 1, 0)
    middle, reach = through - (sample.mass + 1) / 2, np.sqrt(3 * sample.variance * gaps / (gaps + 2))
    ranks = np.column_stack([middle - gaps / 2, middle + gaps / 2]).ravel()
    values = np.column_stack([sample.mean - reach, sample.mean + reach]).ravel()
    return np.asarray(np.interp(fractions * (through[-1] - 1), ranks, np.sort(values)))


def _density(sample: Clusters, width: float, points: Floats) -> Floats:
    """Returns `density[point]`, in proportion to the sample's kernel density with this bandwidth."""
    mass, mean, variance = _merged(sample, width / 2)
    # Each cluster becomes two kernels, one on each side of its mean, which together have its variance. If they
    # were more than a bandwidth from the mean, a dip would open between them, so they grow wider instead.
    apart = np.minimum(np.sqrt(variance), width)
    sigma = np.where(apart < width, width, np.sqrt(np.maximum(variance, width**2)))
    sigmas, masses = np.concatenate([sigma, sigma]), np.concatenate([mass, mass])
    return kernel_sum(shares(masses / sigmas), np.concatenate([mean - apart, mean + apart]), sigmas, points)


def _merged(sample: Clusters, span: float) -> Clusters:
    """Joins the clusters within each stretch of length `span`, since a kernel could not tell them apart."""
    stretch = np.floor(sample.mean / span)
    is_first = np.concatenate([[True], stretch[1:] != stretch[:-1]])
    group, first_mean = is_first.cumsum() - 1, sample.mean[is_first]
    offsets = sample.mean - first_mean[group]
    mass = np.bincount(group, sample.mass).astype(np.float64, copy=False)
    shift = np.bincount(group, sample.mass * offsets) / mass
    variance = np.bincount(group, sample.mass * (sample.variance + (offsets - shift[group]) ** 2)) / mass
    return Clusters(mass, first_mean + shift, variance)
