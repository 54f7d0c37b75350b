"""`stream-psi report`: a period's stored counts as one HTML file, or as CSV."""

import io
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_psi.cli import period_options as periods
from stream_psi.errors import InputError


def report(
    config: periods.ConfigArgument,
    start: periods.FromOption,
    end: periods.ToOption,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file to write; - is standard output.", metavar="FILE")
    ],
    monitor: periods.MonitorOption = None,
    every: Annotated[
        Literal["hour", "day", "week", "month"] | None,
        typer.Option(help="The step of PSI over time.  [default: to suit the period and its traffic]"),
    ] = None,
    timezone: periods.TimezoneOption = "UTC",
    output_format: Annotated[
        Literal["html", "csv"] | None,
        typer.Option("--format", help="[default: csv for a .csv file, else html]"),
    ] = None,
    by: Annotated[
        Literal["feature", "bin", "segment", "time"] | None,
        typer.Option(help="What a row of CSV is.  [default: time with --every, else feature]"),
    ] = None,
) -> None:
    """Write a period's report from the stored hourly counts. Needs no Kafka."""
    from stream_psi.clock import Clock
    from stream_psi.config.loading import load_config
    from stream_psi.events.times import zone
    from stream_psi.reports.period import review
    from stream_psi.store.store import Store

    as_csv = output_format == "csv" or (output_format is None and output.suffix.lower() == ".csv")
    if by and not as_csv:
        raise InputError("--by is for CSV. The HTML report has features, bins, segments and time together.")
    period, settings = periods.period_of(start, end, timezone), load_config(config)
    monitors = periods.chosen_monitors(settings, monitor)
    periods.check_output(output, config, settings, [own.baseline for own in settings.monitors])
    if by == "segment" and not any(own.baseline.segments for own in monitors):
        raise InputError("No baseline has segments. Build one with `segment_by` in its spec.")
    with closing(Store(settings.state.get_secret_value(), create=False)) as store:
        reviews = [review(store, own, period, zone(timezone), every) for own in monitors]

    text = io.StringIO()
    if as_csv:
        from stream_psi.reports.period_records import period_records
        from stream_psi.reports.spreadsheet import write_csv

        write_csv(text, *period_records(reviews, by or ("time" if every else "feature")))
    else:
        from stream_psi.reports.period_html import period_html

        text.write(period_html(reviews, Clock().now_ms()))
    for own in reviews:
        for caution in own.cautions():
            typer.echo(f"{own.monitor.name!r}: {caution}", err=True)
    _write(output, text.getvalue().encode(errors="backslashreplace"))


def _write(output: Path, content: bytes) -> None:
    if output == Path("-"):
        sys.stdout.buffer.write(content)
        return
    try:
        output.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from None
    typer.echo(f"Wrote {output}.", err=True)
