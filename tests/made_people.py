"""A small register of made-up people, some of whom were entered again with slips."""

import numpy as np
import pandas as pd

import nearwise as nw


def people(n_people=120, seed=0):
    """The table, and each row's person. The rows from ``n_people`` on are second entries."""
    rng = np.random.default_rng(seed)

    def words(count):
        letters = [rng.choice(list(kind), count) for kind in ("bdfgklmnprstvz", "aeiou") * 3]
        return np.array(["".join(word).title() for word in zip(*letters, strict=True)], object)

    def slip(text):
        at = rng.integers(1, len(text) - 1)
        return text[:at] + text[at + 1 :] if rng.random() < 0.5 else text

    numbers = rng.integers(1, 300, n_people).astype(str).astype(object)
    days = pd.to_datetime(rng.integers(-9000, 9000, n_people), unit="D")
    first = pd.DataFrame(
        {
            "name": rng.choice(words(30), n_people) + " " + words(n_people),
            "street": numbers + " " + rng.choice(words(25), n_people) + " Road",
            "town": rng.choice(words(4), n_people),
            "born": days.strftime("%Y-%m-%d"),
        }
    )
    again = first[: n_people // 2].copy()
    again["name"], again["street"] = again["name"].map(slip), again["street"].map(slip)
    again["town"] = again["town"].mask(rng.random(len(again)) < 0.2)
    table = pd.concat([first, again])
    return table.reset_index(drop=True), table.index.to_numpy()


def answered(ends, truth):
    ends = np.asarray(ends, dtype=int).reshape(-1, 2)
    same = np.equal(*truth[ends].T)
    return nw.Pairs(ends[same], ends[~same], n_rows=len(truth))


def suggested(X, truth, count=40, **arguments):
    sheet = nw.suggest_pairs(X, None, count, task="match", random_state=0, **arguments)
    return answered(sheet[["a", "b"]], truth)
