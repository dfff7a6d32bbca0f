"""`/sql` and `toolproof sql`, with the clients that analysts have."""

import json
import os
import pty
import subprocess
from datetime import UTC, datetime

import clickhouse_connect
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError

from tests.support import needs

MINE = "FROM calls WHERE task_id = 'sql-front'"
TOOL = "it's\ta \\ 工具"


@pytest.fixture(scope="module", autouse=True)
def calls(server):
    call = {"task_id": "sql-front", "tool": TOOL, "started_at": "2026-01-05T09:00:00Z"}
    server.send([call | {"call_id": number, "status": "ok"} for number in range(3)])
    server.settle()


@pytest.fixture(scope="module")
def client(server):
    return clickhouse_connect.get_client(
        host="127.0.0.1", port=server.port, proxy_path="sql", database="toolproof", tz_mode="aware"
    )


def test_stock_clickhouse_connect_reads(client):
    sql = f"SELECT tool, started_at, count() {MINE} AND tool = {{tool:String}} GROUP BY ALL;"

    assert client.ping()
    assert client.query(sql, {"tool": TOOL}).result_rows == [
        (TOOL, datetime(2026, 1, 5, 9, tzinfo=UTC), 3)
    ]
    assert client.command(f"SELECT count() {MINE}") == 3
    assert len(client.query(f"SELECT * {MINE}").result_rows) == 3
    assert "retry_depth" in client.query("SELECT * FROM calls LIMIT 0").column_names


def test_a_long_parameter_is_taken(client):
    ids = [str(number) for number in range(1, 9000)]

    result = client.query(
        f"SELECT count() {MINE} AND call_id IN {{ids:Array(String)}}", {"ids": ids}
    )

    assert result.first_row == (2,)


def test_stock_clickhouse_connect_cannot_write(client):
    with pytest.raises(DatabaseError, match="Only SELECT") as raised:
        client.command("DROP TABLE events")

    assert raised.value.code == 497


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["-d", f"SELECT count() {MINE}"], "3\n"),
        (
            ["-G", "--data-urlencode", f"query=SELECT count() n {MINE} FORMAT CSVWithNames"],
            '"n"\n3\n',
        ),
        (["-H", "X-ClickHouse-Format: JSONEachRow", "-d", "SELECT 1 + 1 AS n"], '{"n":2}\n'),
        ([], "Ok.\n"),
    ],
)
def test_curl_reads(server, options, expected):
    command = [needs.program("curl"), "-sf", "--noproxy", "*", *options, f"{server.url}/sql"]

    assert subprocess.check_output(command, text=True) == expected


@pytest.mark.parametrize(
    ("request_options", "message"),
    [
        ({"params": {"max_result_rows": 0}, "content": "SELECT 1"}, "setting max_result_rows"),
        ({"params": {"database": "system"}, "content": "SELECT 1"}, "only database"),
        ({"content": b"SELECT '\xff'"}, "not UTF-8"),
        ({"content": b" " * 2_000_000}, "longer than"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, "form"),
        ({"content": "SELECT 1 FORMAT Nothing"}, "Unknown format"),
        ({"content": "SELECT {a:UInt8}", "params": {"param_a": "x"}}, "cannot be parsed"),
        ({}, "empty"),
    ],
)
def test_a_bad_request_is_named(server, request_options, message):
    answer = server.http.post("/sql", **request_options)

    assert answer.status_code == 400
    assert message in answer.text


def test_a_result_is_never_served_as_a_page(server):
    answer = server.http.get("/sql", params={"query": "SELECT '<script>' FORMAT RawBLOB"})

    assert (answer.text, answer.headers["content-type"]) == ("<script>", "application/octet-stream")


def test_the_command_prints_each_format(server):
    sql = f"SELECT call_id, 9007199254740993 AS big {MINE} ORDER BY 1 LIMIT 2"

    as_json = server.cli("sql", sql, "--json")
    piped = server.cli("sql", "-", "--format", "CSV", input=f"\ufeff{sql};\r\n\r\n")
    plain = server.cli("sql", f"SELECT count() AS n {MINE}")

    assert json.loads(as_json.stdout) == [{"call_id": id, "big": 2**53 + 1} for id in "01"]
    assert piped.stdout == f'"0",{2**53 + 1}\n"1",{2**53 + 1}\n'
    assert plain.stdout == "n\n3\n"


def test_a_value_cannot_drive_the_terminal(server):
    screen, terminal = pty.openpty()

    server.cli("sql", "SELECT '\\x1b[2Jgone' AS text", capture_output=False, stdout=terminal)

    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as file:
        shown = file.read(4096).decode()
    assert "[2Jgone" in shown
    assert "\x1b" not in shown


def test_the_command_reports_a_refusal_in_one_line(server):
    done = server.cli("sql", "TRUNCATE TABLE events")

    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("toolproof: Code: 497. Only SELECT")
