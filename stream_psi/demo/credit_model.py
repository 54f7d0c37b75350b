"""A made-up credit model, whose applicants change as `drift` goes from 0 to 1."""

from typing import Any

import msgspec
import numpy as np

from stream_psi.baseline.fit import fit
from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.baseline.spec import Spec
from stream_psi.events.columns import from_values

_UTILISATION_EDGES, _UTILISATION_POINTS = [0.15, 0.3, 0.45, 0.6, 0.75], [90, 75, 55, 35, 15, 0]
_SPEC = {
    "segment_by": "channel",
    "score": "score",
    "features": {
        "score": {"edges": list(range(520, 720, 25)), "density": True},
        "income": {},
        "utilisation": {"edges": _UTILISATION_EDGES, "points": _UTILISATION_POINTS},
        "bureau_score": {"special": [-999]},
        "age": {},
        "loan_amount": {},
        "late_payments": {},
        "employment": {},
        "region": {},
        "channel": {},
    },
}


def applicants(random: np.random.Generator, count: int, drift: float) -> dict[str, list[Any]]:
    """Returns columns of random applicants and their scores.

    As `drift` rises, incomes fall, cards fill up, bureau scores go missing, and partners bring younger people.
    """
    channel = random.choice(["web", "app", "branch", "partner"], count, p=[0.45, 0.35, 0.15, 0.05])
    income = random.lognormal(10.8 - 0.36 * drift, 0.45, count)
    utilisation = random.beta(2 + 2.2 * drift, 3.5, count)
    bureau = random.normal(680, 55, count)
    points = np.take(_UTILISATION_POINTS, np.digitize(utilisation, _UTILISATION_EDGES))
    gig = 0.05 + 0.11 * drift
    columns = {
        "score": (560 + 45 * (np.log(income) - 10.8) + 0.45 * (bureau - 680) + points).round(),
        "income": income.round(-1),
        "utilisation": utilisation.round(3),
        "bureau_score": np.where(random.random(count) < 0.02 + 0.09 * drift, -999, bureau.round()),
        "age": (18 + random.gamma(4, 6 - 3 * drift * (channel == "partner"))).round(),
        "loan_amount": random.lognormal(9.2, 0.6, count).round(-1),
        "late_payments": random.poisson(0.25, count),
        "employment": random.choice(
            ["salaried", "own", "retired", "gig"], count, p=[0.73 - gig, 0.15, 0.12, gig]
        ),
        "region": random.choice(["north", "south", "east", "west"], count, p=[0.2, 0.35, 0.25, 0.2]),
        "channel": channel,
    }
    return {name: values.tolist() for name, values in columns.items()}


def messages(random: np.random.Generator, count: int, drift: float) -> list[bytes]:
    columns = applicants(random, count, drift)
    rows = zip(*columns.values(), strict=True)
    return [msgspec.json.encode(dict(zip(columns, row, strict=True))) for row in rows]


def baseline() -> FrozenBaseline:
    """Returns the baseline of a development sample with no drift. It is the same on every call."""
    sample = applicants(np.random.default_rng(0), 20_000, drift=0)
    return fit(
        {name: from_values(values) for name, values in sample.items()}, Spec.model_validate(_SPEC)
    ).baseline
