"""One pair's PSI in many windows or periods, worked out for all of them at once."""

from dataclasses import dataclass

import numpy as np

from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.baseline.pairs import Pair
from stream_psi.config.rules import Rules
from stream_psi.evaluator.psi_series import PsiSeries
from stream_psi.evaluator.relation import Relation, measure_relation
from stream_psi.events.columns import Ints

# Tables at a time, so that the working arrays stay in the processor's cache.
_BLOCK_TABLES = 512


@dataclass(frozen=True, kw_only=True)
class PairSeries(PsiSeries):
    """The series of the pair of `feature` and `other`. `events[i]` is the number of events in its table."""

    other: str
    events: Ints


def pair_series(
    baseline: FrozenBaseline, pair: Pair, tables: Ints, rules: Rules, earlier: Ints | None = None
) -> PairSeries:
    """Compares each of `tables[window, group, group]` with the baseline, or with the same one of `earlier`."""
    relation, events = Relation.of(baseline, [pair]), tables.sum(axis=(1, 2))
    at = np.flatnonzero(events >= rules.min_events)
    psi, p_value = np.empty(len(at)), np.empty(len(at))
    band, known = np.empty(len(at), np.int8), np.empty(len(at), bool)
    for start in range(0, len(at), _BLOCK_TABLES):
        part = slice(start, start + _BLOCK_TABLES)
        reference = relation if earlier is None else relation.with_counts(earlier[at[part]])
        found = measure_relation(reference, tables[at[part]], rules)
        psi[part], p_value[part], band[part], known[part] = found.psi, found.p_value, found.band, found.known
    at = at[known]
    return PairSeries(
        pair.feature, at, psi[known], p_value[known], band[known], other=pair.other, events=events[at]
    )
