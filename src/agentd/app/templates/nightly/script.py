"""Stands in for the model until you name a real one in `.env`. Each task gets these replies, in order."""

from agentd.testing import Call, Turn

script: list[Turn] = [Call("machine__disk_usage"), lambda request: request.results[0]]
