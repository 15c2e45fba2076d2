"""The bill's agent on pydantic-ai, with deferred tools and cut results. Arguments: INSTRUCTION MODEL_URL MCP_URL."""

import asyncio
import sys

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

LONGEST_RESULT = 64 * 1024


async def cut(_context, call_tool, name, arguments):
    return str(await call_tool(name, arguments))[:LONGEST_RESULT]


async def main(instruction: str, model_url: str, mcp_url: str, *_needed: str) -> None:
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=model_url, api_key="unused"))
    tools = MCPToolset(mcp_url, cache_tools=True, process_tool_call=cut).defer_loading()
    async with Agent(model, toolsets=[tools]) as agent:
        result = await agent.run(instruction, usage_limits=UsageLimits(request_limit=500))
    print(result.output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
