"""The fault table's agent on openai-agents, with a saved session. Arguments: INSTRUCTION MODEL_URL MCP_URL FOLDER."""

import asyncio
import sys

from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, Runner, SQLiteSession, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from agents.retry import ModelRetrySettings, retry_policies
from openai import AsyncOpenAI


async def main(instruction: str, model_url: str, mcp_url: str, folder: str) -> None:
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=model_url, api_key="unused"))
    policy = retry_policies.any(retry_policies.network_error(), retry_policies.provider_suggested())
    settings = ModelSettings(retry=ModelRetrySettings(max_retries=3, policy=policy))
    session = SQLiteSession("job", f"{folder}/session.db")
    options = {"client_session_timeout_seconds": 5, "renew_expired_session": True}
    async with MCPServerStreamableHttp({"url": mcp_url}, **options) as server:
        agent = Agent(name="payer", model=model, model_settings=settings, mcp_servers=[server])
        result = Runner.run_streamed(agent, [] if await session.get_items() else instruction, session=session)
        async for _ in result.stream_events():
            pass
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
