"""At a release, keep what it stores: `python -m tests.formats.write_sample`."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from tests.support.events import START, call, http, readback
from tests.support.pipeline import append
from tests.support.server import Server
from toolproof_storage.log.sqlite import SqliteLog

# Nothing listens here, so the journal stays unsent.
DEAD_URL = "http://127.0.0.1:1"

# It makes a guarded write, and is killed in the middle of another call.
AGENT = """
import os, toolproof

@toolproof.tool(domain="write", artifact="id")
def create_ticket(title: str):
    return {"id": os.environ["TICKET"]}

@toolproof.tool
def crash():
    os._exit(0)

with toolproof.task("journalled"):
    box = toolproof.Toolbox([create_ticket], allow=["create_ticket"])
    print(box.call("create_ticket", {"title": "Roof"})["artifact"], flush=True)
    crash()
"""
STORED = [
    call(1, args={"q": "é"}, error=http(429), tags={"env": "prod"}, mine=1),
    call(2, args={"q": "é"}, result="x" * 300_000),
    call(3, "put", args={"password": "hunter2hunter2"}, domain="write", artifact="a"),
    readback(3, "failed", at=4, evidence=[]),
    call(4, span={"id": "a1"}),
    call(5, at=4, span={"id": "b2", "parent": "a1", "mcp": True}),
    {"type": "tool", "tool": "put", "at": START, "description": "Put it."},
    call(6, tool=...),
    call(1, task_id="erased"),
]


def run_agent(folder, url, ticket):
    env = {"XDG_STATE_HOME": str(folder / "state"), "TOOLPROOF_URL": url, "TICKET": ticket}
    command = [sys.executable, "-c", AGENT]
    return subprocess.check_output(command, cwd=folder, env=os.environ | env, text=True).strip()


def _write(folder):
    with Server(folder, env={"XDG_STATE_HOME": str(folder / "state")}) as server:
        server.send(STORED)
        server.cli("erase", "erased", check=True)
        expected = {
            "calls": server.calls(),
            "events": sorted(server.cli("export").stdout.splitlines()),
        }
    (folder / "expected.json").write_text(json.dumps(expected))
    with closing(SqliteLog(server.data_dir / "log.sqlite")) as log:
        append(log, [call(1, task_id="unprocessed")])
    run_agent(folder, DEAD_URL, "T-1")


if __name__ == "__main__":
    sample = Path(__file__).with_name(f"{version('toolproof')}.tar.xz")
    with tempfile.TemporaryDirectory() as folder, tarfile.open(sample, "x:xz") as archive:
        _write(Path(folder))
        for name in ("data", "state", "expected.json"):
            archive.add(Path(folder, name), name)
