import csv
import json

import pytest

from tests.support import needs
from tests.support.sample_calls import call
from tests.support.server import run_cli

NASTY = "[bold red]x[/] :smile: \x1b[2J\x9b"


@pytest.fixture(scope="module")
def served(server):
    events = [call(f"cli-good-{n}", 1, "pay", run="cli-good", case=n) for n in range(12)]
    for n in range(12):
        failing = {"run": "cli-bad", "case": n, "args": {"card": 1}, "tags": {"n": str(n)}}
        error = {"message": NASTY, "http_status": 400}
        events += [call(f"cli-bad-{n}", step, "pay", error=error, **failing) for step in range(3)]
    events += [call("cli-many", n, f"{NASTY}{n}", run="cli-many", error="boom") for n in range(300)]
    server.send(events).raise_for_status()
    server.settle()
    return server


def test_report_shows_metrics_then_causes_then_each_finding_once(served):
    shown = served.cli("report", "--run", "cli-bad").stdout
    row = next(line for line in shown.splitlines() if line.startswith("pay "))

    assert row.split() == [
        "pay",
        "36",
        "0.0%",
        "100.0%",
        "100.0%",
        "1:12",
        "2:12",
        "not",
        "measured",
    ]
    assert shown.index("Top causes") < shown.index("36 calls in 12 tasks") < shown.index("Findings")
    assert shown.count("blind_retry") == 1
    assert "pay (12 chains)" in shown
    assert "Fix: Have the error say" in shown


def test_report_is_no_flood_and_prints_text_as_text(served):
    shown = served.cli("report", "--run", "cli-many").stdout

    assert len(shown.splitlines()) < 100
    assert "270 more tools" in shown
    assert "[bold red]x[/] :smile: \\x1b[2J\\x9b" in shown
    assert "\x1b" not in shown


def test_report_takes_filters_and_names_a_bad_one(served):
    found = served.cli("report", "--json", "--run", "cli-bad", "--tag", "n:3", "--retry")
    refused = served.cli("report", "--from", "soon")

    assert json.loads(found.stdout)["total"]["calls"] == 2
    assert refused.returncode == 2
    assert "--from: 'soon' is not a time" in refused.stderr


def test_compare_exits_1_only_on_a_regression(served):
    worse = served.cli("compare", "cli-good", "cli-bad")
    better = served.cli("compare", "cli-bad", "cli-good", "--json")
    unknown = served.cli("compare", "cli-good", "cli-none")

    assert [each.returncode for each in (worse, better, unknown)] == [1, 0, 2]
    assert "Regression over 12 paired cases" in worse.stdout
    assert f"{served.url}/task?task_id=cli-bad-0&call_id=0" in worse.stdout
    assert json.loads(better.stdout)["verdict"] == "no_regression"


def test_an_export_imports_unchanged_with_no_server(served, tmp_path):
    exported = served.cli("export", "--run", "cli-bad").stdout
    (tmp_path / "events.jsonl").write_text(exported)
    run_cli("import", "events.jsonl", "--data-dir", "data", cwd=tmp_path).check_returncode()

    assert len(exported.splitlines()) == 36
    assert run_cli("export", "--data-dir", "data", cwd=tmp_path).stdout == exported


def test_export_takes_its_format_from_the_files_name(served, tmp_path):
    served.cli("export", "--run", "cli-good", "-o", tmp_path / "calls.csv").check_returncode()
    refused = served.cli("export", "--run", "cli-good", "-o", tmp_path / "none" / "calls.csv")

    with (tmp_path / "calls.csv").open() as file:
        assert [row["outcome"] for row in csv.DictReader(file)] == ["success"] * 12
    assert (refused.returncode, "Cannot write" in refused.stderr) == (2, True)


def test_two_real_runs_of_the_same_jobs_differ_within_noise(served):
    for run in ("baseline", "preconditions"):
        file = needs.shared(f"data/chat/tau-retail-{run}.json.gz")
        served.cli("import", file, "--run", f"cli-{run}").check_returncode()
    found = json.loads(served.cli("compare", "cli-baseline", "cli-preconditions", "--json").stdout)
    success = found["changes"][0]

    assert (found["verdict"], found["paired_cases"]) == ("no_regression", 100)
    assert (success["base"], success["other"]) == (1 - 34 / 793, 1 - 25 / 876)
