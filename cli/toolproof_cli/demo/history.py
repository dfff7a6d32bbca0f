"""A simulated past: the agent really runs, on a clock that skips its waiting."""

import time
from collections.abc import Iterator
from typing import Any

from msgspec.json import encode

import toolproof
from toolproof_cli.demo.agent import RUNS, handle_ticket
from toolproof_cli.demo.shop import Shop, shop

DAY_S = 86_400

_SECONDS_A_TICKET = 75
_MARGIN_US = 15
# How long before now each trouble began.
_NEW_PROMPT_S = 12 * 3600
_LEDGER_TROUBLE_S = 7 * 3600
_CARRIER_TROUBLE_S = 3 * 3600


def simulate(since_s: float, now_s: float) -> Iterator[bytes]:
    """Events from then until about now. It leaves the shop as it is today."""
    shop.luck.seed(since_s)
    at_s = since_s
    try:
        while (at_s := at_s + shop.luck.expovariate(1 / _SECONDS_A_TICKET)) < now_s - 30:
            age_s = now_s - at_s
            shop.carrier_failures = Shop.carrier_failures if age_s < _CARRIER_TROUBLE_S else 0.04
            shop.lost_refunds = Shop.lost_refunds if age_s < _LEDGER_TROUBLE_S else 0.02
            yield from _ticket(RUNS[age_s < _NEW_PROMPT_S], round(at_s * 1e6))
    finally:
        shop.sleep = time.sleep
        shop.carrier_failures, shop.lost_refunds = Shop.carrier_failures, Shop.lost_refunds


def _ticket(run: str, start_us: int) -> Iterator[bytes]:
    waits: list[tuple[int, float]] = []  # When each was asked for, and its length in seconds.

    def skip(seconds: float) -> None:
        # A few real microseconds pass, so that the wait falls plainly inside or outside a call.
        asked_us = time.time_ns() // 1000 + _MARGIN_US
        waits.append((asked_us, seconds))
        while time.time_ns() // 1000 < asked_us + _MARGIN_US:
            pass

    shop.sleep = skip
    began_us = time.time_ns() // 1000
    with toolproof.capture() as captured:
        handle_ticket(run)

    def simulated(real_us: float) -> int:
        waited_s = sum(seconds for asked_us, seconds in waits if asked_us < real_us)
        return round(start_us + real_us - began_us + waited_s * 1e6)

    event: dict[str, Any]
    for event in captured.events:
        if event["type"] == "call":
            ended_us = simulated(event["started_at"] + event["duration_ms"] * 1000)
            event["started_at"] = simulated(event["started_at"])
            event["duration_ms"] = (ended_us - event["started_at"]) / 1000
            yield encode(event)
        elif event["type"] == "readback":
            yield encode(event | {"at": simulated(event["at"])})
