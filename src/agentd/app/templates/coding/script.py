"""Stands in for the model until you name a real one in `.env`. Each task gets these replies, in order."""

from agentd.testing import Call, Request, Turn


def fix(request: Request) -> Turn:
    fixed = request.results[0].replace("price * percent", "price * (100 - percent)")
    return Call("code__write_file", {"name": "prices.py", "text": fixed})


script: list[Turn] = [
    Call("code__read_file", {"name": "prices.py"}),
    fix,
    "with_discount gave the discount, and not the price less the discount. I have fixed it.",
]
