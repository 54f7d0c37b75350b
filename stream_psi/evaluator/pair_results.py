"""Turns the counts of a baseline's pairs into results, and says in words which relations broke."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.baseline.grouping import group_labels
from stream_psi.config.rules import BANDS, DRIFTED, Rules
from stream_psi.evaluator.relation import Relation, measure_relation, suspects
from stream_psi.evaluator.results import PairResult
from stream_psi.events.columns import Floats, Ints


def compare_pairs(baseline: FrozenBaseline, counts: Ints, rules: Rules) -> tuple[PairResult, ...]:
    """Returns a result for each of the baseline's pairs from `counts[cell]`, worst first."""
    if not baseline.pairs:
        return ()
    tables = baseline.pair_tables(counts)
    measures = measure_relation(Relation.of(baseline, baseline.pairs), tables, rules)
    judged = (measures.known & (measures.events >= rules.min_events)).tolist()
    labels = {feature.name: group_labels(feature) for feature in baseline.features if feature.groups}
    results = []
    for at, pair in enumerate(baseline.pairs):
        rows, columns = labels[pair.feature], labels[pair.other]
        used, held = np.ix_(list(rows), list(columns)), np.array(pair.counts)
        results.append(
            PairResult(
                feature=pair.feature,
                other=pair.other,
                psi=float(measures.psi[at]) if judged[at] else None,
                band=BANDS[measures.band[at]] if judged[at] else "insufficient_data",
                p_value=float(measures.p_value[at]) if judged[at] else None,
                events=int(measures.events[at]),
                suspect=None,
                rows=tuple(rows.values()),
                columns=tuple(columns.values()),
                baseline_ratios=_nested(held[used] / (held.sum() or 1)),
                expected_ratios=_nested(measures.expected[at][used]) if judged[at] else None,
                ratios=_nested(measures.actual[at][used]) if measures.events[at] else None,
            )
        )
    blamed = suspects(result.names for result in results if result.band in DRIFTED)
    results = [replace(r, suspect=blamed[r.names]) if r.names in blamed else r for r in results]
    results.sort(key=lambda r: (-BANDS.index(r.band) if r.band in BANDS else 1, -(r.psi or 0)))
    return tuple(results)


def _nested(table: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, table.tolist()))


def broken_relations(pairs: Sequence[PairResult], bands: Collection[str] = DRIFTED) -> list[str]:
    """Returns a phrase for each broken relation, such as `income with age and limit`, in the order of `pairs`.

    A feature that broke several pairs is named once.
    """
    partners: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for pair in pairs:
        if pair.band in bands:
            subject = pair.names if pair.suspect is None else (pair.suspect,)
            partners[subject].append(pair.other if subject[0] == pair.feature else pair.feature)
    return [
        f"{subject[0]} with {' and '.join(filter(None, (', '.join(names[:-1]), names[-1])))}"
        for subject, names in partners.items()
    ]
