"""Tools for a support agent. The stack points API_URL at the port that the API really has."""

import json
import os
from urllib.request import urlopen

from agentd import tool


@tool(read_only=True)
def open_orders() -> list[str]:
    """List the items that have been ordered and not yet shipped."""
    with urlopen(os.environ["API_URL"] + "/orders") as answer:
        return [order["item"] for order in json.load(answer) if order["status"] == "open"]
