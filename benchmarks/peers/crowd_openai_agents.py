"""Many of the benchmark's agents on openai-agents. Arguments: INSTRUCTION MODEL_URL MCP_URL AT_ONCE RUNS."""

import asyncio
import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from httpx2 import Limits
from openai import AsyncOpenAI, DefaultAsyncHttpxClient


async def main(instruction: str, model_url: str, mcp_url: str, at_once: int, runs: int) -> None:
    set_tracing_disabled(True)
    http = DefaultAsyncHttpxClient(limits=Limits(max_connections=max(at_once, 1000), max_keepalive_connections=100))
    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=model_url, api_key="unused", http_client=http))
    turns = asyncio.Semaphore(at_once)
    async with MCPServerStreamableHttp({"url": mcp_url}, cache_tools_list=True) as server:
        agent = Agent(name="benchmark", model=model, mcp_servers=[server])

        async def run() -> str:
            async with turns:
                return (await Runner.run(agent, instruction)).final_output

        print(*await asyncio.gather(*(run() for _ in range(runs))), sep="\n")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:4], *map(int, sys.argv[4:])))
