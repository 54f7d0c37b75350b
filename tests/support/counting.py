"""Fits and compares plain lists through the product's core, with no file or broker between."""

import numpy as np

from stream_psi.baseline.count import count
from stream_psi.baseline.fit import fit
from stream_psi.baseline.spec import Spec
from stream_psi.config.rules import Rules
from stream_psi.evaluator.compare import compare
from stream_psi.events.columns import NumericColumn, from_values


def columns_of(data):
    return {
        name: NumericColumn(values)
        if getattr(values, "dtype", None) == np.float64
        else from_values(list(values))
        for name, values in data.items()
    }


def fitted(data, **spec):
    return fit(columns_of(data), Spec.model_validate(spec)).baseline


def comparison(baseline, data, **rules):
    return compare(baseline, count(baseline, columns_of(data))[0], Rules(**rules))


def compared(expected, actual, spec=None, **rules):
    """The result for one feature. `expected` is None for a published table."""
    baseline = fitted({} if expected is None else {"x": expected}, features={"x": spec or {}})
    return comparison(baseline, {"x": actual}, **rules).features[0]
