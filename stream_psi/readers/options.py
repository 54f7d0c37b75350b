"""What a reader is asked for: which columns, and what the user has said about the file."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from stream_psi.events.columns import Wanted

DecimalMark: TypeAlias = Literal["point", "comma"]
EmptyRows: TypeAlias = Literal["skip", "missing"]
Grain: TypeAlias = Literal["feature", "bin", "segment"]


@dataclass(frozen=True)
class FileOptions:
    """Each None is worked out from the file, or asked for where the file is ambiguous."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: DecimalMark | None = None
    header_row: int | None = None
    empty_rows: EmptyRows | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Request:
    """`source` names the data in messages. Under `others`, columns that are not `wanted` are read too.

    Under `whole`, a reader gives as few chunks as it can, so that all of a column decides how it is read.
    """

    source: str
    wanted: "Wanted"
    others: bool = False
    whole: bool = False
    options: FileOptions = FileOptions()
