import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from made_people import people as make_people

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def people(tmp_path):
    """people.csv, with markup in a name and in cells, and IDs that a spreadsheet would spoil."""
    X, truth = make_people(14)
    ids = [f"={row},x" if row % 2 else f"{row:04}" for row in range(len(X))]
    cells = [f"{MARKUP}{'w' * 90} {row}" for row in range(len(X))]
    X.assign(ref=ids, **{MARKUP: cells}).to_csv(tmp_path / "people.csv", index=False)
    return pd.Series(truth, ids)


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("flask")
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed. On Debian: apt-get install chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def tab(browser):
    """A phone's screen. A fault of the script, or a request to another site, fails the test."""
    faults, requests = [], []
    with browser.new_context(viewport={"width": 360, "height": 700}, has_touch=True) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda said: faults.extend(re.findall(".*Security Policy.*", said.text)))
        tab.on("request", lambda request: requests.append(request.url))
        yield tab
    assert faults == []
    assert all(url.startswith(("http://127.0.0.1:", "data:", "file:", "blob:")) for url in requests)


@pytest.fixture
def serve(tmp_path):
    """Start a command in a process of its own. Gives that, and the address of its page."""
    started = []

    def serve(line):
        words = [sys.executable, "-m", "nearwise", *shlex.split(line), "--no-browser"]
        started.append(subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True))
        found = (re.search(r"http://127\.0\.0\.1:\S+", said) for said in started[-1].stderr)
        return started[-1], next(filter(None, found))[0]

    yield serve
    for process in started:
        process.kill()
        process.communicate()
