import numpy as np
import pytest
from scipy.special import softmax

from stream_psi.evaluator.kernels import kernel_sum

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_the_sum_agrees_with_evaluating_every_kernel_at_every_point():
    rng = np.random.default_rng(0)
    for _ in range(300):
        kernels, points = rng.integers(1, 40), np.linspace(-1, 1, rng.choice([2, 37, 1000]))
        centres = rng.normal(rng.choice([0, 1, -3, 50]), 10 ** rng.uniform(-2, 1), kernels)
        sigmas = 10 ** rng.uniform(-3, 1) * rng.choice([1, 1, 1, 1, 4], kernels)
        weights = 10 ** rng.uniform(-6, 0, kernels)
        exponents = np.log(weights) - ((points[:, None] - centres) / sigmas) ** 2 / 2
        total = kernel_sum(weights, centres, sigmas, points)
        np.testing.assert_allclose(total / total.sum(), softmax(exponents).sum(axis=1), 1e-5, 1e-16)
