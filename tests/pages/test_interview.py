import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from made_images import write_shapes
from PIL import Image

import nearwise as nw
from nearwise._cli import main
from nearwise._io.judgements import read_answers
from nearwise._matching.suggestions import advisor_for
from nearwise._pages.judge.cards import Cards
from nearwise._pages.judge.differences import mark
from nearwise._pages.judge.interview import Interview
from nearwise._pages.judge.journal import Journal
from nearwise._workflows.dataset import read_dataset

pytest.importorskip("flask")
from flask import Blueprint

from nearwise._pages.judge.routes import judging
from nearwise._pages.server import listening, make_app

ROOT = "/secret/"


@pytest.fixture
def start(tmp_path, people):
    """A client of a new server, which needs no socket."""

    def start(table="people.csv", answers="answers.csv", earlier=None):
        data = read_dataset(
            {"table": tmp_path / table, "reading": {}, "id_column": "ref" * ("." in table)}
        )
        task = "match" if table == "people.csv" else "metric"
        advisor = advisor_for(data.frame, task=task, ignore=list(data.roles), random_state=0)
        earlier = earlier and read_answers([tmp_path / earlier], data.ids)
        journal = Journal(tmp_path / answers)
        interview = Interview(advisor, Cards(data, None, None, {}), journal, earlier)
        return make_app(judging(interview, "Alike?", list), "secret").test_client()

    return start


def shown(client):
    return client.get(f"{ROOT}state").json


def say(client, word, turn=None, **more):
    turn = shown(client)["turn"] if turn is None else turn
    return client.post(f"{ROOT}answer", json={"turn": turn, "answer": word} | more)


@pytest.mark.filterwarnings("ignore:A chain")
@pytest.mark.parametrize("name", ["answers.csv", "answers.xlsx"])
def test_the_file_follows_any_answers_undos_and_restarts(start, people, tmp_path, name):
    client, expected, path = start(answers=name), [], tmp_path / name
    steps = np.random.default_rng(0).choice(["yes", "no", "unsure", "undo", "restart"], 20)
    for step in ["undo", "yes", "restart", "undo", *steps.tolist()]:
        pair = shown(client)["pair"]["ids"]
        if step == "restart":
            client = start(answers=name)
        elif step != "undo":
            assert set(pair) not in [set(ids) for ids, _ in expected]
            assert say(client, step).status_code == 200
            expected.append((pair, step))
        elif expected:
            assert say(client, step).json["pair"]["ids"] == expected.pop()[0]
        else:
            assert say(client, step).status_code == 409
        assert path.exists() == bool(expected)
        if expected:
            pairs = nw.read_pairs(path, people.index)
            for word, ends in (("yes", pairs.similar), ("no", pairs.dissimilar)):
                written = {frozenset(people.index[own]) for own in ends}
                assert written == {frozenset(ids) for ids, said in expected if said == word}


def test_right_answers_end_in_advice_to_stop_and_no_pair_left(start, people):
    client = start()
    state = shown(client)
    assert state["helps"] and state["progress"] == 0
    while state["pair"]:
        state = say(client, "yes" if people[state["pair"]["ids"]].nunique() == 1 else "no").json
    assert say(client, "yes").status_code == 409
    assert not shown(start())["helps"]


def test_any_answer_can_be_changed_and_given_a_note(start, tmp_path):
    client = start()
    first = shown(client)["pair"]["ids"]
    say(client, "yes"), say(client, "no", note="=twins?"), say(client, "unsure")
    waiting = shown(client)["pair"]["ids"]
    assert client.get(f"{ROOT}state?back=0").json["pair"]["ids"] == first
    assert say(client, "no", back=0, note="NA").json["pair"]["ids"] == waiting
    assert say(client, "no", back=3).status_code == 409
    again = [(own["answer"], own["note"]) for own in shown(start())["answers"]]
    assert again == [("no", "NA"), ("no", "=twins?"), ("unsure", "")]


