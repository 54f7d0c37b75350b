"""The state database: its tables, its format version, and all that differs between SQLite and PostgreSQL."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy import BigInteger, Column, Connection, Integer, LargeBinary, Table, Text
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from stream_psi.errors import InputError, ServiceError, missing_extra

FORMAT_VERSION = 1
_WAIT_S = 5
_CREATION_LOCK = 0x73747073
_MOVE_AWAY = "It was left as it is. Restore a backup, or move it away to count afresh from Kafka."

_schema = sql.MetaData()
formats = Table("stream_psi_format", _schema, Column("version", Integer, nullable=False))
tracks = Table(
    "stream_psi_tracks",
    _schema,
    Column("id", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("monitor", "bins", "source", "topic_id")),
    *(
        Column(name, BigInteger, nullable=False)
        for name in ("step_ms", "keep_ms", "replay_from_ms", "covered_from_ms", "written_ms", "revision")
    ),
    Column("last_event_ms", BigInteger),
)
progress = Table(
    "stream_psi_progress",
    _schema,
    Column("track", Text, primary_key=True),
    Column("partition", Integer, primary_key=True, autoincrement=False),
    Column("next_offset", BigInteger, nullable=False),
    Column("read_through_ms", BigInteger),
)
panes = Table(
    "stream_psi_panes",
    _schema,
    Column("track", Text, primary_key=True),
    Column("start_ms", BigInteger, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
    Column("counts", LargeBinary, nullable=False),
)
gaps = Table(
    "stream_psi_gaps",
    _schema,
    Column("track", Text, nullable=False, index=True),
    Column("start_ms", BigInteger, nullable=False),
    Column("end_ms", BigInteger, nullable=False),
)


class Database:
    """Safe to share among threads. Every failure comes out as a `ServiceError` that holds no password."""

    def __init__(self, url: str, *, create: bool) -> None:
        try:
            address = sql.make_url(url)
        except (ArgumentError, ValueError):
            raise InputError("state: this is not a valid URL. Percent-encode the password in it.") from None
        self._sqlite = address.get_backend_name() == "sqlite"
        if self._sqlite:
            self.name = str(address.database)
            self._engine = _sqlite_engine(address, create=create)
        else:
            # The rest of the password would be taken for a host's name, and printed as one.
            if "@" in f"{address.host}{address.database}":
                raise InputError("state: write an @ in the password as %40.")
            self.name = f"PostgreSQL database {address.database} on {address.host or 'this host'}"
            self._engine = _postgres_engine(address)
        try:
            self._open(create=create)
        except ServiceError:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            raise ServiceError(self._explain(error)) from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction. On SQLite it excludes every other writer; on PostgreSQL it must lock its rows."""
        with self.reading() as connection:
            # A replica that freezes while it holds a lock is cut off, so that the others can go on.
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE"
                if self._sqlite
                else f"SET LOCAL idle_in_transaction_session_timeout = '{2 * _WAIT_S}s'; "
                f"SET LOCAL lock_timeout = '{3 * _WAIT_S}s'"
            )
            yield connection
            connection.commit()

    def close(self) -> None:
        self._engine.dispose()

    def _open(self, *, create: bool) -> None:
        with self.reading() as connection:
            if self._sqlite and connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
                raise ServiceError(f"The state file {self.name} is damaged. {_MOVE_AWAY}")
            exists = self._has_tables(connection)
        self.is_empty = not (exists or create)
        if create and not exists:
            with self.writing() as connection:
                if not self._sqlite:
                    connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_CREATION_LOCK)))
                if not self._has_tables(connection):
                    _schema.create_all(connection)
                    connection.execute(formats.insert().values(version=FORMAT_VERSION))
        if self._sqlite and create:
            self._use_write_ahead_log()

    def _use_write_ahead_log(self) -> None:
        # This statement does not wait for a lock, and another replica may be starting at the same moment.
        deadline_s = time.monotonic() + _WAIT_S
        while True:
            try:
                with self.reading() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                return
            except ServiceError:
                if time.monotonic() > deadline_s:
                    raise
                time.sleep(0.05)

    def _has_tables(self, connection: Connection) -> bool:
        """Refuses tables that this release cannot use."""
        present = set(sql.inspect(connection).get_table_names()) & set(_schema.tables)
        version = connection.scalar(sql.select(formats.c.version)) if formats.name in present else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ServiceError(
                f"The state ({self.name}) has format version {version}, from a newer release; this one reads "
                f"version {FORMAT_VERSION}. It was left as it is. Upgrade stream-psi."
            )
        if present and (version != FORMAT_VERSION or present != set(_schema.tables)):
            raise ServiceError(f"The state ({self.name}) is damaged: part of it is missing. {_MOVE_AWAY}")
        return bool(present)

    def _explain(self, error: SQLAlchemyError) -> str:
        cause = error.orig if isinstance(error, DBAPIError) else error
        code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return f"The state file {self.name} is damaged, or is not a database ({cause}). {_MOVE_AWAY}"
        remedy = "Check that the server is up, and the host, user and password in `state`."
        if code == sqlite3.SQLITE_BUSY:
            remedy = "Another process is holding it."
        elif self._sqlite:
            remedy = "Check that its folder exists, can be written to, and has free space."
        first_line = str(cause).partition("\n")[0]
        return f"Cannot use the state ({self.name}): {first_line}. {remedy}"


def check_reachable(url: str) -> None:
    """Raises if a monitor could not use this state. It writes nothing, and leaves a SQLite file unopened."""
    if not url.startswith("sqlite"):
        Database(url, create=False).close()
    elif not os.access(folder := Path(url.removeprefix("sqlite:///")).parent, os.W_OK):
        raise ServiceError(f"The state's folder {folder} does not exist, or cannot be written to.")


def _sqlite_engine(address: sql.URL, *, create: bool) -> sql.Engine:
    if not create and not Path(str(address.database)).exists():
        raise ServiceError(f"There is no state file at {address.database}. `stream-psi run` makes it.")
    engine = sql.create_engine(address, connect_args={"timeout": _WAIT_S}, hide_parameters=True)
    # A power cut may then undo the last transactions, whole. Their offsets go with them, so nothing is lost.
    sql.event.listen(
        engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = NORMAL")
    )
    return engine


def _postgres_engine(address: sql.URL) -> sql.Engine:
    waits = {"connect_timeout": str(_WAIT_S), "tcp_user_timeout": "20000", "keepalives_idle": "5"}
    try:
        return sql.create_engine(
            address.set(query={**waits, **address.query}),
            isolation_level="READ COMMITTED",
            hide_parameters=True,
        )
    except ImportError:
        raise missing_extra("postgres", "State in PostgreSQL") from None
