"""The sentences that say what moved, and by how much against what is usual."""

from stream_psi.alerting.judge import Findings
from stream_psi.baseline.frozen import Feature
from stream_psi.clock import DAY_MS, HOUR_MS, MINUTE_MS

LEARNING = " The monitor is still learning the daily cycle."


def feature_summary(
    feature: Feature, segment: str | None, findings: Findings, finding: int, cell: int
) -> str:
    """Describes one finding by its PSI, if that raised it, and by the cell that moved most."""
    change, labels, spans = findings.change, feature.bins.labels, findings.spans
    subject = feature.name if segment is None else f"{feature.name} in segment {segment}"
    over = "in the last batch" if spans.batch[finding] else f"over {duration(int(spans.length_ms[finding]))}"
    against = "usually at this time" if findings.is_usual[finding] else "in the baseline"
    if cell == len(labels):
        place = "outside the baseline's range"
    elif cell >= len(labels) - 2:
        place = "in unlisted categories" if labels[cell] == "other" else labels[cell]
    else:
        place = f"in bin {labels[cell]}"
    actual, expected = change.shares[finding, cell], change.reference.shares[finding, cell]
    shares = f"{actual:.1%} of values were {place}, against {expected:.1%} {against}."
    if findings.band[finding]:
        psi = f"PSI {findings.baseline_psi[finding]:.2f} against the baseline"
        if findings.is_usual[finding]:
            psi += f" and {change.psi[finding]:.2f} against what is usual,"
        text = f"{subject}: {psi} {over}. {shares}"
    else:
        text = f"{subject}: {over}, {shares}"
    return text + LEARNING * bool(findings.learning[finding])


def duration(ms: int) -> str:
    """A span's length in words.

    >>> duration(240_000), duration(3_600_000), duration(86_400_000), duration(604_800_000)
    ('4 minutes', '1 hour', '1 day', '7 days')
    """
    units = (("day", DAY_MS), ("hour", HOUR_MS), ("minute", MINUTE_MS))
    name, count = next((name, ms // unit) for name, unit in units if ms % unit == 0)
    return f"{count} {name}{'s' * (count != 1)}"
