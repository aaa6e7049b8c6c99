"""LangGraph on SQLite, with each checkpoint synced. Its state keeps only the last text."""

import sqlite3
from typing import TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from work import FOLDER, IS_RESTART, STEPS, time_runs, work


class State(TypedDict):
    number: int
    text: str


def step(state: State) -> State:
    return {"number": state["number"] + 1, "text": work(state["number"])}


def route(state: State) -> str:
    return "step" if state["number"] < STEPS else END


graph = StateGraph(State)
graph.add_node("step", step)
graph.add_edge(START, "step")
graph.add_conditional_edges("step", route)
saver = SqliteSaver(sqlite3.connect(f"{FOLDER}/db", check_same_thread=False))
saver.setup()
workflow = graph.compile(checkpointer=saver)


def run(name: str) -> int:
    config: RunnableConfig = {
        "configurable": {"thread_id": name},
        "recursion_limit": STEPS + 10,
    }
    first = None if IS_RESTART else State(number=0, text="")
    return int(workflow.invoke(first, config, durability="sync")["number"])


time_runs(run)
