"""Sums Gaussian kernels at evenly spaced points, with far fewer exponentials than one for each pair."""

import math

import numpy as np

from stream_psi.events.columns import Floats

# A kernel is left out wherever it is under exp(-60) of the highest value that any kernel has at a point.
_NEGLIGIBLE = 60
# The factors of `_factored_sum` are between exp(-200) and exp(200), so their products fit in a float.
_MAX_FACTOR_EXPONENT = 200
# Beyond this distance, its square is so large that rounding would spoil the factors.
_MAX_SIGMAS_AWAY = 1000


def kernel_sum(weights: Floats, centres: Floats, sigmas: Floats, points: Floats) -> Floats:
    """Returns `total[point]`, in proportion to the sum of weight * exp(-((point - centre) / sigma)^2 / 2).

    `weights`, `centres` and `sigmas` are `[kernel]`, and `points` are evenly spaced and rising. The sum is
    scaled up so that it cannot underflow, even if every point is very far from every kernel.

    >>> total = kernel_sum(np.ones(1), np.zeros(1), np.ones(1), np.arange(3.0))
    >>> np.log(total / total[0]).round(6).tolist()
    [0.0, -0.5, -2.0]
    """
    after = points[1:-1].searchsorted(centres) + 1
    distances = np.minimum(np.abs(points[after] - centres), np.abs(points[after - 1] - centres))
    exponents = distances**2 * (-0.5 / sigmas**2)
    peak = float(exponents.max())
    remaining = exponents >= peak - _NEGLIGIBLE

    # Nearly all of a density's kernels have the narrowest width, which is the bandwidth.
    sigma = float(sigmas.min())
    alike = remaining & (sigmas == sigma)
    total = _factored_sum(weights[alike], centres[alike], sigma, points, peak) if alike.any() else None
    if total is None:
        total = np.zeros(len(points))
    else:
        remaining &= ~alike
    if remaining.any():
        total += _direct_sum(weights[remaining], centres[remaining], sigmas[remaining], points, peak)
    return total


def _factored_sum(
    weights: Floats, centres: Floats, sigma: float, points: Floats, peak: float
) -> Floats | None:
    """Returns the sum for kernels of one width, over exp(`peak`), or None if they cannot be factored safely.

    The points are cut into blocks. In units of `sigma`, a point is its block's middle b plus an offset u, and
    a kernel at c is

        exp(-(c - b - u)^2 / 2) = exp(-(c - b)^2 / 2) * exp(c * u) * exp(-b * u - u^2 / 2)

    Each factor depends on only two of c, b and u, so the sum over kernels is one small matrix product. For
    1,000 points that takes about 64 exponentials for each kernel.
    """
    block_size = math.isqrt(len(points) - 1) + 1
    blocks = -(-len(points) // block_size)
    step = float(points[-1] - points[0]) / (len(points) - 1) / sigma
    half_span = step * blocks * block_size / 2
    c = (centres - points[0]) / sigma - (half_span - step / 2)
    farthest = float(np.abs(c).max()) + half_span
    if farthest > _MAX_SIGMAS_AWAY or farthest * step * block_size / 2 > _MAX_FACTOR_EXPONENT:
        return None
    b = (np.arange(blocks)[:, None] - (blocks - 1) / 2) * (step * block_size)
    u = (np.arange(block_size) - (block_size - 1) / 2) * step
    # Exponents too low to matter are raised, because arithmetic on numbers that underflow is slow.
    at_middles = np.exp(np.maximum(-0.5 * (c - b) ** 2 - peak, -_MAX_FACTOR_EXPONENT - _NEGLIGIBLE))
    total = (at_middles * weights) @ np.exp(c[:, None] * u) * np.exp(-(b + u / 2) * u)
    return np.asarray(total.ravel()[: len(points)])


def _direct_sum(weights: Floats, centres: Floats, sigmas: Floats, points: Floats, peak: float) -> Floats:
    """Returns the sum for any kernels, over exp(`peak`), by evaluating each at the points within reach."""
    # The margin allows for rounding in the distance to a very far kernel.
    reach = sigmas * math.sqrt(2 * (_NEGLIGIBLE - peak)) * 1.001
    first, stop = points.searchsorted([(centres - reach).min(), (centres + reach).max()])
    within = slice(max(first - 1, 0), stop + 1)
    exponents = np.subtract.outer(centres, points[within])
    exponents *= exponents
    exponents *= (-0.5 / sigmas**2)[:, None]
    exponents -= peak
    kernels = np.exp(exponents.clip(-_NEGLIGIBLE, 0, out=exponents), dtype=np.float32)
    total = np.zeros(len(points))
    total[within] = weights.astype(np.float32) @ kernels
    return total
