"""The bill's agent on openai-agents, with only the tools that it needs, and cut results.

Its tool search works only on Responses. Arguments: INSTRUCTION MODEL_URL MCP_URL TOOL...
"""

import asyncio
import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp, create_static_tool_filter
from openai import AsyncOpenAI

LONGEST_RESULT = 64 * 1024


class CuttingServer(MCPServerStreamableHttp):
    async def call_tool(self, *arguments, **options):
        result = await super().call_tool(*arguments, **options)
        result.content[0].text = result.content[0].text[:LONGEST_RESULT]
        return result


async def main(instruction: str, model_url: str, mcp_url: str, *needed: str) -> None:
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=model_url, api_key="unused"))
    only_needed = create_static_tool_filter(allowed_tool_names=list(needed))
    async with CuttingServer({"url": mcp_url}, cache_tools_list=True, tool_filter=only_needed) as server:
        result = await Runner.run(
            Agent(name="benchmark", model=model, mcp_servers=[server]), instruction, max_turns=500
        )
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
