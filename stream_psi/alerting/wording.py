"""The sentences that say what moved, and by how much against what is usual."""

from stream_psi.alerting.judge import Findings
from stream_psi.alerting.spans import Spans
from stream_psi.baseline.frozen import Feature
from stream_psi.clock import DAY_MS, HOUR_MS, MINUTE_MS

LEARNING = " The monitor is still learning the daily cycle."


def feature_summary(
    feature: Feature, segment: str | None, span: Spans, findings: Findings, finding: int, check: int
) -> str:
    """Describes one finding, whose one span is given, by the check that it failed."""
    change, labels = findings.change, feature.bins.labels
    subject = feature.name if segment is None else f"{feature.name} in segment {segment}"
    over = "in the last batch" if span.batch[0] else f"over {duration(int(span.length_ms[0]))}"
    against = "usually at this time" if findings.is_usual[finding] else "in the baseline"
    cell = check if check <= len(labels) else int(change.g[finding, : len(labels)].round(6).argmax())
    actual, expected = change.shares[finding, cell], change.reference.shares[finding, cell]
    if cell == len(labels):
        place = "outside the baseline's range"
    elif cell >= len(labels) - 2:
        place = "in unlisted categories" if labels[cell] == "other" else labels[cell]
    else:
        place = f"in bin {labels[cell]}"
    shares = f"{actual:.1%} of values were {place}, against {expected:.1%} {against}."
    if check <= len(labels):
        text = f"{subject}: {over}, {shares}"
    else:
        psi = f"PSI {findings.baseline_psi[finding]:.2f} against the baseline"
        if findings.is_usual[finding]:
            psi += f" and {change.psi[finding]:.2f} against what is usual"
        text = f"{subject}: {psi} {over}. {shares}"
    return text + LEARNING * bool(findings.learning[finding])


def duration(ms: int) -> str:
    """A span's length in words.

    >>> duration(240_000), duration(3_600_000), duration(86_400_000), duration(604_800_000)
    ('4 minutes', '1 hour', '1 day', '7 days')
    """
    units = (("day", DAY_MS), ("hour", HOUR_MS), ("minute", MINUTE_MS))
    name, count = next((name, ms // unit) for name, unit in units if ms % unit == 0)
    return f"{count} {name}{'s' * (count != 1)}"
