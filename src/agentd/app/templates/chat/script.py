"""Stands in for the model until you name a real one in `.env`. Each task gets these replies, in order."""

import re

from agentd.testing import Call, Request, Turn


def take_note(request: Request) -> Turn:
    said = re.sub(r"\(It is [^()]*\)", "", request.messages[-1]["content"])  # agentd adds the time to a task.
    return Call("notes__add", {"text": said.strip()})


script: list[Turn] = [
    take_note,
    lambda request: f"{request.results[0]} I am a script, so I note down all that you say.",
]
