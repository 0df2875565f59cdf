"""The explorer's figures against the commands', and its page in Chromium."""

import html
import io
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import nearwise as nw
from nearwise._cli import main
from nearwise._pages.explore.explorer import Explorer
from nearwise._pages.explore.table import read_people

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
WARD, NAME = "<b>ward</b>", '<img src=x onerror="alert(1)">'
FITS = {
    "died": "fit died.csv --target died",
    "stay": "fit stay.csv --target stay --method lfda",
    "years": "fit years.csv --target years --status status --method nca",
    "arm": "benefit arm.csv --target died --treatment arm --control 0 --randomized --better lower",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """For each kind of outcome, 200 cases and 60 new rows."""
    folder, rng, count = tmp_path_factory.mktemp("explore"), np.random.default_rng(0), 260
    X = pd.DataFrame({"patient": [NAME, *(f"P{at}" for at in range(1, count))]})
    X["age"], X["sex"] = rng.normal(60, 10, count).round(1), rng.choice(["f", "m"], count)
    X[WARD] = rng.choice(["east", "=west"], count)
    time, seen = rng.exponential(np.exp(6 - X.age / 10)), rng.uniform(0.5, 4, count)
    died = np.where(time < 0.5, "yes", "no")
    status = np.where(time < seen, "dead", "alive")
    for name, outcome in {
        "died": {"died": died},
        "stay": {"stay": X.age / 5 + rng.normal(size=count)},
        "years": {"years": np.minimum(time, seen), "status": status},
        "arm": {"died": died, "arm": rng.integers(2, size=count)},
    }.items():
        X.assign(**outcome)[:200].to_csv(folder / f"{name}.csv", index=False)
        X.assign(**outcome)[200:].to_csv(folder / f"{name}-new.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    def run(line):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    return run


@pytest.fixture(scope="module")
def explore(folder, run):
    def explore(kind, table="-new"):
        if not (path := folder / f"{kind}.nw").exists():
            run(
                f"{FITS[kind]} --id patient {'--save' if kind == 'arm' else '--no-score -o'} {path}"
            )
        model = nw.load(path)
        return Explorer(model, *read_people(model, folder / f"{kind}{table}.csv", {}))

    return explore


def asking(who, **given):
    usual = {"changes": {}, "same": [], "n_cases": 20, "horizon": None, "outcome": None}
    return {"who": who} | usual | given


def said(markup):
    return " ".join(html.unescape(re.sub(r"(?s)<svg.*?</svg>|<[^>]+>", " ", markup)).split())


def read(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize("kind", FITS)
def test_a_changed_row_gets_the_commands_answer_and_cohort(explore, run, folder, kind):
    explorer, horizon = explore(kind), 1.5 if kind == "years" else None
    pd.read_csv(folder / f"{kind}-new.csv")[3:4].assign(age=71.5).to_csv(folder / "one.csv")
    timed = f"--horizon {horizon}" * bool(horizon)
    command = run(f"cohort {kind}.nw one.csv -k 20 --same sex {timed} --cases {kind}-cases.csv")
    asked = asking(3, changes={"age": " 71.5"}, same=["sex"], horizon=horizon)
    reply, summary = explorer.look(asked), read(command.stdout)
    assert command.stderr.splitlines()[-1] in said(reply["parts"]["answer"])
    answer = read(run(f"predict {kind}.nw one.csv {timed}").stdout).iloc[0]
    column = {"died": "probability_yes", "years": "risk_by_1.5"}.get(kind, "prediction")
    scale, rounding = (1, 0.051) if kind == "stay" else (100, 0.51)
    shown = float(re.match(r"[-+\d.]+", reply["answer"])[0])
    assert shown == pytest.approx(scale * answer[column], abs=rounding)
    ours, theirs = read(explorer.download(asked)), pd.read_csv(folder / f"{kind}-cases.csv")
    assert ours["neighbor_id"].tolist() == theirs["neighbor_id"].tolist()
    cases = pd.read_csv(folder / f"{kind}.csv", index_col="patient").loc[ours["neighbor_id"]]
    assert ours["age"].tolist() == cases["age"].tolist() and ours["sex"].nunique() == 1
    assert not ours[WARD].str.startswith("=").any()  # a spreadsheet would run it
    if kind == "died":
        figures = re.findall(r'class="people c1" d="([^"]*)"', reply["parts"]["answer"])
        shares = summary.set_index("outcome").loc["yes", ["predicted", "observed"]]
        assert [own.count("M") for own in figures] == [round(100 * own) for own in shares]
    if kind == "years":
        counts = re.findall(r'class="c0">(\d+)</text>', reply["parts"]["answer"])
        assert list(map(int, counts)) == [(cases.years >= at / 2).sum() for at in range(5)]


@pytest.mark.parametrize("table", ["-new", ""])
def test_a_threshold_is_tried_on_new_rows_or_else_on_held_out_answers(explore, run, folder, table):
    explorer, truth = explore("died", table), pd.read_csv(folder / f"died{table}.csv").died == "yes"
    answers = explorer.model.held_out_answers()
    answers = read(run("predict died.nw died-new.csv").stdout) if table else answers
    flagged = answers["probability_yes"].reindex(truth.index) >= 0.305
    text = said(explorer.flagged(1, None, 30.5)["part"])
    assert f"{flagged.sum()} of {len(answers)} are flagged" in text
    assert f"{(flagged & truth).sum()} are caught and {(~flagged & truth).sum()} are missed" in text


def test_those_lost_before_the_horizon_are_neither_caught_nor_missed(explore, folder):
    new, text = (
        pd.read_csv(folder / "years-new.csv"),
        said(explore("years").flagged(0, 2, 0)["part"]),
    )
    dead, lost = (((new.years <= 2) & (new.status == own)).sum() for own in ("dead", "alive"))
    assert f"“dead” by time 2, {dead} are caught" in text and f"in vain {lost} not flagged" in text


@pytest.mark.parametrize("named", ["nothing", "ids", "groups"])
def test_a_case_is_never_among_its_own_similar_cases(folder, named):
    X = pd.read_csv(folder / "stay.csv").drop(columns="patient")
    person = np.arange(len(X)) // (1 if named == "nothing" else 2) + 1000
    told = {} if named == "nothing" else {named: person}
    model = nw.MetricRegressor(nw.LFDA(), random_state=0).fit(X, X.pop("stay"), **told)
    table = Explorer(model, None, None).look(asking(6, n_cases=60))["parts"]["cohort"]
    rows = np.array(re.findall(r'data-who="(\d+)"', table), int)
    assert len(set(person[rows]) - {person[6]}) == 60
    distances = np.linalg.norm(model.case_points()[rows] - model.transform(X[6:7]), axis=1)
    assert (np.diff(distances) > -1e-5).all()


def test_it_says_when_a_row_is_far_or_its_cohort_disagrees(explore):
    explorer = explore("stay")

    def answer(**asked):
        return said(explorer.look(asking(**asked))["parts"]["answer"])

    assert "far from all" in answer(who=None, changes={"age": "900"})
    usual = answer(who=0, changes={"age": "60"})
    assert "far from all" not in usual and "more than chance" not in usual
    assert "more than chance" in answer(who=0, changes={"age": "80"}, n_cases=190)


@pytest.mark.parametrize("kind", ["classes", "flags", "labels", "targets", "array", "none"])
def test_other_kinds_of_model_have_a_page(folder, kind):
    X = pd.read_csv(folder / "stay.csv")[["age", "stay"]]
    y = {"classes": (X.age // 10).clip(4, 7), "labels": X.mean() < X, "targets": X * 2}
    y = (y | {"flags": X.age > 60}).get(kind)
    model = (nw.MetricRegressor if kind == "targets" else nw.MetricClassifier)(
        nw.NCA(random_state=0)
    )
    model = nw.MetricNeighbors(nw.Covariance()) if y is None else model
    explorer = Explorer(model.fit(X.to_numpy() if kind == "array" else X, y), None, None)
    asked = asking(None, changes={"age": "60", "x0": "60"}, outcome=1)
    reply = explorer.look(asked)
    assert reply["parts"]["cohort"].count("data-who") == 20 and "<svg" in explorer.everyone(0)
    assert explorer.look(asking(5))["cells"]["x0" if kind == "array" else "age"] == str(X.age[5])
    if y is not None:
        assert "age: 60" in explorer.reasons(asked)
        assert "are caught" in explorer.flagged(reply["outcome"], None, None)["part"]


def test_each_arm_is_shown_for_each_outcome_of_a_treatment(folder):
    table = pd.read_csv(folder / "arm.csv").assign(stay=pd.read_csv(folder / "stay.csv").stay)
    X, y = table[["age", "sex"]], table[["stay"]].assign(died=table.died == "yes")
    model = nw.BenefitEstimator(randomized=True, better="lower", random_state=0)
    explorer = Explorer(model.fit(X, y, treatment=table.arm), None, None)
    reply = explorer.look(asking(0, outcome=0))
    assert reply["answer"].startswith(f"{model.predict(X[:1])[0, 0]:+.3g} effect")
    answer = reply["parts"]["answer"]
    assert answer.count("Similar patients given") == 4 and answer.count('class="range') == 2


def test_in_a_browser(tab, serve, explore, folder):
    expect = pytest.importorskip("playwright.sync_api").expect
    explore("died")
    files = {path: path.read_bytes() for path in folder.iterdir()}
    tab.goto(serve(f"explore {folder}/died.nw {folder}/died-new.csv")[1])
    name, age = tab.locator("#name"), tab.get_by_label("age", exact=True)
    expect(tab.locator("#reasons .track")).to_have_count(3, timeout=60_000)
    tab.fill("#find", "onerror")
    tab.keyboard.press("Enter")
    expect(name).to_have_text(NAME)
    assert WARD in tab.text_content("#cohort") and not tab.locator("main :is(img, th b)").count()
    assert tab.evaluate("() => document.documentElement.scrollWidth") == 360

    tab.get_by_label("sex", exact=True).fill("f")
    age.fill("sixty")
    expect(age).to_have_attribute("aria-invalid", "true")
    expect(tab.get_by_label("sex", exact=True)).to_have_value("f")
    held = []
    tab.route("**/look", lambda route: held.append(route), times=1)
    age.fill("30")
    age.fill("85")
    tab.wait_for_timeout(200)
    held[0].continue_()  # a slow reply to a question that is no longer asked
    expect(tab.locator("#cohort .own")).to_contain_text("85")
    tab.fill("#count", "0")
    expect(tab.locator("#fault")).to_contain_text("from 1 to")
    tab.fill("#count", "15")
    expect(tab.locator("#more")).to_have_text("Show all 15")

    tab.locator("#cohort thead").get_by_text("age").press("Enter")
    expect(tab.locator("[aria-sort=ascending] button")).to_be_focused()
    ages = tab.locator("#cohort tbody td:nth-child(4)").all_text_contents()
    assert ages == sorted(ages, key=float) and tab.locator("#cohort .below").count()
    with tab.expect_download() as download:
        tab.click("#download")
    assert sorted(pd.read_csv(download.value.path())["age"]) == list(map(float, ages))
    first = tab.locator("#cohort tbody button").first
    chosen = first.text_content()
    first.dblclick()
    expect(name).to_have_text(chosen)

    tab.fill("#threshold", "0")
    expect(tab.locator("#flagged")).to_contain_text("60 of 60 are flagged")
    tab.locator("#everyone svg").click(position={"x": 160, "y": 130})
    expect(name).not_to_have_text(chosen)
    chosen = name.text_content()
    for key in [*["ArrowLeft"] * 12, "Enter"]:
        tab.press("#map", key)
    expect(name).not_to_have_text(chosen)
    tab.emulate_media(media="print")
    assert tab.is_visible("#answer") and not tab.is_visible("#search")
    assert files == {path: path.read_bytes() for path in folder.iterdir()}
