"""The command in a process of its own, and its page in Chromium."""

import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from made_images import write_shapes

pytest.importorskip("flask")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True}
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed. On Debian: apt-get install chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=_QUIET).new_page(**PHONE)


@pytest.fixture
def judge(tmp_path):
    started = []

    def judge(line):
        words = [sys.executable, "-m", "nearwise", "judge", *line.split(), "--no-browser"]
        started.append(subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True))
        found = (re.search(r"http://127\.0\.0\.1:\S+", said) for said in started[-1].stderr)
        return started[-1], next(filter(None, found))[0]

    yield judge
    for process in started:
        process.kill()
        process.communicate()


def ids(tab):
    return tab.locator(".head > div").all_text_contents()[1:]


def test_records_by_key_and_touch_until_a_kill(tab, judge, people, markup, tmp_path):
    process, address = judge("people.csv --id ref --task match -o answers.csv")
    faults, requests, counts = [], [], tab.locator("#counts")
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", faults.append)
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(address)
    expect(counts).to_contain_text("0 saved")
    assert (
        tab.text_content("#pair").count(markup) == 3
        and not tab.locator("#pair :is(b, img)").count()
    )
    assert tab.locator("mark").count()
    assert tab.eval_on_selector_all("html, main", "all => all.map(e => e.scrollWidth)") == [
        360,
        360,
    ]
    for button in tab.locator("button").all():
        expect(button).to_be_in_viewport(ratio=1)
        assert min(button.bounding_box()[side] for side in ("width", "height")) >= 44

    tab.keyboard.down("y")
    expect(counts).to_contain_text("1 saved: 1 yes")
    tab.keyboard.down("y")  # it is being held
    second = ids(tab)
    tab.tap("#unsure")
    expect(counts).to_have_text("2 saved: 1 yes, 0 no, 1 unsure")
    tab.keyboard.press("z")
    expect(counts).to_contain_text("1 saved")
    assert ids(tab) == second
    tab.tap("#no")
    expect(counts).to_have_text("2 saved: 1 yes, 1 no, 0 unsure")
    process.kill()
    process.wait()
    assert faults == [] and all(url.startswith((address, "data:")) for url in requests)
    assert pd.read_csv(tmp_path / "answers.csv")["similar"].tolist() == ["yes", "no"]
    tab.tap("#yes")
    expect(tab.locator("#fault")).to_contain_text("does not answer")


def test_pictures_from_a_restart_to_the_finish(tab, judge, tmp_path):
    names = write_shapes(tmp_path / "shapes", 3)
    (tmp_path / "answers.csv").write_text(f"a,b,similar\n{names[0]},{names[1]},yes\n")
    process, address = judge("shapes -o answers.csv")
    (tmp_path / "other.html").write_text(
        f'<img src="{address}picture/0/0"><a href="{address}">go</a>'
    )
    tab.goto((tmp_path / "other.html").as_uri())
    assert tab.eval_on_selector("img", "e => e.naturalWidth") == 0
    tab.click("a")
    expect(tab.locator("#counts")).to_contain_text("1 saved: 1 yes")
    assert tab.eval_on_selector_all("img", "all => all.map(e => e.naturalWidth > 0)") == [True] * 2
    tab.keyboard.press("n")
    expect(tab.locator("#counts")).to_contain_text("2 saved")
    tab.tap("#finish")
    expect(tab.locator("#message")).to_contain_text("answers.csv")
    assert process.wait(60) == 0
    assert "holds 2 answers" in (said := process.stderr.read()) and address[-20:] not in said
