"""What an output may replace, who may read it, and two runs on one file."""

import os
import shutil
import stat
import threading
from pathlib import Path

import pandas as pd
import pytest
from xlsxwriter import Workbook

import nearwise as nw
from nearwise._io.atomic import will_write, write_together

FIT = "fit visits.csv --target sick --id visit --group patient --method lfda --no-score"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def _files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def work(new):
    """Files that hold somebody's work."""
    Path("sheet.csv").write_bytes("A;B;Similar;name\n1;2;;Иван\n1;3;no;Ольга\n".encode("cp1251"))
    Path("notes.txt").write_text("Ask the ward about these rows.\n")
    Path("link.csv").hardlink_to("new.csv")
    Path("parts").mkdir()
    new.to_parquet("parts/0.parquet")
    shutil.copy("sick.nw", "model.csv")
    Path("kept.csv").write_text("prediction\nyes\n")
    Path("kept.csv").chmod(0o444)
    with Workbook("book.xlsx") as book:
        book.add_worksheet().write(0, 0, "prediction")
        book.add_worksheet().write(0, 0, "notes")
    with Workbook("sheet.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b", "similar"])
        sheet.write_row(1, 0, [1, 2, "yes"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{FIT} -o new.csv", "holds text, not a nearwise model"),
        (f"{FIT} -o book.xlsx", "not a nearwise model"),
        (f"{FIT} -o m.nw --mistakes sheet.csv", "holds answers"),
        ("predict sick.nw new.csv -o sheet.xlsx", "holds answers"),
        ("predict sick.nw new.csv -o model.csv", "holds a nearwise model"),
        ("predict sick.nw new.csv -o book.xlsx", "several sheets"),
        ("predict sick.nw new.csv -o notes.txt", "no table"),
        ("predict sick.nw new.csv -o kept.csv", "read-only"),
        ("predict sick.nw new.csv -o link.csv", "named twice"),
        ("predict sick.nw parts -o parts/0.parquet", "named twice"),
        ("predict sick.nw new.csv -o visits.csv", "columns of an input table"),
        ("add sick.nw new.csv -o new.csv", "new.csv"),
    ],
)
def test_work_is_never_replaced(refusal, work, line, cause):
    before = _files()
    assert cause in refusal(line)
    assert _files() == before


def test_a_table_that_is_piped_in_is_not_replaced(run, new):
    before = _files()
    run("predict sick.nw - -o new.csv", stdin=Path("new.csv").read_bytes(), status=2)
    assert _files() == before


def test_the_library_replaces_no_work_either(work):
    before, model = _files(), nw.load("sick.nw")
    for name in ("new.csv", "book.xlsx"):
        with pytest.raises(ValueError, match="not a nearwise model"):
            nw.save(model, name)
    assert _files() == before


@pytest.mark.parametrize("name", ["o.csv", "o.xlsx", "o.parquet", "o.tsv.gz", "o.txt", "o"])
def test_an_earlier_result_is_replaced(run, new, name):
    run(f"predict sick.nw new.csv --show signal --show noise --show ward -o {name}")
    run(f"predict days.nw visits.csv -o {name}")
    assert nw.read_table(name).shape == (90, 2)
    assert not list(Path().glob(".*"))


def test_a_blank_sheet_and_a_list_of_broken_links_are_results(run, refusal, visits):
    Path("links.csv").write_text("a,b,similar\n0000,0001,yes\n0002,0003,no\n0004,0005,no\n")
    Path("out.csv").write_text("a,b,similar\n0000,0001,\n")
    Path("more.csv").write_text("a,b,similar\n0007,0008,yes\n")
    Path("broken.csv").write_text("a,b,similar\n0003,0002,no\n")
    line = "cluster visits.csv --id visit --pairs links.csv --clusters 2 -o out.csv --broken"
    run(f"{line} broken.csv")
    assert list(pd.read_csv("out.csv")) == ["visit", "cluster"]
    assert "holds answers" in run(f"{line} more.csv", status=2).stderr
    assert "named twice" in run(f"{line} links.csv", status=2).stderr


@posix
@pytest.mark.parametrize(
    ("table", "folder", "old", "expected"),
    [
        (0o644, 0o755, None, 0o644),
        (0o444, 0o755, None, 0o644),
        (0o640, 0o755, None, 0o640),
        (0o600, 0o755, None, 0o600),
        (0o600, 0o755, 0o666, 0o600),
        (0o644, 0o755, 0o600, 0o600),
        (0o644, 0o700, None, 0o600),
    ],
)
def test_an_output_is_as_private_as_its_input(run, new, table, folder, old, expected):
    Path("ward").mkdir()
    Path("new.csv").rename("ward/new.csv").chmod(table)
    Path("ward").chmod(folder)
    Path("sick.nw").chmod(0o644)
    if old:
        Path(shutil.copy("sick.nw", "more.nw")).chmod(old)
    umask = os.umask(0o022)
    try:
        run("add sick.nw ward/new.csv -o more.nw")
        run("predict more.nw visits.csv -o out.csv")
    finally:
        os.umask(umask)
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in ("more.nw", "out.csv")} == {
        expected
    }


def test_two_changes_to_a_model_take_turns(run, new, monkeypatch):
    """The other has read the model before ``remove`` starts, and writes while ``remove`` waits."""
    has_read, is_awaited = threading.Event(), threading.Event()

    def other():
        with write_together():
            will_write(Path("sick.nw"), "a nearwise model", updates=True)
            model = nw.load("sick.nw")
            has_read.set()
            is_awaited.wait(30)
            nw.save(model.remove_cases(["0001"]), "sick.nw")

    monkeypatch.setattr("nearwise._io.atomic.progress", lambda *_: is_awaited.set())
    (thread := threading.Thread(target=other)).start()
    has_read.wait(30)
    run("remove sick.nw 0002 -o sick.nw")
    is_awaited.set()
    thread.join()
    assert set(range(90)) - set(nw.load("sick.nw").positions_) == {1, 2}


def test_any_other_file_has_one_writer(refusal, new):
    with write_together():
        will_write(Path("out.csv"))
        assert "Another run" in refusal("predict sick.nw new.csv -o out.csv")


def test_a_share_may_be_typed_in_percent(table_of, new):
    for model, typed, plain in [
        ("sick", "--threshold yes=6.1%", "--threshold yes=0.061"),
        ("days", "--coverage '50 %'", "--coverage 0.5"),
    ]:
        line = f"predict {model}.nw new.csv"
        assert table_of(f"{line} {typed}").equals(table_of(f"{line} {plain}"))
