"""Two example tools over a made-up ledger. Replace them with your own."""

import asyncio

from .tools import Json, Tool

_INVOICE = {
    "type": "object",
    "properties": {"invoice_id": {"type": "string", "description": "Such as INV-2041"}},
    "required": ["invoice_id"],
}


class Billing:
    """Each request takes `seconds`. An invoice whose id ends in 404 does not exist."""

    def __init__(self, seconds: float = 1.5) -> None:
        self.seconds = seconds
        self.refunds: dict[str, str] = {}  # by idempotency key

    def tools(self) -> list[Tool]:
        return [
            Tool("lookup_invoice", "Find an invoice.", _INVOICE, self.lookup_invoice),
            Tool("refund", "Refund an invoice in full.", _INVOICE, self.refund, self.undo_refund),
        ]

    async def lookup_invoice(self, args: Json, key: str) -> Json:
        await asyncio.sleep(self.seconds)
        return {"invoice_id": _known(args), "amount_usd": 120, "days_overdue": 10}

    async def refund(self, args: Json, key: str) -> Json:
        self.refunds[key] = _known(args)
        await asyncio.sleep(self.seconds)  # the money has moved, and the reply is on its way
        return {"refunded_usd": 120}

    async def undo_refund(self, key: str) -> bool:
        return self.refunds.pop(key, None) is not None


def _known(args: Json) -> str:
    invoice_id: str = args["invoice_id"]
    if invoice_id.endswith("404"):
        raise LookupError(f"There is no invoice {invoice_id}.")
    return invoice_id
