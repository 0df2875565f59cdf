"""The pages with 50,000 cases: the explorer's wait after a change, and a report's cost."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _common import parser, print_machine, print_table, timed
from playwright.sync_api import sync_playwright

import nearwise as nw

# Makes one change, and gives the milliseconds until the frame after each part was replaced.
_CHANGE = """([selector, value, parts]) => {
  const [input, start] = [document.querySelector(selector), performance.now()];
  const since = () => performance.now() - start;
  const drawn = (done) => requestAnimationFrame(() => setTimeout(() => done(since())));
  const waits = parts.map((id) => new Promise((done) => {
    const watcher = new MutationObserver(() => { watcher.disconnect(); drawn(done); });
    watcher.observe(document.getElementById(id), { childList: true });
  }));
  if (input.type === "checkbox") input.checked = !input.checked; else input.value = value;
  input.dispatchEvent(new Event("input", { bubbles: true }));
  return Promise.all(waits);
}"""
_TARGETS = {"risk": "--target died", "time": "--target years --status died"}


def patients(count):
    """Simulated: 15 numbers, 5 categories and a censored time."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(count, 15)).round(2)).add_prefix("test_")
    X["sex"] = rng.choice(["female", "male"], count)
    for at in range(4):
        X[f"kind_{at}"] = rng.choice(list("abcdef"), count)
    hazard = X.test_0 + 0.5 * X.test_1 * X.test_2 + 0.3 * X.iloc[:, 3:8].sum(axis=1)
    time, seen = rng.exponential(15 / np.exp(hazard + (X.sex == "male"))), rng.uniform(1, 8, count)
    X = X.assign(years=np.minimum(time, seen).round(3) + 0.001, died=(time < seen).astype(int))
    return X.rename(index="P{}".format).rename_axis("patient")


def fitted(folder, kind, count):
    """The default model's file, which is made only if the folder lacks it."""
    if not (path := folder / f"{kind}-{count}.nw").exists():
        table = patients(count).drop(columns=["years"] * (kind == "risk"))
        table.to_csv(folder / "table.csv")
        line = f"-m nearwise fit table.csv --id patient {_TARGETS[kind]} --no-score -o {path.name}"
        subprocess.run([sys.executable, *line.split()], cwd=folder, check=True)
    return path


def measure(tab, kind, repeats):
    every = ["answer", "reasons"]
    changes = {
        "a value": ("#value-0", lambda at: at / 10, every),
        "the cohort's size": ("#count", lambda at: 200 - at, every),
        "same sex, on and off": ("[aria-label$='same sex']", str, every),
        "the horizon": ("#horizon", lambda at: 2 + at / 10, [*every, "flagged"]),
        "the threshold": ("#threshold", lambda at: 10 + at, ["flagged"]),
    }
    for name, (selector, value, parts) in changes.items():
        if tab.locator(selector).count():
            waits = [tab.evaluate(_CHANGE, [selector, value(at), parts]) for at in range(repeats)]
            first, last = np.array(waits)[:, 0], np.max(waits, axis=1)
            figures = {"result, median": np.median(first), "slowest": first.max()}
            figures |= {"every part, median": np.median(last), "slowest of those": last.max()}
            yield {"model": kind, "change": name} | {k: round(ms) for k, ms in figures.items()}


def report_cost(path, page, count):
    X = patients(count).drop(columns="years")
    y = X.pop("died")
    seconds = timed(nw.report, nw.load(path), page, X, y)[0]
    print(f"The report takes {seconds:.1f} s, and {page.stat().st_size / 1e6:.2f} MB.\n")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--cases", type=int, default=50_000)
    arguments.add_argument("--repeats", type=int, default=10)
    arguments.add_argument("--kinds", nargs="+", choices=_TARGETS, default=list(_TARGETS))
    arguments.add_argument("--keep", type=Path, help="A folder in which to keep the models.")
    given, rows = arguments.parse_args(), []
    print_machine()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for kind in given.kinds:
            model = fitted(given.keep or Path(folder), kind, given.cases)
            words = [sys.executable, "-m", "nearwise", "explore", model, "--no-browser"]
            with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
                try:
                    found = (re.search(r"http://\S+", said) for said in process.stderr)
                    (tab := browser.new_page()).goto(next(filter(None, found))[0])
                    for part in ("#reasons .lines", "#flagged table", "#everyone svg"):
                        tab.wait_for_selector(part)
                    tab.wait_for_timeout(1000)  # a reader looks before changing anything
                    rows += measure(tab, kind, given.repeats)
                finally:
                    process.kill()
            if kind == "risk":
                report_cost(model, Path(folder, "report.html"), given.cases)
    print("Milliseconds.\n")
    print_table(rows)


if __name__ == "__main__":
    main()
