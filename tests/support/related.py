"""Made-up customers whose features go together, and the wrong join that parts them."""

import numpy as np
import pandas as pd

ARREARS = ["arrears_1", "arrears_2", "arrears_3"]


def customers(seed, size):
    """The arrears follow one another and the debt, the limit follows the debt, and the noise follows nothing."""
    rng = np.random.default_rng(seed)

    def near(values, correlation):
        return correlation * values + np.sqrt(1 - correlation**2) * rng.normal(size=size)

    debt = rng.normal(size=size)
    columns, risk = {"debt": np.exp(debt), "limit": near(debt, 0.97)}, debt
    for name in ARREARS:
        risk = near(risk, 0.8)
        columns[name] = np.maximum(risk * 2, 0).round()
    plans = np.array(["basic", "plus", "gold"])[np.digitize(near(columns["limit"], 0.9), [0, 1])]
    return pd.DataFrame({**columns, "plan": plans, "noise": rng.normal(size=size)})


def shuffled(frame, names, seed=0):
    """Gives each row these columns of another row."""
    order = np.random.default_rng(seed).permutation(len(frame))
    return frame.assign(**{name: frame[name].to_numpy()[order] for name in names})
