"""The demo's tools. One is flaky, one is badly described, and one's writes do not always land."""

from typing import Any

import toolproof
from toolproof_cli.demo.shop import shop

Record = dict[str, Any]


class CarrierError(Exception):
    def __init__(self, status_code: int, message: str) -> None:
        super().__init__(message)
        self.status_code = status_code


@toolproof.tool(domain="read")
def search(q: str) -> list[Record]:
    """Searches."""
    shop.work(35)
    field, colon, value = q.partition(":")
    if not colon or field != "customer":
        raise ValueError("invalid q: expected the form customer:ADDRESS")
    return shop.database.execute(
        "SELECT id, item FROM orders WHERE customer = ?", [value]
    ).fetchall()


@toolproof.tool(domain="read")
def get_order(order_id: int) -> Record:
    """Fetch one order by its number. Do not use it to look for an order; search first.

    order_id: The four-digit number on the receipt.
    """
    shop.work(12)
    order: Record | None = shop.database.execute(
        "SELECT * FROM orders WHERE id = ?", [order_id]
    ).fetchone()
    return order or {"ok": False, "error": f"Order {order_id} not found"}


@toolproof.tool(domain="read")
def track_parcel(order_id: int) -> Record:
    """Ask the carrier where an order's parcel is. Do not use it for orders not yet shipped.

    order_id: The four-digit number on the receipt.
    """
    if shop.happens(shop.carrier_failures):
        shop.work(900)
        raise CarrierError(503, "Service Unavailable: the carrier's API is overloaded")
    shop.work(180)
    return {"order_id": order_id, "state": ("in transit", "delivered", "returned")[order_id % 3]}


@toolproof.tool(domain="compute")
def calculate_refund(price_cents: int, opened: bool) -> Record:
    """Work out what a return is worth. It pays nothing; do not use it in place of issue_refund.

    price_cents: What was paid, in cents.
    opened: Whether the packaging was opened, which costs a tenth.
    """
    shop.work(2)
    return {"refund_cents": price_cents * 9 // 10 if opened else price_cents}


def _look_in_ledger(result: Record) -> tuple[bool, Record]:
    shop.work(40)
    rows = shop.database.execute("SELECT * FROM refunds WHERE id = ?", [result["id"]]).fetchall()
    return bool(rows), {"looked_for": result["id"], "ledger_rows": rows}


@toolproof.tool(
    domain="write",
    artifact=lambda result: f"refunds/{result['id']}",
    idempotency_key=lambda idempotency_key: idempotency_key,
    readback=_look_in_ledger,
)
def issue_refund(order_id: int, amount_cents: int, idempotency_key: str) -> Record:
    """Pay money back to the customer. Do not use it before the parcel has been tracked.

    order_id: The four-digit number on the receipt.
    amount_cents: How much to pay, in cents.
    idempotency_key: The same key makes a repeat harmless.
    """
    shop.work(260)
    refund_id = f"rf_{idempotency_key[-8:]}"
    shop.database.execute(
        "INSERT OR IGNORE INTO refunds VALUES (?,?,?)", (refund_id, order_id, amount_cents)
    )
    if shop.happens(shop.lost_refunds):
        shop.database.rollback()
    else:
        shop.database.commit()
    return {"id": refund_id, "status": "refunded", "amount_cents": amount_cents}


@toolproof.tool(domain="communicate", artifact=lambda result: f"outbox/{result['message_id']}")
def send_email(recipient: str, subject: str, body: str) -> Record:
    """Write to the customer. It cannot be taken back, so do not use it for drafts.

    recipient: The customer's email address.
    subject: One line.
    body: Plain text.
    """
    shop.work(120)
    with shop.database:
        sent = shop.database.execute(
            "INSERT INTO outbox VALUES (NULL,?,?,?)", (recipient, subject, body)
        )
    return {"message_id": sent.lastrowid}
