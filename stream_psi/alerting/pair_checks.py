"""The check of a pair's relation. Its cells are those of its table, row by row, and a last that is always 0."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stream_psi.alerting.checks import DISTRIBUTION, Checks, Differences, one_sample_g
from stream_psi.alerting.usual import Reference
from stream_psi.baseline.frozen import FrozenBaseline
from stream_psi.baseline.pairs import GROUPS, Pair
from stream_psi.config.rules import Rules
from stream_psi.evaluator.relation import Relation, measure_relation
from stream_psi.events.columns import Floats, Indices, Ints, Mask

# A fault in some values of one feature also parts them from the other's. But it moves about as many events
# between that feature's groups as between cells, and a wrong join moves none. So the cells must have moved this
# many times as far as the margins, to which so many standard errors are added.
_TIMES_THE_MARGINS, _MARGIN_ERRORS = 2, 3
# Once this share of a feature's events is in other groups, its pairs may look whole though they are not.
_GROSS_MOVE = 0.3
# A pair is strained at this part of the threshold, and with so many times the chance of a false finding.
_STRAINED_PSI, _STRAINED_CHANCE = 1 / 3, 10_000


@dataclass(frozen=True)
class PairDifferences(Differences):
    """`reference` has the span's own margins. `margins_moved[span]` is the share of events that had to change
    groups for that, in the feature that moved more.
    """

    margins_moved: Floats


class PairChecks(Checks):
    """One pair's check. With `strained` it is keener, to tell which feature of a broken pair is at fault."""

    def __init__(self, baseline: FrozenBaseline, pair: Pair, rules: Rules, *, strained: bool = False) -> None:
        fitted = Reference.exact(np.array(pair.counts, float).reshape(1, -1), np.array([pair.size]))
        thresholds, chance = rules.thresholds, 1.0
        if strained:
            thresholds = replace(thresholds, moderate=thresholds.moderate * _STRAINED_PSI)
            chance = _STRAINED_CHANCE
        super().__init__(fitted, thresholds, rules, len(baseline.pairs), chance)
        self.pair, self.frozen = pair, baseline
        self._margin_errors = 0 if strained else _MARGIN_ERRORS

    @cached_property
    def _relation(self) -> Relation:
        return Relation.of(self.frozen, [self.pair])

    def may_differ(self, counts: Ints, shares: Floats) -> Mask:
        """Fitting the margins only brings a table nearer, so one that is near without it cannot fail."""
        least = counts.sum(axis=1) * self.thresholds.moderate / 3
        return np.asarray(one_sample_g(counts, shares) >= np.maximum(least, self._drift_g[1]))

    def differences(self, counts: Ints, reference: Reference) -> PairDifferences:
        """Compares `counts[span, cell]` with the reference's relation. Where that is unknown, nothing differs."""
        tables = counts[:, :-1].reshape(-1, GROUPS, GROUPS)
        shares = reference.shares[:, :-1].reshape(tables.shape)
        relation = self._relation.with_counts(shares * reference.size[:, None, None])
        measures = measure_relation(relation, tables, self._rules)
        fitted = np.pad(measures.expected.reshape(len(counts), -1), ((0, 0), (0, 1)))
        found = super().differences(counts, replace(reference, shares=fitted))
        dof, g = np.maximum(measures.dof, 1), measures.g * measures.known
        found.g[:, DISTRIBUTION] = g
        found.distance[:, DISTRIBUTION] = np.sqrt(np.maximum(g - dof, 0) / found.size)
        moved = np.maximum(*(np.abs((measures.actual - shares).sum(axis=a)).sum(axis=1) for a in (1, 2))) / 2
        figures: dict[str, Any] = vars(found) | {"dof": dof, "psi": measures.psi * measures.known}
        return PairDifferences(**figures, margins_moved=np.where(measures.known, moved, 1))

    def is_telling(self, found: Differences) -> Mask:
        """Whether each span's relation changed by more than a fault in one of the two features would explain."""
        assert isinstance(found, PairDifferences)
        cells_moved = np.abs(found.shares - found.reference.shares).sum(axis=1) / 2
        # No share has a standard error above 0.5 over the root of the events.
        margins_moved = found.margins_moved + self._margin_errors * 0.5 / np.sqrt(found.size)
        return np.asarray(cells_moved > _TIMES_THE_MARGINS * margins_moved)

    def is_conclusive(self, found: Differences) -> Mask:
        return super().is_conclusive(found) & _could_show_a_break(found)

    def cell_is_back(self, found: Differences, cell: Indices, level: Floats) -> Mask:
        return _could_show_a_break(found)


def _could_show_a_break(found: Differences) -> Mask:
    """Whether each span's margins are near enough to the reference's for a broken relation to show."""
    assert isinstance(found, PairDifferences)
    return found.margins_moved < _GROSS_MOVE
