"""Opening ClickHouse: chDB in this process, or a server."""

from pathlib import Path

import clickhouse_connect
from clickhouse_connect.driver.client import Client

from toolproof_storage.store import DATABASE, Store

_SETTINGS = {
    # A processor names every task of a batch in one query.
    "max_query_size": 16 * 1024 * 1024,
    "max_ast_elements": 1_000_000,
    "max_expanded_ast_elements": 2_000_000,
    # Processors batch by themselves, and commit only what is on disk.
    "async_insert": 0,
}


def embedded_store(folder: Path, database: str = DATABASE) -> Store:
    """A process can hold one folder open at a time, with any number of databases in it."""

    def connect() -> Client:
        return clickhouse_connect.get_client(
            interface="chdb", path=str(folder), settings=_SETTINGS, tz_mode="aware"
        )

    return Store(connect, database, embedded=True)


def server_store(url: str, database: str = DATABASE) -> Store:
    def connect() -> Client:
        return clickhouse_connect.get_client(
            dsn=url, settings=_SETTINGS, autogenerate_session_id=False, tz_mode="aware"
        )

    return Store(connect, database, embedded=False)
