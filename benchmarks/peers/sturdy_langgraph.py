"""The fault table's agent on LangGraph, with a checkpointer. Arguments: INSTRUCTION MODEL_URL MCP_URL FOLDER."""

import asyncio
import sys
from datetime import timedelta

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, ModelRetryMiddleware, ToolErrorMiddleware
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


async def main(instruction: str, model_url: str, mcp_url: str, folder: str) -> None:
    patience = {"read_timeout_seconds": timedelta(seconds=5)}
    client = MultiServerMCPClient(
        {"bank": {"transport": "streamable_http", "url": mcp_url, "session_kwargs": patience}}
    )
    model = ChatOpenAI(model="m", base_url=model_url, api_key="unused", streaming=True)
    middleware = [
        ModelCallLimitMiddleware(run_limit=25, exit_behavior="error"),
        ModelRetryMiddleware(on_failure="error"),
        ToolErrorMiddleware(lambda error, _: f"The call failed: {type(error).__name__}"),
    ]
    async with AsyncSqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
        agent = create_agent(model, await client.get_tools(), middleware=middleware, checkpointer=saver)
        config = {"configurable": {"thread_id": "job"}}
        news = None if (await agent.aget_state(config)).values else {"messages": [("user", instruction)]}
        state = await agent.ainvoke(news, config, durability="sync")
    print(state["messages"][-1].content)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
