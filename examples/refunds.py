"""A FastAPI service with an agent inside: local tools, a typed result, and a refund that waits for approval.

    AGENTD_INTELLIGENCE=https://api.openai.com/v1 AGENTD_MODEL=... AGENTD_INTELLIGENCE_TOKEN=... uvicorn refunds:app

    curl localhost:8000/tickets --json '{"message": "Order 17 came broken."}'
    curl localhost:8000/tickets/TICKET/requests/REQUEST --json '{"approve": true, "cents": 1500}'

No process waits for the person. Each ticket has a journal under `tickets/`, and the second call goes on from that,
even after a restart. A real service would check who is calling, and would keep its orders in a database.
"""

import asyncio
import uuid
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

import agentd

INSTRUCTION = "Resolve the customer's message. Look the order up, and refund no more than was paid."
TICKETS = Path("tickets")
PAID = {17: 4200}
REFUNDED: dict[int, int] = {}
LOCKS: WeakValueDictionary[uuid.UUID, asyncio.Lock] = WeakValueDictionary()

app = FastAPI()


@agentd.tool(read_only=True)
def find_order(order: int) -> dict[str, int]:
    """Says what was paid for an order and what has been refunded, in cents."""
    return {"paid": PAID[order], "refunded": REFUNDED.get(order, 0)}


async def refund(order: int, cents: int) -> str:
    """Pays money back to the customer."""
    if not 0 < cents <= PAID[order] - REFUNDED.get(order, 0):
        raise ValueError("that is not an amount that can be refunded")
    REFUNDED[order] = REFUNDED.get(order, 0) + cents
    return f"Refunded {cents} cents."


class Resolution(BaseModel):
    """What the agent must answer with."""

    reply: str
    refunded_cents: int


class Complaint(BaseModel):
    message: str


class Verdict(BaseModel):
    approve: bool
    cents: int | None = None
    reason: str = ""


class Ticket(BaseModel):
    id: uuid.UUID
    status: str
    resolution: Resolution | None
    requests: dict[str, Any]
    """The arguments of each call that waits for approval, by the id of its request."""


@app.post("/tickets")
async def open_ticket(complaint: Complaint) -> Ticket:
    return await work_on(uuid.uuid4(), inputs={"message": complaint.message}, verdicts={})


@app.post("/tickets/{ticket}/requests/{request}")
async def decide(ticket: uuid.UUID, request: str, verdict: Verdict) -> Ticket:
    if not (TICKETS / ticket.hex).is_dir():
        raise HTTPException(404, "there is no such ticket")
    async with LOCKS.setdefault(ticket, asyncio.Lock()):  # A journal has one writer at a time.
        return await work_on(ticket, inputs={}, verdicts={request: verdict})


async def work_on(ticket: uuid.UUID, inputs: dict[str, str], verdicts: dict[str, Verdict]) -> Ticket:
    def on_request(request: agentd.Request) -> agentd.Decision | None:
        if (verdict := verdicts.get(request.id)) is None:
            return None  # It stays open, and the run returns as waiting.
        if not verdict.approve:
            return agentd.Reject(verdict.reason)
        return agentd.Approve(None if verdict.cents is None else request.arguments | {"cents": verdict.cents})

    result = await agentd.arun(
        INSTRUCTION,
        inputs=inputs,
        tools=[find_order, refund],
        output_type=Resolution,
        on_request=on_request,
        run_id=ticket.hex,
        settings={"agent.approve": "local.refund", "store.file.path": TICKETS / ticket.hex},
    )
    if result.status not in ("completed", "waiting"):
        raise HTTPException(502, result.error)
    requests = {each.id: each.arguments for each in result.requests}
    return Ticket(id=ticket, status=result.status, resolution=result.output, requests=requests)
