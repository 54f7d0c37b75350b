"""`stream-psi baseline from-history`: a stored period becomes what is expected, on the same bins."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from stream_psi.cli import period_options as periods
from stream_psi.errors import InputError


def from_history(
    config: periods.ConfigArgument,
    start: periods.FromOption,
    end: periods.ToOption,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The baseline file to write.", metavar="FILE")
    ],
    monitor: periods.MonitorOption = None,
    timezone: periods.TimezoneOption = "UTC",
) -> None:
    """Make a baseline from a period's stored counts. The bins stay, and so does the history."""
    from stream_psi.baseline.file import load, save
    from stream_psi.config.loading import load_config
    from stream_psi.evaluator.compare import rebased
    from stream_psi.events.times import zone
    from stream_psi.reports.period import review
    from stream_psi.reports.tables import print_overview
    from stream_psi.store.store import Store

    period, settings = periods.period_of(start, end, timezone), load_config(config)
    chosen, *others = periods.chosen_monitors(settings, monitor)
    if others:
        raise InputError(f"The config has several monitors. Name one, as in --monitor {chosen.name!r}.")
    periods.check_output(output, config, settings)
    with closing(Store(settings.state.get_secret_value(), create=False)) as store:
        stored = review(store, chosen, period, zone(timezone), "month")
    if stored.history.events.sum() < chosen.rules.min_events:
        raise InputError(" ".join(["The period cannot be a baseline.", *stored.cautions()]))
    for caution in stored.cautions():
        typer.echo(caution, err=True)

    baseline = rebased(chosen.baseline, stored.history.counts)
    if output.exists() and any(
        own.baseline.exists() and output.samefile(own.baseline) for own in settings.monitors
    ):
        # The data behind a baseline that is in use may be long gone.
        old = load(output)
        kept = output.with_stem(f"{output.stem}.{old.hash[:12]}")
        save(old, kept)
        typer.echo(f"Kept the baseline that was in use as {kept}.", err=True)
    save(baseline, output)
    print_overview(baseline)
    typer.echo(
        f"Wrote {output}. A monitor whose config names it takes it up at SIGHUP or a restart.", err=True
    )
