"""dedupe on the Chicago sites, set up as in its own example, with the true IDs as the expert.

This file runs as a script under the Python of dedupe's own environment, and prints the entities and
the time as JSON. To make the environment:

    python -m venv peer && peer/bin/pip install dedupe==3.0.3 BTrees==6.1
"""

import csv
import gzip
import json
import random
import sys
import time

import dedupe
import numpy as np
from dedupe.variables import Exact, String


def main(path, n_answers, seed, n_cores):
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002  (dedupe draws from the global generator)
    with gzip.open(path, "rt", encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    # No variable compares true_id. It is there for the answers.
    records = {
        at: {
            name: " ".join(cell.lower().split()).strip("\"'") or None for name, cell in row.items()
        }
        for at, row in enumerate(rows)
    }
    start = time.perf_counter()
    variables = [String("name"), String("address"), Exact("zip", has_missing=True)]
    deduper = dedupe.Dedupe([*variables, String("phone", has_missing=True)], num_cores=n_cores)
    deduper.prepare_training(records)
    for _ in range(n_answers):
        pair = deduper.uncertain_pairs().pop()
        same = pair[0]["true_id"] == pair[1]["true_id"]
        deduper.mark_pairs({"match": [pair] * same, "distinct": [pair] * (not same)})
    deduper.train()
    labels = [0] * len(rows)
    for number, (members, _) in enumerate(deduper.partition(records, 0.5)):
        for at in members:
            labels[at] = number
    print(json.dumps({"labels": labels, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