def test_a_sheets_blank_lines_come_first_and_its_columns_stay(start, tmp_path):
    sheet = "a,b,similar,why\n0004,0006,,007\n0000,0002,No,1.50\n0008,0010,,NA\n"
    (path := tmp_path / "answers.csv").write_text(sheet)
    client = start()
    assert shown(client)["pair"]["ids"] == ["0004", "0006"]
    assert say(client, "yes").json["pair"]["ids"] == ["0008", "0010"]
    say(client, "no")
    assert pd.read_csv(path)["similar"].tolist() == ["yes", "No", "no"]
    say(client, "undo"), say(client, "undo")
    assert path.read_text(encoding="utf-8-sig") == sheet


def test_differences_come_first_and_cells_are_as_typed(start, tmp_path):
    story = "one and the same " * 300
    rows = [[f"r{at}", "ward", story + f"end{at}", f"123456{at}.891230", at] for at in range(9)]
    table = pd.DataFrame(rows, columns=["ref", "same", "long", "amount", "rank"])
    table.to_csv(tmp_path / "t.csv", index=False)
    pair = shown(start("t.csv"))["pair"]
    lines, at = {line["name"]: line for line in pair["lines"]}, pair["ids"][0][1]
    assert list(lines) == ["long", "amount", "rank", "same"]
    assert lines["amount"]["cells"][0] == [[f"123456{at}.891230", True]]
    (before, _), difference = lines["long"]["cells"][0]
    assert difference == [at, True] and len(before) < 100
    assert lines["long"]["whole"][0] == f"{story}end{at}"


def test_the_id_na_is_an_id(start, tmp_path):
    (tmp_path / "t.csv").write_text("ref,size\nNA,1\nnull,2\nc,4\nd,8\n")
    (tmp_path / "answers.csv").write_text("a,b,similar\nNA,null,NA\n")
    client = start("t.csv")
    assert shown(client)["pair"]["ids"] == ["NA", "null"]
    say(client, "yes")
    assert shown(start("t.csv"))["answers"][0]["ids"] == ["NA", "null"]


def test_the_progress_and_the_advice_agree(start, tmp_path):
    values = np.random.default_rng(0).normal(size=(200, 3)).round(3)
    pd.DataFrame(values).add_prefix("m").to_csv(tmp_path / "t.csv", index_label="ref")
    client = start("t.csv")
    for count, word in enumerate(["no"] * 52 + ["yes"] * 8, 1):
        state = say(client, word).json
        if count < 57:  # it takes five of each answer
            assert state["helps"] and state["progress"] < 1 and "at least" in state["outlook"]
        else:
            assert state["progress"] is None and "at least" not in state["outlook"]


def test_earlier_files_count_and_are_left_alone(start, tmp_path):
    first = shown(client := start())["pair"]["ids"]
    say(client, "unsure")
    before = (tmp_path / "answers.csv").read_bytes()
    assert shown(start(answers="more.csv"))["pair"]["ids"] == first
    client = start(answers="more.csv", earlier="answers.csv")
    assert shown(client)["pair"]["ids"] != first
    assert say(client, "undo").status_code == 409
    assert (tmp_path / "answers.csv").read_bytes() == before


def test_an_answer_is_never_put_on_another_pair_or_over_anothers_work(start, tmp_path):
    one, other = start(), start()
    assert say(one, "yes", turn=0).status_code == 200
    saved = (tmp_path / "answers.csv").read_bytes()
    assert say(one, "no", turn=0).status_code == 409
    before = shown(other)
    assert "Another program has changed" in say(other, "no").json["error"]
    assert shown(other) == before and (tmp_path / "answers.csv").read_bytes() == saved


