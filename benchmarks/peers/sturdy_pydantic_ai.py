"""The fault table's agent on pydantic-ai, made durable by DBOS. Arguments: INSTRUCTION MODEL_URL MCP_URL FOLDER."""

import asyncio
import sys

from dbos import DBOS, SetWorkflowID
from pydantic_ai import Agent
from pydantic_ai.capabilities import RetryOnModelErrors
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

INSTRUCTION, MODEL_URL, MCP_URL, FOLDER = sys.argv[1:]


async def stream(context, events) -> None:
    async for _ in events:
        pass


DBOS(config={"name": "payer", "system_database_url": f"sqlite:///{FOLDER}/dbos.db", "run_admin_server": False})
agent = Agent(
    OpenAIChatModel("m", provider=OpenAIProvider(base_url=MODEL_URL, api_key="unused")),
    name="payer",
    toolsets=[MCPToolset(MCP_URL, id="bank", read_timeout=5)],
    capabilities=[RetryOnModelErrors(), DBOSDurability(event_stream_handler=stream)],
)


@DBOS.workflow()
async def job() -> str:
    return (await agent.run(INSTRUCTION)).output


async def main() -> None:
    DBOS.launch()
    with SetWorkflowID("job"):
        print(await job())


if __name__ == "__main__":
    asyncio.run(main())
