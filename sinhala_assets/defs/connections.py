"""Dagster's SQLite event log makes a new engine for every statement, which is half of a short run's time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import dagster as dg
import sqlalchemy as sql
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage


def reuse_engines(instance: dg.DagsterInstance) -> None:
    """Other processes and other kinds of storage are not affected."""
    storage = instance.event_log_storage
    if not isinstance(storage, SqliteEventLogStorage):
        return
    first_connect = storage._connect

    @cache
    def engine(shard: str) -> sql.Engine:
        with first_connect(shard):
            pass  # it creates the tables
        # The UI follows a run by its file, which changes only when the connection closes.
        pool = sql.QueuePool if shard == INDEX_SHARD_NAME else sql.NullPool
        return sql.create_engine(
            storage.conn_string_for_shard(shard), poolclass=pool, connect_args={"timeout": 30}
        )

    @contextmanager
    def connect(shard: str) -> Iterator[sql.Connection]:
        with engine(shard).begin() as connection:
            yield connection

    def dispose() -> None:
        engine(INDEX_SHARD_NAME).dispose()
        SqliteEventLogStorage.dispose(storage)

    vars(storage).update(_connect=connect, dispose=dispose)
