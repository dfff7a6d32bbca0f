"""Stored tasks as wholes: finding, loading and listing them."""

from collections.abc import Collection, Iterable, Iterator

from xxhash import xxh3_64_intdigest

from toolproof_storage.store import Store


def task_key(task_id: str) -> int:
    """What ClickHouse's `xxh3(task_id)` gives."""
    return xxh3_64_intdigest(task_id.encode())


def look_up(store: Store, keys: Collection[int]) -> tuple[set[int], set[int]]:
    """Of these tasks, those that have stored events, and those that were erased."""
    rows = store.raw(
        f"""SELECT DISTINCT task_key, erased FROM (
            SELECT task_key, 0 AS erased FROM task_hours
            UNION ALL SELECT task_key, 1 AS erased FROM erased_tasks
        ) WHERE task_key IN ({_listed(keys)})""",
        "TabSeparated",
    )
    found: tuple[set[int], set[int]] = set(), set()
    for row in rows.splitlines():
        key, erased = row.split()
        found[int(erased)].add(int(key))
    return found


def stored_events(store: Store, keys: Collection[int]) -> Iterator[bytes]:
    """Every event of these tasks, in no order and perhaps more than once, a block at a time."""
    query = f"""SELECT event FROM stored_events WHERE type != 'tool' AND (hour, task_key) IN (
        SELECT hour, task_key FROM task_hours WHERE task_key IN ({_listed(keys)}))"""
    with (
        store.client() as client,
        client.query_column_block_stream(query, query_formats={"String": "bytes"}) as blocks,
    ):
        for (events,) in blocks:
            yield from events


def all_task_ids(store: Store, most: int) -> Iterator[list[str]]:
    """Every task with a stored call or read-back, in order of time, `most` at a time.
    """
    first_hours = store.rows(
        """SELECT toUnixTimestamp(first) AS start FROM (
            SELECT min(hour) AS first FROM task_hours GROUP BY task_key
        ) GROUP BY first ORDER BY first"""
    )
    for hour in first_hours:
        after = -1
        while rows := store.rows(
            """SELECT DISTINCT task_key, task_id FROM stored_events
            WHERE type != 'tool' AND hour = toDateTime({hour:UInt32}) AND task_key > {after:Int128}
            ORDER BY task_key LIMIT {most:UInt32}""",
            {"hour": hour["start"], "after": after, "most": most},
        ):
            after = rows[-1]["task_key"]
            earlier = store.rows(
                f"""SELECT DISTINCT task_key FROM task_hours WHERE hour < toDateTime({hour["start"]})
                AND task_key IN ({_listed(row["task_key"] for row in rows)})"""
            )
            seen = {row["task_key"] for row in earlier}
            yield [row["task_id"] for row in rows if row["task_key"] not in seen]


def _listed(keys: Iterable[int]) -> str:
    return ",".join(map(str, keys))
