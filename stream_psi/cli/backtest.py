"""`stream-psi backtest`: a config's windows and alerts over a file of past events."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_psi.cli import file_options as files
from stream_psi.cli.period_options import ConfigArgument, MonitorOption, chosen_monitors, period_of
from stream_psi.errors import InputError

if TYPE_CHECKING:
    from stream_psi.backtest.alerts import Alert
    from stream_psi.backtest.run import Backtest


def backtest(
    config: ConfigArgument,
    data: Annotated[Path, typer.Argument(help=files.DATA_HELP, metavar="DATA")],
    time_column: Annotated[
        list[str] | None,
        typer.Option(
            help="The column of event times. Repeat it to join a date and an hour.  [default: the config's time.field]",
            metavar="NAME",
        ),
    ] = None,
    time_format: Annotated[
        str | None,
        typer.Option(help="For times that are not ISO 8601, such as '%m/%d/%y %H'.", metavar="FORMAT"),
    ] = None,
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns"] | None, typer.Option(help="For times that are numbers since 1970.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="That of times that state no offset.  [default: UTC]", metavar="ZONE")
    ] = None,
    monitor: MonitorOption = None,
    where: Annotated[bool, typer.Option(help="Apply each monitor's `where`.")] = True,
    every: Annotated[
        str | None,
        typer.Option(
            help="How often to judge each window.  [default: its step, or less often over a long file]",
            metavar="DURATION",
        ),
    ] = None,
    quiet_from: Annotated[
        str | None,
        typer.Option(
            help="The first day of a period with no real drift, to suggest thresholds from.", metavar="DATE"
        ),
    ] = None,
    quiet_to: Annotated[str | None, typer.Option(help="The last day of that period.", metavar="DATE")] = None,
    output_format: Annotated[
        Literal["table", "json", "csv"], typer.Option("--format", help="json and csv give every result.")
    ] = "table",
    encoding: files.EncodingOption = "utf-8",
    delimiter: files.DelimiterOption = None,
    decimal: files.DecimalOption = None,
    header_row: files.HeaderRowOption = None,
    empty_rows: files.EmptyRowsOption = None,
    sheet: files.SheetOption = None,
) -> None:
    """Try a config's windows and alerts on a file of past events."""
    from stream_psi.backtest import run as backtests
    from stream_psi.backtest.binned import column_at, read_binned
    from stream_psi.config.durations import Duration
    from stream_psi.config.loading import load_config
    from stream_psi.readers.row_times import RowTimes

    options = files.file_options(encoding, delimiter, decimal, header_row, empty_rows, sheet)
    monitors = chosen_monitors(load_config(config), monitor)
    declared = {own.settings.time for own in monitors}
    time = declared.pop() if len(declared) == 1 else None
    if time and time_column in (None, [column_at(time.field)]):
        time_column = [column_at(time.field)]
        time_unit, timezone = time_unit or (None if time_format else time.unit), timezone or time.timezone
    if not time_column:
        raise InputError("Name the column that holds each event's time, with --time-column.")
    if time_format and time_unit:
        raise InputError("Give one of --time-format and --time-unit.")
    if (quiet_from is None) != (quiet_to is None):
        raise InputError("--quiet-from and --quiet-to go together.")
    times = RowTimes(tuple(time_column), time_format, time_unit, timezone or "UTC")
    quiet = period_of(quiet_from, quiet_to, times.timezone, "--quiet-") if quiet_from and quiet_to else None
    try:
        every_ms = None if every is None else max(Duration.parse(every).ms, 1)
    except ValueError as error:
        raise InputError(f"--every: {error}.") from None

    with files.progress_bar(data) as progress:
        events = read_binned(data, monitors, times, options, progress, where=where)
    results = [backtests.backtest(own, events.pop(0), every_ms, quiet) for own in monitors]
    if output_format == "json":
        _print_json(results)
        return
    from stream_psi.backtest.tables import print_backtest, print_conclusions

    if output_format == "csv":
        _print_csv(results)
    for result in results:
        if output_format == "csv":
            print_conclusions(result, sys.stderr)
        else:
            print_backtest(result)


def _print_csv(results: Sequence["Backtest"]) -> None:
    from stream_psi.backtest.run import COLUMNS, window_rows
    from stream_psi.reports.spreadsheet import write_csv

    out = io.TextIOWrapper(sys.stdout.buffer, "utf-8", "backslashreplace", newline="")
    write_csv(out, COLUMNS, (row for result in results for rows in window_rows(result) for row in rows))
    out.detach().flush()


def _print_json(results: Sequence["Backtest"]) -> None:
    """The windows are written a block at a time, one to a line, since there may be millions."""
    import msgspec

    from stream_psi.backtest.run import COLUMNS, window_rows

    row_type, encoder = msgspec.defstruct("Row", COLUMNS, gc=False), msgspec.json.Encoder()
    write, comma = sys.stdout.buffer.write, b""
    write(
        b'{"monitors": %b,\n"windows": [' % msgspec.json.format(encoder.encode(list(map(_summary, results))))
    )
    for rows in (rows for result in results for rows in window_rows(result)):
        lines = encoder.encode_lines([row_type(*row) for row in rows])
        write(comma + b"\n" + lines[:-1].replace(b"\n", b",\n"))
        comma = b","
    write(b"\n]}\n")


def _summary(result: "Backtest") -> dict[str, object]:
    from stream_psi.backtest.thresholds import as_yaml
    from stream_psi.events.times import iso_times

    first, last = iso_times(result.period)
    suggested = {
        "features": result.suggestions,
        "yaml": as_yaml(result.suggestions),
        "alerts": list(map(_alert, result.suggested_alerts)),
    }
    return {
        "monitor": result.monitor.name,
        "baseline_hash": result.monitor.baseline.hash,
        "events": result.events,
        "filtered": result.filtered,
        "first_event": first,
        "last_event": last,
        "windows": [
            {
                "window": own.window.name,
                "step_ms": own.window.step_ms,
                "every_ms": own.every_ms,
                "judged": len(own.judged),
            }
            for own in result.replays
        ],
        "alert_count": len(result.alerts),
        "alerts": list(map(_alert, result.alerts)),
        "suggested": suggested if result.suggestions else None,
    }


def _alert(alert: "Alert") -> dict[str, object]:
    from stream_psi.events.times import iso_times

    start, end = (None if ms is None else iso_times([ms])[0] for ms in (alert.start_ms, alert.end_ms))
    return {"band": alert.band, "start": start, "end": end, "features": alert.features}
