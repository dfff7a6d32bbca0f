import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(server, *args, **env):
    done = subprocess.run(
        [sys.executable, *args], env=os.environ | server.env | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def test_the_guard_removes_the_careless_agents_duplicate_writes_and_third_tries(server):
    printed = python(server, ROOT / "examples/guard/careless_agent.py")
    server.settle()

    done = server.cli("compare", "unguarded", "guarded", "--json")

    comparison = json.loads(done.stdout)
    assert (done.returncode, comparison["paired_cases"]) == (0, 40)
    gone = {each["name"] for each in comparison["findings"] if each["change"] == "went"}
    assert gone >= {"duplicate_write", "third_try", "unchecked_retry"}
    assert not any(call["findings"] for call in server.calls(run="guarded"))
    assert "\nguarded: 40 tickets for 40 customers" in printed


def test_the_guard_pages_examples_run(server, tmp_path):
    env = {"TOOLPROOF_DISABLED": "1", "XDG_STATE_HOME": str(tmp_path)}

    first, second = (python(server, "-c", code_of("docs/guard.md"), **env) for _ in range(2))

    assert "'artifact': 'T-1'" in first and "repeated" not in first
    assert "'artifact': 'T-1'" in second and "'repeated': True" in second


def test_the_playback_example_runs(server):
    call = {"tool": "refund", "task_id": "ticket-381", "call_id": 1, "started_at": 1_750_000_000}
    server.send([call | {"args": {"order_id": 1042}, "result": "refunded"}])
    server.settle()

    assert python(server, "-c", code_of("docs/replay.md")) == "refunded\n"
