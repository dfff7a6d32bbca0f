import json

from tests.support.imports import imported, lines_from

CALL = b'{ "call_id":1, "tool":"f", "started_at":1.70e9, "args":{"n":1.10,"s":"\\u00e9"}, "x":NaN }'
READBACK = b'{"type":"readback","call_id":1,"at":1700000001,"verdict":"passed"}'


def test_lines_pass_through_byte_for_byte():
    assert lines_from(b"\xef\xbb\xbf" + CALL + b"\r\n\r\n" + READBACK) == [CALL, READBACK]


def test_a_laid_out_array_gives_a_line_an_event():
    events = [{"tool": "f", "call_id": n, "started_at": 1.7e9, "args": "a\nb"} for n in (1, 2)]
    lines = lines_from(json.dumps(events, indent=2).encode())
    assert [json.loads(line) for line in b"\n".join(lines).splitlines()] == events


def test_run_is_set_on_calls_alone():
    call, readback = imported(json.loads(CALL), json.loads(READBACK), run="night")
    assert (call["run"], call["x"], readback) == ("night", "NaN", json.loads(READBACK))
