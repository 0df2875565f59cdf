"""The command in a process of its own, and its page in Chromium."""

import pandas as pd
import pytest
from made_images import write_shapes

expect = pytest.importorskip("playwright.sync_api").expect


def ids(tab):
    return tab.locator(".head > div").all_text_contents()[1:]


def saved(tab, count):
    expect(tab.locator("#counts")).to_contain_text(f"{count} saved")
    expect(tab.locator("#yes")).to_have_attribute("aria-disabled", "false")


def test_records_by_key_mouse_and_touch_until_a_kill(tab, serve, people, markup, tmp_path):
    question = "One <b>patient</b>?"
    line = f"judge people.csv --id ref --task match -o answers.csv --question '{question}'"
    process, address = serve(line)
    tab.goto(address)
    saved(tab, 0)
    assert tab.text_content("h1") == question and tab.text_content("#pair").count(markup) == 3
    assert tab.locator("mark").count() and not tab.locator("b, img").count()
    assert set(tab.eval_on_selector_all("html, main", "a => a.map(e => e.scrollWidth)")) == {360}
    for button in tab.locator("button:visible").all():
        expect(button).to_be_in_viewport(ratio=1)
        assert min(button.bounding_box()[side] for side in ("width", "height")) >= 44

    box, first = tab.locator("#no").bounding_box(), ids(tab)
    presses = [(tab.mouse.click, 100), (tab.mouse.click, 300), (tab.touchscreen.tap, 200)]
    for count, (press, gap) in enumerate(presses, 1):
        press(box["x"] + 20, box["y"] + 20)
        tab.wait_for_timeout(gap)
        press(box["x"] + 20, box["y"] + 20)
        saved(tab, count)
    assert tab.text_content("#last").startswith("Last answer: no")
    for key in ("Space", "Enter"):  # after a click, these must not press the button again
        tab.keyboard.press(key)
    tab.keyboard.down("y")
    saved(tab, 4)
    tab.keyboard.down("y")  # it is being held
    tab.keyboard.up("y")
    tab.focus("#undo")
    tab.keyboard.down("Enter")
    saved(tab, 3)
    tab.keyboard.down("Enter")
    tab.keyboard.up("Enter")

    held = []
    tab.route("**/answer", lambda route: held.append(route), times=1)
    tab.fill("#note", "only you know")  # its letters are keys too
    tab.keyboard.press("Enter")
    tab.keyboard.press("u")
    tab.wait_for_timeout(700)
    tab.keyboard.press("y")
    expect(tab.locator("#fault")).to_contain_text("was not taken")
    held[0].continue_()
    saved(tab, 4)

    tab.keyboard.press("e")
    tab.locator("#answers button").last.dblclick()
    expect(tab.locator("#said")).to_contain_text("pair 1. You answered no")
    assert ids(tab) == first
    tab.click("#yes")
    expect(tab.locator("#counts")).to_have_text("4 saved: 1 yes, 2 no, 1 unsure")
    process.kill()
    process.wait()
    sheet = pd.read_csv(tmp_path / "answers.csv").fillna("")
    assert sheet["similar"].tolist() == ["yes", "no", "no", "unsure"]
    assert sheet["note"].tolist() == ["", "", "", "only you know"]
    tab.tap("#yes")
    expect(tab.locator("#fault")).to_contain_text("Not saved. nearwise does not answer")


def test_pictures_from_a_restart_to_the_finish(tab, serve, tmp_path):
    names = write_shapes(tmp_path / "shapes", 3)
    (tmp_path / "answers.csv").write_text(f"a,b,similar\n{names[0]},{names[1]},yes\n")
    process, address = serve("judge shapes -o answers.csv")
    link = f'<img src="{address}picture/0/0"><a href="{address}">go</a>'
    (tmp_path / "other.html").write_text(link)
    tab.goto((tmp_path / "other.html").as_uri())
    assert tab.eval_on_selector("img", "e => e.naturalWidth") == 0
    tab.route("**/picture/**", lambda route: route.abort(), times=1)
    tab.click("a")
    saved(tab, 1)
    assert tab.is_disabled("#yes") and tab.is_disabled("#no")
    tab.click("text=Try again")
    expect(tab.locator(".picture")).to_have_count(2)
    width = tab.locator(".picture img").first.bounding_box()["width"]
    tab.locator(".picture").first.click()
    tab.keyboard.press("y")  # no answer from behind the picture
    tab.fill("#scale", "3")
    assert tab.locator("#zoomed img").bounding_box()["width"] > 4 * width
    tab.keyboard.press("Escape")
    tab.click("#no")
    expect(tab.locator("#counts")).to_contain_text("2 saved: 1 yes, 1 no")
    tab.dblclick("#finish")
    tab.click("text=Keep judging")
    assert process.poll() is None
    tab.tap("#finish")
    tab.tap("#really")
    expect(tab.locator("#message")).to_contain_text("answers.csv")
    assert process.wait(60) == 0
    assert "holds 2 answers" in (said := process.stderr.read()) and address[-20:] not in said
