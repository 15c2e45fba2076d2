"""Stands in for the model until you name a real one in `.env`. Each task gets these replies, in order."""

from agentd.testing import Turn

script: list[Turn] = ["Thank you for your message. We will look into it today."]
