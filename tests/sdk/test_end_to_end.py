"""An agent's process against the real server."""

import uuid

from tests.support.server import Server, wait_until


def test_the_server_judges_what_the_sdk_records(agent, server):
    run = uuid.uuid4().hex
    code = """
        from langgraph.errors import GraphInterrupt

        looks = {"absent": [False] * 99, "late": [False, True], "broken": []}

        def put(key):
            return {"id": key}

        checked = toolproof.tool(
            put, domain="write", readback=lambda key: looks[key].pop(0), readback_wait=0.2
        )

        @toolproof.tool(capture=False)
        def lookup(user):
            raise LookupError(f"user {user} not found")

        @toolproof.tool(domain="compute")
        def pauses(pause=[GraphInterrupt()]):
            if pause:
                raise pause.pop()

        with toolproof.task(run=os.environ["RUN"]):
            for key in looks:
                checked(key)
            toolproof.tool(put, domain="write")("unchecked")
            for work in (lambda: lookup("li"), lambda: lookup("li"), pauses, pauses):
                try:
                    work()
                except (LookupError, GraphInterrupt):
                    pass
            echo({"n": float("nan"), "text": "\\0 \\ud83d" + "é" * 3_000_000})
        assert toolproof.flush(60) and toolproof.stats().rejected == 0
    """

    agent(code, TOOLPROOF_URL=server.url, RUN=run)

    judged = [(it["tool"], it["outcome"], it["retry_depth"]) for it in server.calls(run=run)][4:]
    assert judged == [
        ("lookup", "failure", 0),
        ("lookup", "failure", 1),
        ("pauses", "cancelled", 0),
        ("pauses", "success", 0),
        ("echo", "success", 0),
    ]
    total = server.http.get("/api/metrics", params={"run": run}).json()["total"]
    assert (total["readback_failure_rate"], total["readback_coverage"]) == (0.5, 0.5)


def test_a_server_takes_in_the_journals_left_for_its_address(agent, agent_env, tmp_path):
    server = Server(tmp_path / "server", env={"XDG_STATE_HOME": agent_env["XDG_STATE_HOME"]})
    agent("echo(1)", TOOLPROOF_URL=server.url)
    agent("echo(2)", TOOLPROOF_URL=f"http://localhost:{server.port}")
    agent("echo(3)", TOOLPROOF_URL=f"{server.url}/elsewhere")

    with server:
        wait_until(lambda: len(list(tmp_path.glob("state/*/journal-*/*/*"))) == 1)
        previews = [each["args_preview"] for each in server.calls()]

    assert previews == ['{"value":1}', '{"value":2}']
