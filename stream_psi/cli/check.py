"""`stream-psi check`: whether a config fits the messages that are on its topics now."""

import json
from pathlib import Path
from typing import Annotated

import typer


def check(config: Annotated[Path, typer.Argument(help="The YAML config.", metavar="CONFIG")]) -> None:
    """Validate a config, sample recent messages, and say which fields match. Changes nothing."""
    from stream_psi.checking.examine import Examination, Finding
    from stream_psi.checking.sample import latest_records
    from stream_psi.clock import Clock
    from stream_psi.config.loading import load_config
    from stream_psi.decoding.decoder import Decoder
    from stream_psi.monitor import load_monitors
    from stream_psi.reports.terminal import say, show, table_of
    from stream_psi.store.database import check_reachable

    settings = load_config(config)
    monitors = load_monitors(settings)
    check_reachable(settings.state.get_secret_value())
    decoders = [Decoder(m.settings, m.baseline.columns, settings.schema_registry) for m in monitors]
    topics = dict.fromkeys(monitor.settings.topic for monitor in monitors)
    samples = {topic: latest_records(settings.kafka, topic) for topic in topics}
    findings: list[Finding] = []
    for monitor, decoder in zip(monitors, decoders, strict=True):
        heading = f"Monitor {monitor.name}, topic {monitor.settings.topic}:"
        if records := samples[monitor.settings.topic]:
            found = Examination(monitor, decoder, settings.schema_registry, records, Clock().now_ms())
            filtered = f", and {found.filtered:,} were filtered out" if found.filtered else ""
            say(
                f"{heading} the latest {len(records.values):,} messages give {found.events:,} events{filtered}."
            )
            rows = [
                (tally.name, tally.path, f"{tally.found:,}", f"{tally.missing:,}", f"{tally.invalid:,}")
                for tally in found.tallies.values()
            ]
            if found.events:
                show(table_of(("Feature", "Path", ">Found", ">Missing", ">Invalid"), rows))
            own = list(found.findings())
        else:
            say(f"{heading} no messages.")
            own = [Finding(True, "The topic holds no committed messages. Check its name, and the producer.")]
        for finding in own:
            say(f"{'FAILED' if finding.fails else 'Warning'}: {finding.text}")
        if guessed := {name: path for finding in own for name, path in finding.fields.items()}:
            say("If those paths are right, give the monitor this line:")
            say(f"    fields: {json.dumps(monitor.settings.fields | guessed, ensure_ascii=False)}")
        findings += own
        say("")
    failures = sum(finding.fails for finding in findings)
    say(f"{failures} check(s) failed." if failures else "All checks passed.")
    raise typer.Exit(1 if failures else 0)
