"""The limit: chDB inserting the same lines, with nothing read, judged or logged."""

import sys
import time

import clickhouse_connect

from benchmarks.rig import bodies, scratch
from benchmarks.workload import Workload

_TABLE = """CREATE TABLE lines (event String CODEC(ZSTD(1))) ENGINE = MergeTree ORDER BY tuple()
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"""
# As many as a processor's full batch.
_LINES_AN_INSERT = 20_000

if __name__ == "__main__":
    calls = int(sys.argv[1])
    inserts = bodies(Workload().lines(calls), _LINES_AN_INSERT)
    with scratch() as folder:
        client = clickhouse_connect.get_client(interface="chdb", path=str(folder))
        client.command(_TABLE)
        started = time.perf_counter()
        for data in inserts:
            client.raw_insert("lines", ["event"], data, fmt="LineAsString")
        print(calls / (time.perf_counter() - started))
        assert client.command("SELECT count() FROM lines") == calls
        client.close()
