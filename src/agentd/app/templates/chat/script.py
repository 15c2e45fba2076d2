"""Stands in for the model until you name a real one in `.env`. Each task gets these replies, in order."""

from agentd.testing import Call, Request, Turn


def take_note(request: Request) -> Turn:
    return Call("notes__add", {"text": request.messages[-1]["content"].partition("\n")[0]})


script: list[Turn] = [
    take_note,
    lambda request: f"{request.results[0]} I am a script, so I note down all that you say.",
]
