"""The judging page on 5,000 rows: the wait for the next pair, and answers after ``kill -9``."""

import json
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import numpy as np
import pandas as pd
from _common import parser, print_machine, print_table, timed
from _people import make_people

N_ROWS = 5000


@contextmanager
def judging(folder, task):
    """The command's process, and a function that asks its server as the page does."""
    line = f"-m nearwise judge table.csv --id ref --task {task} -o answers.csv --no-browser"
    words = [sys.executable, *line.split()]
    with subprocess.Popen(words, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        found = (re.search(r"http://([^/]+)(\S+)", said) for said in process.stderr)
        host, root = next(filter(None, found)).groups()

        def ask(what, body=None):
            connection, headers = HTTPConnection(host), {"Content-Type": "application/json"}
            connection.request("POST" if body else "GET", root + what, json.dumps(body), headers)
            return json.load(connection.getresponse())

        try:
            yield process, ask
        finally:
            process.kill()


def answer(ask, state, truth):
    a, b = map(int, state["pair"]["ids"])
    return ask("answer", {"turn": state["turn"], "answer": "yes" if truth[a] == truth[b] else "no"})


def measure(task, X, truth, given):
    rng, waits, n_lost = np.random.default_rng(0), [], 0
    with tempfile.TemporaryDirectory() as folder:
        X.to_csv(Path(folder, "table.csv"), index_label="ref")
        with judging(folder, task) as (_, ask):
            state = ask("state")
            for _ in range(given.answers):
                seconds, state = timed(answer, ask, state, truth)
                waits.append(seconds)
        for _ in range(given.kills):
            with judging(folder, task) as (process, ask), suppress(OSError, HTTPException):
                state = ask("state")
                threading.Timer(rng.uniform(0.1, 0.5), process.kill).start()
                while state["pair"]:
                    state = answer(ask, state, truth)
            saved = pd.read_csv(Path(folder, "answers.csv"))
            n_lost += max(0, sum(state["counts"].values()) - len(saved))
    middle, most, worst = (f"{own:.3f}" for own in np.quantile(waits, [0.5, 0.95, 1]))
    row = {"task": task, "median, s": middle, "95th percentile": most, "slowest": worst}
    return row | {"kills": given.kills, "answers lost": n_lost}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--answers", type=int, default=200)
    arguments.add_argument("--kills", type=int, default=5)
    given = arguments.parse_args()
    print_machine()
    rng = np.random.default_rng(0)
    kinds = rng.integers(20, size=N_ROWS)
    points = pd.DataFrame(rng.normal(size=(20, 50))[kinds] + rng.normal(size=(N_ROWS, 50)))
    tables = {"match": make_people(N_ROWS, 100), "metric": (points.add_prefix("m"), kinds)}
    print_table([measure(task, *table, given) for task, table in tables.items()])


if __name__ == "__main__":
    main()
