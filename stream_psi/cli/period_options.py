"""The options of every command that takes a config's monitors and a period."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_psi.errors import InputError, suggestion

if TYPE_CHECKING:
    from stream_psi.config.root import Config
    from stream_psi.monitor import Monitor

ConfigArgument = Annotated[Path, typer.Argument(help="The YAML config.", metavar="CONFIG")]
MonitorOption = Annotated[str | None, typer.Option("--monitor", help="Only this monitor.", metavar="NAME")]
FromOption = Annotated[
    str, typer.Option("--from", help="The first day, or a time, in ISO 8601.", metavar="DATE")
]
ToOption = Annotated[
    str, typer.Option("--to", help="The last day, which is included, or a time.", metavar="DATE")
]
TimezoneOption = Annotated[
    str, typer.Option(help="That of the dates, such as Asia/Shanghai.", metavar="ZONE")
]


def chosen_monitors(config: "Config", name: str | None) -> list["Monitor"]:
    from stream_psi.baseline.file import load
    from stream_psi.monitor import Monitor

    names = [monitor.name for monitor in config.monitors]
    if name is not None and name not in names:
        hint = suggestion(name, names) or f" It has {', '.join(map(repr, names))}."
        raise InputError(f"The config has no monitor {name!r}.{hint}")
    return [Monitor(own, load(own.baseline)) for own in config.monitors if name in (None, own.name)]


def period_of(start: str, end: str, timezone: str, prefix: str = "--") -> tuple[int, int]:
    """In milliseconds. A date at the end includes that day.

    >>> period_of("1970-01-01T00:00:01", "1970-01-01", "UTC")
    (1000, 86400000)
    """
    period = _ms(start, timezone, f"{prefix}from", 0), _ms(end, timezone, f"{prefix}to", 1)
    if period[0] >= period[1]:
        raise InputError(f"{prefix}from must be before {prefix}to.")
    return period


def _ms(text: str, timezone: str, option: str, days_later: int) -> int:
    from stream_psi.events.times import zone

    local = zone(timezone)
    try:
        if len(text) <= len("2027-01-31"):
            moment = datetime.combine(date.fromisoformat(text) + timedelta(days_later), time())
        else:
            moment = datetime.fromisoformat(text)
        return round((moment if moment.tzinfo else moment.replace(tzinfo=local)).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise InputError(
            f"{option} takes a date or time such as 2027-01-31 or 2027-01-31T08:00, not {text!r}."
        ) from None


def check_output(output: Path, path: Path, config: "Config", others: Sequence[Path] = ()) -> None:
    """Stops if the output is the config at `path`, its state file or one of the `others`."""
    state = Path(config.state.get_secret_value().removeprefix("sqlite:///"))
    if any(output.resolve() == source.resolve() for source in (path, state, *others)):
        raise InputError(f"Writing to {output} would destroy one of this command's inputs. Change -o.")
