"""Stands in for the model until you name a real one in `.env`. Each task gets these replies, in order."""

from agentd.testing import Call, Request, Turn


def summarise(request: Request) -> Turn:
    sentences = [line for line in request.results[0].splitlines() if line.endswith(".")]
    return Call("files__save_summary", {"text": "".join(f"- {each}\n" for each in sentences[:3])})


script: list[Turn] = [Call("files__read_file", {"name": "report.md"}), summarise, lambda request: request.results[0]]
