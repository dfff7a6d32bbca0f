import json
from pathlib import Path

import pytest

from toolproof_rules.findings import FINDINGS

CASES = [json.loads(line) for line in (Path(__file__).parent / "retries.jsonl").open()]
RETRY_FINDINGS = {key for key, finding in FINDINGS.items() if finding.per == "chain"}


@pytest.fixture(scope="module")
def loaded(server):
    events = [event for case in CASES for event in case["events"]]
    assert server.send(events[::-1]).status_code == 200
    server.settle()
    return server


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_worked_example_comes_out_of_the_api(loaded, case):
    task = {"task_id": case["events"][0]["task_id"]}
    calls = {call["call_id"]: call for call in loaded.calls(**task)}
    total = loaded.http.get("/api/metrics", params=task).json()["total"]

    for call_id, expected in case["calls"].items():
        call = calls[call_id]
        call["retry_findings"] = sorted(RETRY_FINDINGS.intersection(call["findings"]))
        assert {name: call[name] for name in expected} == expected
    for name, value in case["metrics"].items():
        assert total[name] == pytest.approx(value)
