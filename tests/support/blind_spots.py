"""Columns that simple bins read wrongly: mostly zeros, many merchants, and weights of evidence."""

import numpy as np

LEVELS = np.array([-1.2039728043, -0.2876820725, 0.1053605157, 0.1071234567, 0.6931471806, 1.6094379124])
LEVEL_SHARES = [0.004, 0.4, 0.3, 0.2, 0.08, 0.016]


def mostly(random, rows, share, value=0.0):
    return np.where(random.random(rows) < share, value, random.lognormal(4, 1, rows))


def merchants(random, rows, prefix="shop"):
    return [f"{prefix}{number}" for number in random.integers(3000, size=rows)]


def long_tail(random, rows, prefix="shop"):
    return [f"{prefix}{number}" for number in random.zipf(1.3, rows)]


def woe(random, rows):
    return random.choice(LEVELS, rows, p=LEVEL_SHARES)
