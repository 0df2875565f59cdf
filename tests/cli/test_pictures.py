from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from made_images import write_shapes
from sklearn.metrics import adjusted_rand_score


@pytest.fixture
def names(run, tmp_path):
    write_shapes(tmp_path / "new", 2, seed=1)
    return write_shapes(tmp_path / "shapes", 8)


def shape_of(paths):
    return [path.split("/")[0] for path in paths]


def test_subfolders_are_the_classes(run, table_of, names, one_fold):
    Path("shapes/bar/notes.txt").write_text("stray")
    assert "'bar/notes.txt'" in run("fit shapes --method lfda -o m.nw --report r.html").stderr
    assert "data:image/jpeg" in Path("r.html").read_text()
    found = table_of("predict m.nw new")
    assert found["prediction"].tolist() == shape_of(found["path"]) and len(found) == 6
    near = table_of("neighbors m.nw new/disc/0.jpg -k 3")
    assert shape_of(near["neighbor_id"]) == ["disc"] * 3 and set(near["query_id"]) == {"0.jpg"}


def test_a_column_of_paths_teaches_a_model_that_reads_folders(run, table_of, names):
    table = pd.DataFrame({"n": range(24), "photo": names, "shape": shape_of(names)})
    table.to_csv("shapes/list.csv", index=False)
    run("fit shapes/list.csv --id n --target shape --method lfda --no-score -o m.nw")
    found = table_of("predict m.nw new")
    assert found["prediction"].tolist() == shape_of(found["photo"])


def test_labels_find_their_images_by_name(run, table_of, names):
    labels = pd.DataFrame({"file": names, "shape": shape_of(names)})
    labels.sample(frac=1, random_state=0).to_csv("labels.csv", index=False)
    run("fit shapes --labels labels.csv --target shape --method lfda --no-score -o m.nw")
    found = table_of("predict m.nw new")
    assert found["prediction"].tolist() == shape_of(found["path"])


def test_a_folder_is_clustered_without_its_subfolders(run, table_of, names):
    links = [(0, 1, "yes"), (8, 9, "yes"), (16, 17, "yes"), (0, 8, "no"), (8, 16, "no")]
    Path("links.csv").write_text(
        "a,b,similar\n" + "".join(f"{names[a]},{names[b]},{said}\n" for a, b, said in links)
    )
    found = table_of("cluster shapes --pairs links.csv --report r.html")
    assert list(found) == ["path", "cluster"] and found["path"].tolist() == names
    assert adjusted_rand_score(shape_of(names), found["cluster"]) == 1
    assert Path("r.html").read_text().count("data:image/jpeg") == 15
    said = run("cluster shapes --pairs links.csv --report r.html --no-report-rows").stderr
    assert "ignored  folder" in said
    assert "jpeg" not in Path("r.html").read_text().lower()


def test_the_sheet_has_pictures_and_a_list_of_answers(run, names):
    np.save("vectors.npy", np.random.default_rng(0).normal(size=(24, 70)))
    pd.DataFrame({"photo": [f"shapes/{name}" for name in names]}).to_csv("labels.csv", index=False)
    for table, column in (
        ("shapes", "path"),
        ("vectors.npy --labels labels.csv --id photo", "photo"),
    ):
        run(f"suggest {table} -n 4 -o sheet.xlsx")
        page = openpyxl.load_workbook("sheet.xlsx").active
        assert next(page.values) == ("a", "b", "similar", f"{column} (a)", f"{column} (b)")
        places = {(own.anchor._from.row, own.anchor._from.col) for own in page._images}
        assert places == {(row, at) for row in range(1, 5) for at in (3, 4)}
        assert page.data_validations.dataValidation[0].formula1 == '"yes,no,unsure"'
        for row, said in enumerate(("yes", "no", "unsure"), 2):
            page.cell(row, 3, said)
        page.parent.save("sheet.xlsx")
        said = run(f"cluster {table} --pairs sheet.xlsx").stderr
        assert "Read 1 similar and 1 dissimilar pairs; skipped 2" in said
        Path("sheet.xlsx").unlink()  # a sheet with answers is never replaced


def test_mistakes_get_one_line(refusal, names):
    assert "Use `nearwise cluster`" in refusal("match shapes")
    assert "Say what to learn from" in refusal("fit shapes/bar -o m.nw")
    Path("broken.jpg").write_text("no picture")
    assert "holds no image that can be read" in refusal("cluster broken.jpg")
