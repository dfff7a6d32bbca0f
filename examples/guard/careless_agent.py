"""One careless agent, run without the guard and with it.

toolproof up &
python examples/guard/careless_agent.py
toolproof compare unguarded guarded
"""

from collections.abc import Callable
from typing import Any

from helpdesk import create_ticket, get_warranty, tickets

import toolproof

CUSTOMERS = range(40)

Json = dict[str, Any]


def agent(call: Callable[[str, Json], Json], customer: int) -> None:
    """It tries anything four times, reads no error, and forgets that it has opened a ticket."""
    ticket = ("create_ticket", {"title": f"Broken kettle, customer {customer}"})
    for name, arguments in (("get_warranty", {"customer": customer}), ticket, ticket):
        for _ in range(4):
            if call(name, arguments)["status"] == "ok":
                break


def call_directly(name: str, arguments: Json) -> Json:
    try:
        tool = {"get_warranty": get_warranty, "create_ticket": create_ticket}[name]
        return {"status": "ok", "result": tool(**arguments)}
    except Exception as error:
        return {"status": "failed", "error": str(error)}


def main() -> None:
    box = toolproof.Toolbox([get_warranty, create_ticket], allow=["create_ticket"])
    for run, call in (("unguarded", call_directly), ("guarded", box.call)):
        tickets.clear()
        for customer in CUSTOMERS:
            with toolproof.task(agent="careless", run=run, case=customer):
                agent(call, customer)
        print(f"{run}: {len(tickets)} tickets for {len(CUSTOMERS)} customers")
    if not toolproof.flush():
        raise SystemExit("The calls are not delivered yet. Is `toolproof up` running?")


if __name__ == "__main__":
    main()
