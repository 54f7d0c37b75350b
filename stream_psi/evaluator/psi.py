"""The PSI formula, and the tests of whether a PSI is more than noise. An array's last axis is the bins."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, chdtri, rel_entr

from stream_psi.config.rules import Rules, Thresholds
from stream_psi.events.columns import Floats, Indices, Ints


def shares(counts: ArrayLike) -> Floats:
    """Returns each bin's share of the counts. The shares are all zero if there are no counts."""
    array = np.asarray(counts, dtype=np.float64)
    total = array.sum(axis=-1, keepdims=True)
    return np.asarray(array / np.where(total > 0, total, 1))


def contributions(expected: Floats, actual: Floats, epsilon: float) -> Floats:
    """Each bin's (A - E) * ln(A / E), from shares. A share of zero becomes `epsilon`. PSI is their sum.

    >>> round(float(contributions(shares([50, 50]), shares([100, 0]), 0.0001).sum()), 6)
    4.604318
    """
    expected, actual = (np.where(share > 0, share, epsilon) for share in (expected, actual))
    return np.asarray((actual - expected) * np.log(actual / expected))


@dataclass(frozen=True)
class Measures:
    """PSI and its test for many pairs of samples, with one entry in each array for each pair.

    `expected`, `actual` and `contributions` have a further axis for the bins. If either sample is empty,
    `known` is false and the other entries mean nothing. `band` indexes `rules.BANDS`. `dof` is one less than
    the number of occupied bins, and `scale` is 1/n + 1/m for samples of sizes n and m.
    """

    expected: Floats
    actual: Floats
    contributions: Floats
    known: np.typing.NDArray[np.bool_]
    psi: Floats
    p_value: Floats
    band: Indices
    dof: Ints
    scale: Floats

    def of(self, index: int) -> "Measures":
        """Returns the measures at one index of the first axis."""
        return Measures(*(figures[index] for figures in vars(self).values()))


def adjusted_psi(psi: float, dof: int, scale: float) -> float:
    """Returns PSI less what sampling alone adds to it on average."""
    return max(0.0, psi - dof * scale)


def noise_floor(dof: int, scale: float, alpha: float) -> float:
    """Returns the PSI that sampling alone exceeds with chance `alpha`, after Yurdakul and Naranjo."""
    return float(chdtri(dof, alpha)) * scale if dof else 0.0


def measure(
    baseline: ArrayLike, baseline_size: ArrayLike, counts: Ints, thresholds: Thresholds, rules: Rules
) -> Measures:
    """Compares `counts[..., bin]` with `baseline[..., bin]`, whose effective size is `baseline_size[...]`.

    The p-value is the two-sample G-test's: G = 2 * sum(O * ln(O / E)) over both samples, against
    chi-square with one degree of freedom fewer than there are occupied bins.
    """
    expected, actual = shares(baseline), shares(counts)
    terms = contributions(expected, actual, rules.epsilon)
    psi = terms.sum(axis=-1)

    n, m = np.asarray(baseline_size, dtype=np.float64), counts.sum(axis=-1)
    known = (n > 0) & (m > 0)
    n, m = np.where(known, n, 1), np.where(known, m, 1)
    pooled = (expected * n[..., None] + actual * m[..., None]) / (n + m)[..., None]
    g = 2 * (n * rel_entr(expected, pooled).sum(axis=-1) + m * rel_entr(actual, pooled).sum(axis=-1))
    dof = np.maximum((pooled > 0).sum(axis=-1) - 1, 0)
    p_value = np.where(dof > 0, chdtrc(np.maximum(dof, 1), np.maximum(g, 0)), 1.0)

    band = np.where(
        psi < thresholds.moderate, 0, np.where(p_value < rules.alpha, 2 + (psi >= thresholds.severe), 1)
    )
    return Measures(expected, actual, terms, known, psi, p_value, band, dof, 1 / n + 1 / m)
