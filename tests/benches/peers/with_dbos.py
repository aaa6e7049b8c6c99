"""DBOS on SQLite. The file is switched to WAL, which is faster than its default."""

import sqlite3
from contextlib import closing

from dbos import DBOS, SetWorkflowID
from work import FOLDER, IS_RESTART, STEPS, time_runs, work

with closing(sqlite3.connect(f"{FOLDER}/db")) as database:
    database.execute("PRAGMA journal_mode=WAL")
DBOS(
    config={
        "name": "steps",
        "system_database_url": f"sqlite:///{FOLDER}/db",
        "enable_otlp": False,
        "log_level": "ERROR",
    }
)


@DBOS.step()
def step(number: int) -> str:
    return work(number)


@DBOS.workflow()
def workflow(steps: int) -> int:
    for number in range(steps):
        step(number)
    return steps


def run(name: str) -> int:
    if IS_RESTART:
        return int(DBOS.retrieve_workflow(name).get_result())
    with SetWorkflowID(name):
        return workflow(STEPS)


DBOS.launch()
time_runs(run)
