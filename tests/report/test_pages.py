"""Every command's page. They share a file, so that parallel tests write each page only once."""

import hashlib
import re
import shutil

import numpy as np
import pandas as pd
import pytest

OWN_TAGS = {
    *("html", "head", "meta", "link", "title", "style", "body", "header", "main", "footer", "nav"),
    *("section", "article", "h1", "h2", "h3", "h4", "p", "b", "i", "a", "code", "small", "span"),
    *("div", "ul", "li", "table", "thead", "tbody", "tr", "th", "td", "details", "summary"),
    *("figure", "figcaption", "img", "svg", "path", "text", "line"),
}
SECTIONS = {
    "classes": {"scores", "errors", "picture", "influence", "examples", "columns"},
    "numbers": {"scores", "errors", "picture", "influence", "examples", "columns"},
    "pairs": {"warnings", "pairs", "picture", "influence", "examples", "columns"},
    "cluster": {"clusters", "links", "pairs", "picture", "influence", "columns"},
    "benefit": {"effect-1", "assumptions", "influence", "picture", "examples", "columns"},
    "shifts": {"scores", "offsets", "secondary", "examples"},
}
PHONE = 360


def figure(cell):
    return float(re.match(r"[-+]?[\d.]+", cell)[0])


def test_a_page_has_its_sections_and_nothing_to_fetch(page_of, kind):
    page = page_of(kind)
    assert set(page.sections) >= SECTIONS[kind]
    assert "This page holds rows of the data." in page.text
    assert not re.search(r"\b(nan|None|inf)\b", page.text)
    for name, value in page.attributes:
        if name in ("href", "src"):
            assert value.startswith("data:") or value[1:] in page.sections
    assert page.tags <= OWN_TAGS


def test_names_labels_and_cells_stay_text(page_of, awkward):
    page = page_of("classes")
    assert page.row("columns", awkward["column"])[0] == "numbers"
    assert awkward["category"] in page.row("columns", "ward")[2]
    assert awkward["class"] in page.sections["picture"]
    assert "<i>id" in page.sections["examples"]
    assert awkward["long"] not in page.text and awkward["long"][:70] in page.text


def test_rows_can_be_left_out(page_of, kind):
    full, bare = page_of(kind), page_of(kind, rows=False)
    assert "This page holds no rows of the data" in bare.text
    assert set(full.sections) - set(bare.sections) <= {"examples", "mistakes"}
    secrets = [r"id\d\d\d"] + [r"rare-ward", r"\b271\b"] * (kind != "shifts")
    said = bare.text.replace(bare.sections["origin"], "")  # a protein's file bears its name
    for secret in secrets:
        assert re.search(secret, full.text) and not re.search(secret, said), secret
    dots = [{value for name, value in p.attributes if name == "d"} for p in (full, bare)]
    assert dots[0] != dots[1]


def test_the_scores_are_those_of_fit(page_of, folder, patients):
    page = page_of("classes")
    scores = pd.read_csv(folder / "s.csv").set_index(["measure", "method"]).score["accuracy"]
    shown = dict(zip(page.rows["scores"][0][1:], page.row("scores", "accuracy"), strict=True))
    for method, score in scores.items():
        assert figure(shown[method]) == pytest.approx(100 * score, abs=0.051)
    assert figure(shown["linear model"]) > 85
    counts = np.array([row[1:] for row in page.rows["errors"][-2:]], dtype=int)
    assert counts.sum(axis=1).tolist() == sorted(patients.sick.value_counts())  # the event first
    assert np.trace(counts) / counts.sum() == pytest.approx(scores["learned metric"])


def test_the_planted_column_and_the_planted_mistake_are_found(page_of, patients):
    page = page_of("classes")
    assert "What counts most is “signal”" in page.sections["summary"]
    mistakes = page.sections["examples"].partition("The worst mistakes")[2]
    assert patients.patient[patients.signal.idxmax()] + "\nPredicted" in mistakes


def test_columns_are_described_as_they_are(page_of, patients, awkward):
    page = page_of("classes")
    empty = page.row("columns", awkward["column"])[1]
    assert empty == f"{patients[awkward['column']].isna().mean():.1%}"
    assert page.row("columns", "signal")[2].startswith(f"{patients.signal.min():.4g} to ")
    roles = [page.row("columns", name)[0] for name in ("patient", "sick", "days", "ward")]
    assert roles == ["names the rows", "the outcome", "left out", "categories"]


def test_clusters_arms_and_offsets_are_those_of_the_run(page_of, folder, patients):
    found = page_of("cluster").sections["clusters"]
    sizes = pd.read_csv(folder / "clusters.csv").cluster.value_counts()
    assert f"of {sizes.min()} to {sizes.max()} rows" in found
    count, mean = page_of("benefit").row("effect-1", "treated")
    treated = patients.days[patients.arm == 1]
    assert (int(count), float(mean)) == (len(treated), pytest.approx(treated.mean(), abs=0.051))
    assert figure(page_of("shifts").row("offsets", "id000")[1]) == pytest.approx(2, abs=0.3)


def test_a_page_says_what_made_it(page_of, folder):
    made = page_of("pairs").sections["origin"]
    assert "nearwise fit patients.csv --id patient --pairs links.csv" in made
    for name in ("patients.csv", "links.csv"):
        assert hashlib.sha256((folder / name).read_bytes()).hexdigest()[:16] in made
    assert re.search(r"\d{4}-\d\d-\d\d", made) and "m.nw " not in made.partition("file")[2]


def test_mistakes_are_refused_before_any_work(run, folder):
    fit = "fit patients.csv --target sick -o never.nw"
    assert "must end in .html" in run(f"{fit} --report report.pdf", status=2).stderr
    assert "needs --report" in run(f"{fit} --no-report-rows", status=2).stderr
    assert "Learning" not in run(f"{fit} --report nowhere/report.html", status=2).stderr
    assert not (folder / "never.nw").exists()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed. On Debian: apt-get install chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_in_a_browser_at_phone_width(browser, page_of, kind):
    address, faults, requests = page_of(kind).path.as_uri(), [], []
    with browser.new_context(viewport={"width": PHONE, "height": 740}, offline=True) as context:
        tab = context.new_page()
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", faults.append)
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(address)

        def each(selector, expression):
            return tab.eval_on_selector_all(selector, f"all => all.map(e => {expression})")

        each("details", "e.open = true")
        assert faults == []
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert each("html", "e.scrollWidth") == [PHONE]
        assert set(each("figure svg", "e.clientWidth > 280")) == {True}
        assert min(each("body *", "parseFloat(getComputedStyle(e).fontSize)")) >= 11
        assert not any(each("article .scroll", "e.scrollWidth > e.clientWidth"))
