"""The `where` test, which picks a monitor's events from among others."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_psi.events.columns import Columns, Mask, as_dictionary, label


def matches(where: Mapping[str, Sequence[object]], columns: Columns, events: int) -> Mask:
    """`kept[event]`: whether each named column holds one of its listed values, compared as categories.

    >>> from stream_psi.events.columns import from_values
    >>> matches({"version": ["7", None]}, {"version": from_values([7, "7.0", 8, None])}, 4).tolist()
    [True, True, False, True]
    """
    kept = np.ones(events, dtype=bool)
    for name, values in where.items():
        wanted, column = set(map(label, values)), as_dictionary(columns[name])
        kept &= np.array([label(value) in wanted for value in column.distinct], dtype=bool)[column.codes]
    return kept