@pytest.mark.parametrize(
    ("root", "headers"),
    [
        ("/", {}),
        ("/secreT/", {}),
        ("/sécret/", {}),
        (ROOT, {"Host": "another.invalid"}),
        (ROOT, {"Host": "localhost.another.invalid"}),
        (ROOT, {"Origin": "http://localhost:1"}),
        (ROOT, {"Origin": "null"}),
        (ROOT, {"Sec-Fetch-Site": "same-site"}),
    ],
)
def test_only_the_page_at_its_own_address_gets_in(start, tmp_path, root, headers):
    client = start()
    for response in (
        client.get(f"{root}state", headers=headers),
        client.get(f"{root}picture/0/0", headers=headers),
        client.post(f"{root}answer", json={"turn": 0, "answer": "yes"}, headers=headers),
        client.post(f"{root}finish", json={}, headers=headers),
    ):
        assert response.status_code == 403 and "secret" not in response.text
    assert not (tmp_path / "answers.csv").exists()


def test_malformed_answers_change_nothing(start, tmp_path):
    client = start()
    for body in ([], {"turn": 0}, {"turn": "0", "answer": "yes"}, {"turn": 0, "answer": "=1"}):
        assert client.post(f"{ROOT}answer", json=body).status_code == 400
    assert client.post(f"{ROOT}answer", data='{"turn": 0, "answer": "yes"}').status_code == 415
    assert not (tmp_path / "answers.csv").exists()


def test_only_the_tables_images_are_served(start, tmp_path):
    names = write_shapes(tmp_path / "shapes", 3)
    client = start("shapes")
    pair = shown(client)["pair"]
    assert not pair["lines"]  # the subfolders would give the answer away
    for name, address in zip(pair["ids"], pair["pictures"][0], strict=True):
        files = io.BytesIO(client.get(ROOT + address).data), tmp_path / "shapes" / name
        served, own = (np.array(Image.open(file).convert("L"), float) for file in files)
        assert np.abs(served - own).mean() < 6
    for address in ("picture/0/9", "picture/1/0", "picture/0/-1", names[0], "static/../cards.py"):
        assert client.get(ROOT + address).status_code == 404


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("RAO, DEV", "Dev Kumar Rao", ([], ["Kumar"])),
        ("Katherine Lee", "Catherine LEE", (["K"], ["C"])),
        ("5551234", "5551284", (["3"], ["8"])),
        ("-5", "5", (["-"], [])),
        ("Ann", "", ([], [])),
    ],
)
def test_differences_are_marked(first, second, expected):
    assert tuple([text for text, on in own if on] for own in mark(first, second)) == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_marking_keeps_every_character(first, second):
    assert ["".join(text for text, _ in own) for own in mark(first, second)] == [first, second]


def test_mistakes_get_one_line(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sheet.csv").write_text("name,age\nAnn,40\n")
    Path("other.csv").write_text("a,b,similar\nnobody,0002,yes\n")
    with listening(0) as taken:
        port = taken.address.split(":")[2].split("/")[0]
        for options, message in {
            "-o a.csv": "Add --id",
            "--id ref -o people.csv": "people.csv",
            "--id ref -o sheet.csv": "sheet.csv",
            "--id ref -o other.csv": "no row of the table has the ID 'nobody'",
            "--id ref -o a.npy": ".csv, .tsv or .xlsx",
            f"--id ref -o a.csv --port {port}": f"Port {port} cannot be used",
        }.items():
            result = CliRunner().invoke(main, f"judge people.csv --no-browser {options}".split())
            assert result.exit_code == 2 and message in result.stderr


def test_the_browser_gets_a_private_file_that_a_snap_can_read(tmp_path, monkeypatch):
    seen, routes = [], Blueprint("page", __name__)
    monkeypatch.setenv("BROWSER", "any")
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    with listening(0) as server:

        def browse(uri):
            (door,) = tmp_path.glob("[!.]*/open.html")
            seen.extend([uri == door.as_uri(), server.address in door.read_text()])
            seen.append(os.name != "posix" or door.parent.stat().st_mode & 0o077 == 0)
            server.finished.set()

        monkeypatch.setattr("webbrowser.open", browse)
        server.serve(routes, in_browser=True)
    assert seen == [True] * 3 and not list(tmp_path.glob("*/open.html"))
