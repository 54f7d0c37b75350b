"""`stream-psi compare`: the PSI of a file against a baseline."""

import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_psi.cli import file_options as files
from stream_psi.cli.baseline import BinsOption, ColumnsOption, SpecOption, fit_file, names_in
from stream_psi.config.rules import BANDS, Rules, Thresholds
from stream_psi.errors import InputError
from stream_psi.readers.options import Grain

if TYPE_CHECKING:
    from stream_psi.evaluator.results import Comparison

_FEATURE_BANDS = "NAME=MODERATE,SEVERE"


def compare(
    baseline: Annotated[
        Path, typer.Argument(help="A baseline file, or data to fit one on.", metavar="BASELINE")
    ],
    data: Annotated[Path, typer.Argument(help=files.DATA_HELP, metavar="DATA")],
    spec: SpecOption = None,
    columns: ColumnsOption = None,
    bins: BinsOption = None,
    output_format: Annotated[
        Literal["table", "json", "csv"], typer.Option("--format", help="Of the result.")
    ] = "table",
    by: Annotated[Grain, typer.Option(help="What a row of the table or CSV is.")] = "feature",
    fail_on: Annotated[
        Literal["moderate", "severe"] | None,
        typer.Option(
            help="Exit with 1 if a feature or segment reaches this band, or there are too few events."
        ),
    ] = None,
    moderate: Annotated[float, typer.Option(help="The PSI at which moderate starts.")] = Thresholds.moderate,
    severe: Annotated[float, typer.Option(help="The PSI at which severe starts.")] = Thresholds.severe,
    feature_bands: Annotated[
        list[str] | None,
        typer.Option(help="One feature's own thresholds. Repeatable.", metavar=_FEATURE_BANDS),
    ] = None,
    alpha: Annotated[float, typer.Option(help="The p-value under which a move is real.")] = Rules.alpha,
    epsilon: Annotated[float, typer.Option(help="The share given to an empty bin.")] = Rules.epsilon,
    min_events: Annotated[int, typer.Option(help="The fewest events that get a band.")] = Rules.min_events,
    distances: Annotated[
        str | None,
        typer.Option(
            help="Any of jensen_shannon, hellinger, kolmogorov_smirnov, wasserstein.", metavar="A,B"
        ),
    ] = None,
    encoding: files.EncodingOption = "utf-8",
    delimiter: files.DelimiterOption = None,
    decimal: files.DecimalOption = None,
    header_row: files.HeaderRowOption = None,
    empty_rows: files.EmptyRowsOption = None,
    sheet: files.SheetOption = None,
) -> None:
    """Give each feature's PSI in a data file, worst first."""
    from stream_psi.baseline.build import narrowed
    from stream_psi.baseline.file import is_baseline_file, load
    from stream_psi.config.drift import DriftSettings
    from stream_psi.config.validation import validate
    from stream_psi.readers.files import STDIN, read_chunks
    from stream_psi.readers.names import AbsentColumnError
    from stream_psi.reports.comparison import compare_chunks

    options = files.file_options(encoding, delimiter, decimal, header_row, empty_rows, sheet)
    settings = {
        "bands": {"moderate": moderate, "severe": severe},
        "features": dict(map(_own_bands, feature_bands or ())),
        "alpha": alpha,
        "epsilon": epsilon,
        "min_events": min_events,
        "distances": names_in(distances) or (),
    }
    rules = validate(DriftSettings, settings, "Options").rules()
    if baseline == data == STDIN:
        raise InputError("Only one of BASELINE and DATA can be standard input.")
    if is_baseline_file(data):
        raise InputError(f"{data} is a baseline file. Give the baseline first, and then the data.")
    if not is_baseline_file(baseline):
        fitted = fit_file(baseline, spec, columns, bins, options)
        frozen, chosen, skipped = fitted.baseline, fitted.baseline, fitted.skipped
    elif spec or bins:
        raise InputError(
            f"{baseline} has its bins frozen. Leave out --spec and --bins, or give its data instead."
        )
    else:
        frozen, skipped = load(baseline), {}
        chosen = narrowed(frozen, names_in(columns))
    if by == "segment" and not frozen.segments:
        raise InputError("The baseline has no segments. Build it with `segment_by` in its spec.")
    try:
        with files.progress_bar(data) as progress:
            comparison = compare_chunks(chosen, read_chunks(data, chosen.columns, options, progress), rules)
    except AbsentColumnError as error:
        raise InputError(
            f"{error}\nRename or add it, or choose the features to compare with --columns."
        ) from None

    if output_format == "table":
        from stream_psi.reports.tables import print_comparison

        print_comparison(comparison, frozen, rules, by)
    elif output_format == "json":
        _print_json(comparison, {"baseline_hash": frozen.hash, "skipped": skipped})
    else:
        _print_csv(comparison, by)
    if fail_on and (reason := _reason_to_fail(comparison, fail_on, rules)):
        typer.echo(f"Failed --fail-on {fail_on}: {reason}.", err=True)
        raise typer.Exit(1)


def _own_bands(setting: str) -> tuple[str, object]:
    name, _, thresholds = setting.rpartition("=")
    if not name or thresholds.count(",") != 1:
        raise InputError(f"--feature-bands takes {_FEATURE_BANDS}, such as score=0.05,0.1.")
    return name, {"bands": dict(zip(("moderate", "severe"), thresholds.split(","), strict=True))}


def _print_json(comparison: "Comparison", about: dict[str, object]) -> None:
    import msgspec

    from stream_psi.baseline.frozen import whole_numbers

    document = about | msgspec.json.decode(msgspec.json.encode(comparison))
    print(json.dumps(whole_numbers(document), indent=2))


def _print_csv(comparison: "Comparison", by: Grain) -> None:
    from stream_psi.reports.records import records
    from stream_psi.reports.spreadsheet import write_csv

    text = io.StringIO()
    write_csv(text, *records(comparison, by))
    sys.stdout.buffer.write(text.getvalue().encode(errors="backslashreplace"))


def _reason_to_fail(comparison: "Comparison", band: str, rules: Rules) -> str | None:
    from stream_psi.readers.names import listed

    if comparison.events < rules.min_events:
        return f"{comparison.events:,} events are too few to rule drift out (--min-events is {rules.min_events:,})"
    failing = BANDS[BANDS.index(band) :]
    names = [result.feature for result in comparison.features if result.band in failing]
    if names:
        return listed(names)
    names = [r.feature for r in comparison.features if any(part.band in failing for part in r.segments)]
    return f"a segment of {listed(names)}" if names else None
