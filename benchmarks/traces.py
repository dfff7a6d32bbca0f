"""The same spans into Toolproof, MLflow and Phoenix."""

import time
from collections.abc import Iterator

from benchmarks import peers, rig, spans
from benchmarks.rig import Row
from tests.support.server import Server

CALLS = 50_000
# Long enough for ClickHouse to delete the parts that merges have replaced.
_TIDY_S = 10


def ours() -> dict[str, float]:
    how = {"path": "/v1/traces", "headers": spans.HEADERS}
    first, more = spans.requests(CALLS), spans.requests(4 * CALLS, seed=2)
    with rig.scratch() as folder:
        started = time.perf_counter()
        with Server(folder) as server:
            found = {"start_s": time.perf_counter() - started}
            seconds = rig.time_ingest(server, first, CALLS, **how)
            time.sleep(_TIDY_S)
            found["metrics_s"] = rig.seconds_of(lambda: rig.count_calls(server), 15)
            found["disk"] = rig.disk_bytes(server.data_dir) / CALLS
            seconds += rig.time_ingest(server, more, 4 * CALLS, **how)
            found["rate"] = 5 * CALLS / seconds
            found["memory_mib"] = rig.memory_mib(server.process.pid)
    return found | {"span_bytes": sum(map(len, first)) / CALLS}


def run() -> Iterator[Row]:
    we, mlflow, phoenix = ours(), peers.measure("mlflow"), peers.measure("phoenix")

    def row(what: str, key: str, form: str, rival: dict[str, float], scale: float = 1) -> Row:
        named = {"MLflow": mlflow, "Phoenix": phoenix}
        theirs = [
            f"{name}: {form.format(it[key] * scale)}" for name, it in named.items() if key in it
        ]
        which = "MLflow" if rival is mlflow else "Phoenix"
        ratio = f"{we[key] / rival[key]:.2f} of {which}"
        return Row(what, form.format(we[key] * scale), "; ".join(theirs), ratio)

    yield row(f"`/v1/traces`, {we['span_bytes']:,.0f}-byte spans", "rate", "{:,.0f}/s", mlflow)
    yield row("Start to ready, on an empty folder", "start_s", "{:.1f} s", phoenix)
    yield row("Disk a call, on those spans", "disk", "{:,.0f} bytes", phoenix)
    yield row(f"Metrics by tool, {CALLS:,} calls", "metrics_s", "{:.0f} ms", mlflow, 1000)
    yield row("Peak memory, on those spans", "memory_mib", "{:,.0f} MiB", phoenix)
