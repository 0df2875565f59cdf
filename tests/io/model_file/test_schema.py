"""Every part of a model is declared, and a file that departs from the declaration is refused.

``schema.txt`` lists the tags and keys of the present format. Run this file to write it again,
which, once a format is released, is right only together with a new format number and an upgrade.
"""

import json
import zipfile
from pathlib import Path

import pytest

import nearwise as nw
from nearwise._io.model_tree import to_tree
from nearwise._utils.schema import CLASSES, fields, stored_class

FOLDER = Path(__file__).with_name("format-1")
SCHEMA = Path(__file__).with_name("schema.txt")
FILES = sorted(path.stem for path in FOLDER.glob("*.nw"))


def schema():
    stored_class("")  # loads every module that has a stored class
    ours = {tag: cls for tag, cls in CLASSES.items() if cls.__module__.startswith("nearwise.")}
    return "".join(f"{tag}: {' '.join(sorted(fields(ours[tag])))}\n" for tag in sorted(ours))


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def parts(node):
    """The fields of each object in a tree of either format."""
    if isinstance(node, dict) and (own := node.get("part") or node.get("object")):
        yield own[0], own[1 if "part" in node else 2], own[3:]
    for item in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from parts(item)


def edited(source, target, tag, change):
    held = members(source)
    tree = json.loads(held["model.json"])
    change(next(own for name, own, _ in parts(tree) if name == tag and own))
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in (held | {"model.json": json.dumps(tree)}).items():
            archive.writestr(name, content)
    return target


def test_no_tag_or_key_changes_by_accident():
    assert schema() == SCHEMA.read_text()


@pytest.mark.parametrize("kind", FILES)
def test_every_attribute_is_declared(kind, tmp_path):
    nw.save(nw.load(FOLDER / f"{kind}.nw"), tmp_path / "m.nw")
    tree = json.loads(members(tmp_path / "m.nw")["model.json"])
    assert [notes for *_, notes in parts(tree) if any(notes)] == []


def test_any_renamed_field_is_refused(tmp_path):
    nw.save(nw.load(FOLDER / "regressor.nw"), saved := tmp_path / "m.nw")
    tree = json.loads(members(saved)["model.json"])
    named = {(tag, key) for tag, own, _ in parts(tree) for key in own}
    assert len(named) > 50
    for tag, key in named:
        path = edited(saved, tmp_path / "e.nw", tag, lambda own, k=key: own.update(x=own.pop(k)))
        with pytest.raises(ValueError, match="damaged"):
            nw.load(path)


@pytest.mark.parametrize(
    ("tag", "change"),
    [
        ("kriging", {"nu": "smooth"}),
        ("kriging", {"noise": None}),
        ("kriging", {"cells": {"array": 0}}),
        ("case-store", {"index": 3}),
        ("intervals", {"weight": [1.0]}),
    ],
)
def test_a_field_of_another_type_or_shape_is_refused(tag, change, tmp_path):
    nw.save(nw.load(FOLDER / "regressor.nw"), saved := tmp_path / "m.nw")
    with pytest.raises(ValueError, match="damaged"):
        nw.load(edited(saved, saved, tag, lambda own: own.update(change)))


@pytest.mark.parametrize(("tag", "key"), [("Setting", "smooth"), ("MetricClassifier", "link_")])
def test_a_renamed_field_of_format_1_is_refused(tag, key, tmp_path):
    path = edited(
        FOLDER / "classifier.nw", tmp_path / "m.nw", tag, lambda own: own.update(x=own.pop(key))
    )
    with pytest.raises(ValueError, match="damaged"):
        nw.load(path)


def test_scores_of_search_from_format_1_get_standard_errors(tmp_path):
    old = {"n_queries": 100, "learned": {"top_hit": 0.9}, "cosine": {"top_hit": 0.5}}
    change = {"retrieval_scores_": to_tree(old, [])}
    path = edited(FOLDER / "search.nw", tmp_path / "m.nw", "AutoMetric", lambda o: o.update(change))
    scores = nw.load(path).retrieval_scores_
    assert scores["gain"]["top_hit"] == pytest.approx(0.4)
    errors = [scores["standard_error"][own]["top_hit"] for own in ("learned", "cosine", "gain")]
    assert errors == pytest.approx([0.03, 0.05, 0.08])


def test_an_attribute_that_a_user_set_is_kept(tmp_path):
    path = edited(
        FOLDER / "NCA.nw", tmp_path / "m.nw", "NCA", lambda own: own.update(cohort="2021")
    )
    nw.save(nw.load(path), path)
    assert nw.load(path).cohort == "2021"


if __name__ == "__main__":
    SCHEMA.write_text(schema())
