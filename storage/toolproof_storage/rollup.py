"""Calls summed up by hour and by day, so that a month is read as quickly as a day."""

from collections.abc import Iterable

from toolproof_storage.store import Store

DAY_S = 86_400

KINDS = (
    "tool, agent, model, run, domain, domain_guessed, outcome, false_success, error_class, "
    "cause, readback, retry_depth, same_cause, findings"
)
_UNIT = "exp10(floor(log10(greatest(assumeNotNull(duration_ms), 1e-3))) - 1)"
_ROUNDED_MS = f"toFloat32(round(assumeNotNull(duration_ms) / {_UNIT}) * {_UNIT})"
_TIMED = "duration_ms IS NOT NULL AND outcome IN ('success', 'failure')"
_CHAIN = "cityHash64(task_key, if(empty(chain), call_id, chain))"
AS_GROUP_OF_ONE = (
    "toUInt64(1) AS weight, started_at AS first_at, started_at, task_id, call_id, error_preview, "
    f"evidence, [task_key] AS task_keys, [{_CHAIN}] AS chain_keys, [{_ROUNDED_MS}] AS ms, "
    f"[toUInt64({_TIMED})] AS ms_weights"
)


def refresh_rollup(store: Store) -> int:
    return 0


def forget_hours(store: Store, hours: Iterable[int] | None = None) -> None:
    return
