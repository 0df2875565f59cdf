"""Time and peak memory of ``nearwise history`` on ten million events, from CSV to CSV."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
from _common import parser, print_machine, print_table
from pyarrow import csv

FLAGS = "--id patient --index-date admitted --date taken --code test --value result"


def write_tables(folder, n_events, n_patients, n_codes):
    """Events in no order, timed to the minute. A code's frequency falls as one over its rank."""
    rng, start = np.random.default_rng(0), np.datetime64("2018-01-01")
    ids = pa.array([f"P{number:07}" for number in range(n_patients)])
    admitted = start + rng.integers(1200, 1826, n_patients)
    csv.write_csv(pa.table({"patient": ids, "admitted": admitted}), folder / "rows.csv")
    shares = 1 / np.arange(1, n_codes + 1)
    codes = rng.choice(n_codes, n_events, p=shares / shares.sum())
    events = {
        "patient": ids.take(rng.integers(n_patients, size=n_events)),
        "taken": start + 60 * rng.integers(1826 * 1440, size=n_events).astype("m8[s]"),
        "test": pa.array([f"test{code}" for code in range(n_codes)]).take(codes),
        "result": rng.lognormal(codes % 5, 0.5).round(2),
    }
    csv.write_csv(pa.table(events), folder / "events.csv", csv.WriteOptions(quoting_style="none"))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--events", type=int, default=10_000_000)
    arguments.add_argument("--patients", type=int, default=100_000)
    arguments.add_argument("--codes", type=int, default=50)
    given = arguments.parse_args()
    sizes = {"events": given.events, "patients": given.patients, "codes": given.codes}
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory starts from its parent's, so the tables are made elsewhere.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write_tables, Path(folder), *sizes.values()).result()
        line = f"-m nearwise history rows.csv events.csv {FLAGS} -o table.csv"
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, *line.split()], cwd=folder)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    assert not status
    print_machine()
    print_table([sizes | {"seconds": round(seconds, 1), "GB": round(usage.ru_maxrss / 1e6, 2)}])


if __name__ == "__main__":
    main()
