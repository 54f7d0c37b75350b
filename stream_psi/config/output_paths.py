"""Keeps a command from writing its output over a config, or over a file that the config names."""

from collections.abc import Sequence
from pathlib import Path

from stream_psi.config.root import Config
from stream_psi.errors import InputError


def refuse_overwrite(output: Path, config_file: Path, config: Config, others: Sequence[Path] = ()) -> None:
    """Raises `InputError` if `output` is the config file, its state file or one of the `others`."""
    state = Path(config.state.get_secret_value().removeprefix("sqlite:///"))
    if any(output.resolve() == source.resolve() for source in (config_file, state, *others)):
        raise InputError(f"Writing to {output} would destroy one of this command's inputs. Change -o.")
