"""Counts to a number, a checkpointed step at a time, and prints the count and the seconds that it took."""

import sqlite3
import sys
import time
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

STEPS = int(sys.argv[1])


class State(TypedDict):
    count: int


graph = StateGraph(State)
graph.add_node("add", lambda state: {"count": state["count"] + 1})
graph.add_edge(START, "add")
graph.add_conditional_edges("add", lambda state: END if state["count"] >= STEPS else "add")
app = graph.compile(checkpointer=SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False)))

began = time.perf_counter()
config = {"configurable": {"thread_id": "1"}, "recursion_limit": STEPS + 1}
state = app.invoke({"count": 0}, config, durability="sync")
print(state["count"], time.perf_counter() - began)
