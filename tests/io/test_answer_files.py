import pandas as pd
import pytest

import nearwise as nw
from nearwise._io.judgements import read_answers
from nearwise._io.tables import write_table

IDS = ["007", "30", "2", "Ann", "=x", "1"]


@pytest.fixture
def read(tmp_path):
    def from_texts(*texts, ids=IDS, **options):
        paths = [tmp_path / f"round{number + 1}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return read_answers(paths, ids, **options)

    return from_texts


@pytest.mark.parametrize(
    ("words", "counts"),
    [
        (["yes", "Y", "1", "TRUE", " Yes ", "1.0"], (6, 0, 0)),
        (["no", "N", "0", "FALSE", "-1"], (0, 5, 0)),
        (["", "unsure", "Unsure", "?", "n/a", "not sure"], (0, 0, 6)),
    ],
)
def test_spellings_of_an_answer(read, words, counts):
    answers = read("a,b,similar\n" + "".join(f"2,1,{word}\n" for word in words))
    n_yes, n_no = len(answers.pairs.similar), len(answers.pairs.dissimilar)
    assert (n_yes, n_no, len(answers.asked) - n_yes - n_no) == counts
    assert answers.asked.tolist() == [[2, 5]] * len(words)


def test_ids_as_a_spreadsheet_leaves_them(read):
    answers = read("Round one\n\nB;A;Similar ;note\n7;30.0;y;ok\n;;;\nann ;'=x;n;\n")
    assert answers.pairs.similar.tolist() == [[1, 0]]
    assert answers.pairs.dissimilar.tolist() == [[4, 3]]


def test_long_ids_are_never_rounded_together(read):
    with pytest.raises(ValueError, match="no row"):
        read("a,b,similar\n1,12345678901234567891,y\n", ids=["1", "12345678901234567890"])


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.parquet", "sheet.csv"])
def test_a_written_sheet_is_read_back(tmp_path, name):
    sheet = pd.DataFrame({"a": ["007", "=x"], "b": ["Ann", "1"], "similar": [True, False]})
    write_table(sheet, tmp_path / name)
    pairs = read_answers([tmp_path / name], IDS).pairs
    assert (pairs.similar.tolist(), pairs.dissimilar.tolist()) == ([[0, 3]], [[4, 5]])


def test_other_columns_may_hold_anything(read):
    assert (
        len(read('a,b,similar,seen,dose\n1,2,y,01/02/2024,"1,234"\n2,30,y,03/04/2024,x\n').asked)
        == 2
    )


def test_a_clash_is_refused_or_listed_and_dropped(read):
    files = "a,b,similar\n1,2,yes\n30,Ann,yes\n", "a,b,similar\n007,1,no\n2,1,no\n"
    with pytest.raises(
        ValueError, match=r"\(1, 2\).*round1.csv.*round2.csv.* row 2.*--drop-clashes"
    ):
        read(*files)
    with pytest.warns(nw.NearwiseWarning, match=r"Dropped: the pair \(1, 2\)"):
        answers = read(*files, drop_clashes=True)
    assert (answers.pairs.similar.tolist(), answers.pairs.dissimilar.tolist()) == (
        [[1, 3]],
        [[0, 5]],
    )
    assert len(answers.asked) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,similar\n1,2,y\n1,30,perhaps\n", "row 2: 'perhaps' is not an answer"),
        ("a,b,similar\n1,3,y\n", "row 1: no row of the table has the ID '3'"),
        ("a,b,similar\n1,,y\n", "column b is missing"),
        ("a,b,similar\n1,1,n\n", "itself"),
        ("a,b,same\n1,2,y\n", "no column 'similar'"),
    ],
)
def test_mistakes_name_the_file_and_row(read, text, message):
    with pytest.raises(ValueError, match=f"round1.csv.*{message}"):
        read(text)


def test_an_id_that_fits_two_rows_is_refused(read):
    with pytest.raises(ValueError, match="'7' fits several"):
        read("a,b,similar\n7,1,y\n", ids=["07", "007", "1"])
