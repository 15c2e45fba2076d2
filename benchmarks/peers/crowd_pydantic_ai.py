"""Many of the benchmark's agents on pydantic-ai. Arguments: INSTRUCTION MODEL_URL MCP_URL AT_ONCE RUNS."""

import asyncio
import sys

from httpx2 import Limits
from openai import AsyncOpenAI, DefaultAsyncHttpxClient
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


async def main(instruction: str, model_url: str, mcp_url: str, at_once: int, runs: int) -> None:
    http = DefaultAsyncHttpxClient(limits=Limits(max_connections=max(at_once, 1000), max_keepalive_connections=100))
    client = AsyncOpenAI(base_url=model_url, api_key="unused", http_client=http)
    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
    turns = asyncio.Semaphore(at_once)
    async with Agent(model, toolsets=[MCPToolset(mcp_url, cache_tools=True)]) as agent:

        async def run() -> str:
            async with turns:
                return (await agent.run(instruction)).output

        print(*await asyncio.gather(*(run() for _ in range(runs))), sep="\n")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:4], *map(int, sys.argv[4:])))
