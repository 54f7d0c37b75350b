"""`stream-psi baseline`: freezing bins and counts into a file, and printing them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_psi.cli import file_options as files
from stream_psi.errors import InputError
from stream_psi.readers.options import FileOptions

if TYPE_CHECKING:
    from stream_psi.baseline.fit import Fitted

SpecOption = Annotated[Path | None, typer.Option(help="A YAML spec of features and bins.", metavar="FILE")]
ColumnsOption = Annotated[str | None, typer.Option(help="Use only these columns.", metavar="A,B")]
BinsOption = Annotated[
    str | None, typer.Option(help="Bins for each numeric feature.  [default: 10]", metavar="N|auto")
]


def build(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The baseline file to write.", metavar="FILE")
    ],
    data: Annotated[Path | None, typer.Argument(help=files.DATA_HELP, metavar="[DATA]")] = None,
    spec: SpecOption = None,
    columns: ColumnsOption = None,
    exclude: Annotated[
        str | None, typer.Option(help="Leave these out, such as the label.", metavar="A,B")
    ] = None,
    bins: BinsOption = None,
    encoding: files.EncodingOption = "utf-8",
    delimiter: files.DelimiterOption = None,
    decimal: files.DecimalOption = None,
    header_row: files.HeaderRowOption = None,
    empty_rows: files.EmptyRowsOption = None,
    sheet: files.SheetOption = None,
) -> None:
    """Freeze bins and counts, from data or from a spec's published table."""
    from stream_psi.baseline.build import without
    from stream_psi.baseline.file import save
    from stream_psi.reports.tables import print_overview

    for source in (data, spec):
        if source and source.exists() and output.exists() and source.samefile(output):
            raise InputError(f"Writing the baseline to {output} would destroy its own input. Change -o.")
    options = files.file_options(encoding, delimiter, decimal, header_row, empty_rows, sheet)
    fitted = fit_file(data, spec, columns, bins, options)
    baseline = without(
        fitted.baseline, [name for name in names_in(exclude) or () if name not in fitted.skipped]
    )
    save(baseline, output)
    print_overview(baseline)
    typer.echo(f"Wrote {output}.", err=True)


def show(
    baseline: Annotated[Path, typer.Argument(help="A baseline file.", metavar="BASELINE")],
    columns: ColumnsOption = None,
) -> None:
    """Print a baseline's bins and counts."""
    from stream_psi.baseline.build import narrowed
    from stream_psi.baseline.file import load
    from stream_psi.reports.tables import print_baseline

    frozen = load(baseline)
    print_baseline(frozen, narrowed(frozen, names_in(columns)).features)


def fit_file(
    data: Path | None, spec_file: Path | None, columns: str | None, bins: str | None, options: FileOptions
) -> "Fitted":
    from stream_psi.baseline.build import amended, fit_with_warnings, wanted_by
    from stream_psi.baseline.spec import Spec, load_spec
    from stream_psi.readers.files import read_whole

    spec = amended(load_spec(spec_file) if spec_file else Spec(), names_in(columns), bins)
    if data is None or spec.columns() == []:
        return fit_with_warnings({}, spec)
    with files.progress_bar(data) as progress:
        whole = read_whole(data, wanted_by(spec), options, progress, others=not spec.features)
    return fit_with_warnings(whole, spec)


def names_in(columns: str | None) -> list[str] | None:
    return None if columns is None else [name.strip() for name in columns.split(",") if name.strip()]
