"""What the Python peers share. The arguments and the output are described in main.rs."""

import base64
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

FOLDER = sys.argv[1]
RUNS, STEPS, HANG_AT = map(int, sys.argv[2:5])
IS_RESTART = sys.argv[5] == "again"


def say_and_hang(line: str) -> None:
    print(line, flush=True)
    threading.Event().wait()


def work(number: int) -> str:
    if number == HANG_AT:
        say_and_hang("reached")
    return base64.b64encode(os.urandom(768)).decode()


def time_runs(run: Callable[[str], int]) -> None:
    began = time.perf_counter()
    with ThreadPoolExecutor(RUNS) as pool:
        steps = list(pool.map(run, map(str, range(RUNS))))
    assert steps == [STEPS] * RUNS
    say_and_hang(f"took {time.perf_counter() - began}")
