"""Stands in for the model until you name a real one in `.env`. Each task gets these replies, in order."""

import json

from agentd.testing import Call, Request, Turn

REPLY = "Thank you for your message. We will look into it today."


def reply_to_each(request: Request) -> Turn:
    calls = [Call("inbox__file_reply", {"name": name, "reply": REPLY}) for name in json.loads(request.results[0])]
    return calls or "The inbox is empty."


script: list[Turn] = [Call("inbox__waiting"), reply_to_each, lambda request: " ".join(request.results)]
