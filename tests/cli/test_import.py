import gzip
import json

from tests.support import needs
from tests.support.otlp import genai, request, span
from tests.support.server import run_cli

# Calls by file, as the sample data's README counts them.
SAMPLES = {
    "chat/tau-airline-gpt-4o.json.gz": 621,
    "chat/tau-retail-baseline.json.gz": 793,
    "chat/tau-retail-preconditions.json.gz": 876,
    "chat/livemcpbench-claude-sonnet-4.json.gz": 420,
    "transcripts/viewer-1af7fc5e.jsonl": 12,
    "transcripts/viewer-5c0375b4.jsonl": 21,
    "transcripts/viewer-fe5e1c67.jsonl.gz": 167,
    "transcripts/episodic-large-conversation.jsonl.gz": 152,
    "transcripts/episodic-long-conversation.jsonl.gz": 98,
}


def event(call_id, task_id, **more):
    fields = {"tool": "f", "call_id": call_id, "task_id": task_id, "started_at": 1.7e9}
    return json.dumps(fields | more)


def test_real_files_import_whole_and_a_renamed_copy_adds_nothing(server, tmp_path):
    paths = [needs.shared(f"data/{name}") for name in SAMPLES]
    copy = tmp_path / "renamed"
    copy.write_bytes(gzip.decompress(paths[0].read_bytes()))
    done = server.cli("import", *map(str, paths), str(copy), "--run", "samples", "--json")
    assert done.returncode == 0, done.stderr
    assert [each["imported"] for each in json.loads(done.stdout)["files"]] == [
        *SAMPLES.values(),
        621,
    ]
    count = server.http.post("/sql", content="SELECT count() FROM calls WHERE run = 'samples'")
    assert int(count.text) == sum(SAMPLES.values())
    bookings = server.calls(run="samples", tool="book_reservation")
    chain = [call for call in bookings if call["task_id"].startswith("9-trial-2-")]
    assert sorted(call["retry_depth"] for call in chain) == [0, 1, 2, 3, 4]
    assert len({call["cause"] for call in chain}) == 1


def test_faults_are_named_by_line_and_stop_nothing_else(server, tmp_path):
    mixed, chatter, traces = (tmp_path / name for name in ("a.jsonl", "b.json", "c.json"))
    lines = [
        event(1, "mixed"),
        "",
        '{"tool": ',
        event(2, "mixed", started_at="2025-01-01 10:00:00"),
    ]
    mixed.write_text("\n".join([*lines, event(3, "mixed")]))
    chatter.write_text('[{"role": "user", "content": "Hello"}]')
    traces.write_bytes(request(span(1, genai("f", session__id="from-a-file"))))
    done = server.cli("import", str(tmp_path / "gone"), str(chatter), str(mixed), str(traces))
    assert done.returncode == 1
    missing, no_calls, cut, no_zone = done.stderr.splitlines()
    assert "No such file" in missing
    assert "no tool calls" in no_calls
    assert "a.jsonl, line 3: the JSON is cut off" in cut
    assert "a.jsonl, line 4: started_at: the time has no zone" in no_zone
    assert "imported 2 events (Toolproof events), skipped 2" in done.stdout
    assert len(server.calls(task_id="mixed")) == 2
    assert len(server.calls(task_id="from-a-file")) == 1


def test_an_import_into_a_running_server_links_to_its_calls(server, tmp_path):
    (tmp_path / "old.jsonl").write_text(event(1, "linked"))

    done = server.cli("import", str(tmp_path / "old.jsonl"), "--run", "a & b")

    assert f"Dashboard: {server.url}/?from=0&run=a+%26+b\n" in done.stdout


def test_a_folder_with_no_calls_exits_with_2(server, tmp_path):
    (tmp_path / "settings.json").write_text("{}")
    done = server.cli("import", str(tmp_path), "--json")
    [folder] = json.loads(done.stdout)["files"]
    assert (done.returncode, folder["file"]) == (2, str(tmp_path))
    assert "no tool calls" in folder["error"]


def test_stdin_is_imported_with_no_server_running(tmp_path):
    done = run_cli("import", "-", "--data-dir", tmp_path, cwd=tmp_path, input=event(1, "piped"))
    assert (done.returncode, done.stderr) == (0, "")
    assert "stdin: imported 1 event" in done.stdout
    assert f"toolproof report --data-dir {tmp_path}" in done.stdout
    assert f"toolproof up --data-dir {tmp_path}" in done.stdout
