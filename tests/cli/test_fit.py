import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise._cli.methods import METHODS, make_metric

LECTURE = """\
Patient ID\tGender\tAge\tWeight (kg)\tIncome ($)\tHeart Attack
1\t1\t63\t82\t56,000\t1
2\t0\t43\t67\t105,000\t0
3\t0\t55\t70\t75,000\t0
4\t1\t76\t68\t60,000\t1
new\t0\t50\t78\t90,000\t?
"""
QUICK = "--id visit --ignore patient --method nca --no-score -o m.nw"


def test_the_lectures_table_fits_as_it_stands(run, table_of):
    Path("t.tsv").write_text(LECTURE)
    said = run("fit t.tsv --target 'Heart Attack' --id 'Patient ID' -o m.nw").stderr
    assert "Left out 1 row with no target" in said
    assert "too few" in said
    assert "Warning" not in said
    predicted = table_of("predict m.nw t.tsv", dtype=str)
    assert list(predicted) == ["Patient ID", "prediction", "probability_0", "probability_1"]
    assert predicted["prediction"].tolist() == ["1", "0", "0", "1", "0"]
    near = table_of("neighbors m.nw t.tsv --show 'income ($)'", dtype=str)
    near = near[near["query_id"] == "new"].set_index("neighbor_id").sort_index()
    assert near["Income ($)"].tolist() == ["56000", "105000", "75000", "60000"]
    assert near["Heart Attack"].tolist() == ["1", "0", "0", "1"]


def test_fit_says_what_it_read_and_how_well_it_does(run, visits):
    result = run("fit visits.csv --target SICK --id visit --group patient --ignore days -o m.nw "
                 "--method nca --scores s.csv")  # fmt: skip
    assert not result.stdout
    for line in (
        r"number +signal, noise\n",
        r"category +ward\n",
        r"ignored +days\n",
        r"'sick' is taken as 2 classes",
        r"90 held-out rows \(5 folds, split by 'patient'\)",
        r"learned metric +plain distance +always the same guess",
        r"Columns that count most: signal",
        r"Search is exact",
        r"holds 90 training rows",
    ):
        assert re.search(line, result.stderr), line
    scores = pd.read_csv("s.csv").set_index(["measure", "method"])["score"]
    assert set(scores.index.levels[0]) >= {
        "accuracy",
        "ROC AUC",
        "recall of no",
        "recall of yes",
        "average precision of no",
    }
    assert scores["ROC AUC", "learned metric"] > 0.9
    assert f"{scores['accuracy', 'learned metric']:.3f} +/-" in result.stderr


def test_the_model_is_the_librarys_whatever_the_threads(run, visits, new):
    columns = ["signal", "noise", "ward"]
    model = nw.MetricRegressor(random_state=0).fit(
        visits[columns], visits["days"], groups=visits["patient"]
    )
    np.testing.assert_allclose(nw.load("days.nw").predict(new), model.predict(new))
    run("fit visits.csv --target days --id visit --group patient --ignore sick --no-score "
        "--jobs 2 -o m.nw")  # fmt: skip
    assert run("predict m.nw new.csv").stdout == run("predict days.nw new.csv").stdout


def test_flags_override_how_columns_and_the_target_are_read(run, visits):
    stage = np.digitize(visits["signal"], [-0.5, 0.5])
    table = visits[["visit", "patient", "noise"]].assign(stage=stage, bed=visits.index % 4)
    table.assign(code=[f"00{row % 7}" for row in visits.index]).to_csv("t.csv", index=False)
    run(f"fit t.csv --target stage {QUICK}")
    model = nw.load("m.nw")
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.column_types_ == {"noise": "number", "bed": "number", "code": "category"}
    run(f"fit t.csv --target stage --target-type numbers --categorical bed --numeric code {QUICK}")
    model = nw.load("m.nw")
    assert isinstance(model, nw.MetricRegressor)
    assert model.column_types_ == {"noise": "number", "bed": "category", "code": "number"}
    table.assign(stage=stage + 0.5).to_csv("t.csv", index=False)
    run(f"fit t.csv --target stage --target-type classes {QUICK}")
    assert nw.load("m.nw").classes_.tolist() == ["0.5", "1.5", "2.5"]


def test_several_numeric_targets(run, table_of, visits, new):
    visits.assign(cost=-100 * visits["days"]).to_csv("t.csv", index=False)
    run(f"fit t.csv --target days --target cost --ignore sick {QUICK}")
    out = table_of("predict m.nw new.csv --interval")
    np.testing.assert_allclose(out["prediction_cost"], -100 * out["prediction_days"], rtol=1e-4)
    assert (out["lower_cost"] < out["prediction_cost"]).all()
    assert (out["upper_days"] > out["prediction_days"]).all()
    assert {"outcome_cost", "contribution_days"} < set(table_of("explain m.nw new.csv"))


def test_several_labels_keep_their_words(run, table_of, visits, new, one_fold):
    visits.assign(loud=np.where(visits["noise"] > 0, "loud", "calm")).to_csv("t.csv", index=False)
    line = "fit t.csv --target sick --target loud --ignore days --method nca --id visit -o m.nw"
    assert "ROC AUC of loud" in run(f"{line} --group patient").stderr
    out = table_of("predict m.nw new.csv")
    assert (out["prediction_sick"] == new["sick"]).mean() > 0.7
    assert ((out["prediction_loud"] == "loud") == (out["probability_loud"] > 0.5)).all()
    assert set(table_of("predict m.nw new.csv --threshold loud=0")["prediction_loud"]) == {"loud"}
    run("add m.nw t.csv -o m.nw")
    assert set(table_of("explain m.nw new.csv")["outcome_loud"]) == {"loud", "calm"}


def test_weights_reach_the_model(run, refusal, visits):
    visits.assign(w=[0] * 30 + [2] * 60).to_csv("t.csv", index=False)
    run(f"fit t.csv --target sick --weight w --class-weight balanced {QUICK}")
    model = nw.load("m.nw")
    assert model.kneighbors(visits, 3)[1].min() >= 30
    assert model.class_weight == "balanced"
    assert "w" not in model.column_types_
    visits.assign(w=[1, 1, -1] * 30).to_csv("t.csv", index=False)
    assert "row 3" in refusal(f"fit t.csv --target sick --weight w {QUICK}")


def test_misleading_columns_are_named(run, visits):
    visits.assign(copy=visits["sick"]).to_csv("t.csv", index=False)
    said = run("fit t.csv --target sick --id patient --method nca --no-score -o m.nw").stderr
    assert re.search("The ID .* repeats, so it is the group too", said)
    assert "Warning: Column 'copy' copies the target" in said
    assert said.count("Warning: Column 'visit'") == 1


@pytest.mark.parametrize("method", [*list(METHODS)[1:], "Random:Xing", "kernel:lfda"])
def test_every_method(run, table_of, visits, new, method):
    run(f"fit visits.csv --target sick --ignore days {QUICK} --method {method} --components 2")
    assert type(nw.load("m.nw").metric_) is type(make_metric(method))
    assert list(table_of("transform m.nw new.csv")) == ["visit", "dim_0", "dim_1"]


def test_every_public_learner_is_a_method():
    learners = {name for name in nw.__all__ if hasattr(getattr(nw, name), "__nearwise_sample__")}
    assert learners == {cls for cls, _ in METHODS.values()}


def test_linear_gives_one_matrix(run, visits):
    run("fit visits.csv --target sick --id visit --group patient --linear --no-score -o m.nw")
    metric = nw.load("m.nw").metric_
    assert metric.linear
    assert metric.components_.shape[1] == 6


def write_pairs(path, table, seed, count):
    a, b = np.random.default_rng(seed).permutation(len(table))[: 2 * count].reshape(2, -1)
    ids, sick = table["visit"].to_numpy(), table["sick"].to_numpy()
    pairs = pd.DataFrame({"a": ids[a], "b": ids[b], "similar": 1 * (sick[a] == sick[b])})
    pairs.to_csv(path, index=False)
    return pairs


def test_pairs_from_several_files(run, refusal, table_of, visits, new):
    first = write_pairs("one.csv", visits, 0, 45)
    write_pairs("two.csv", visits, 1, 45)
    fit = "fit visits.csv --id visit --ignore sick --ignore days --ignore patient -o m.nw"
    said = run(f"{fit} --pairs one.csv --pairs two.csv --method xing").stderr
    assert float(re.search(r"AUC (\S+) .* of 90 pairs tested", said)[1]) > 0.6
    near = table_of("neighbors m.nw new.csv -k 1", dtype=str)
    outcome = visits.set_index("visit")["sick"][near["neighbor_id"]].to_numpy()
    assert (outcome == new["sick"]).mean() > 0.7
    assert "does not predict" in refusal("predict m.nw new.csv")

    first[:1].assign(similar=1 - first["similar"][0]).to_csv("clash.csv", index=False)
    assert "--drop-clashes" in refusal(f"{fit} --pairs one.csv --pairs clash.csv")
    said = run(f"{fit} --pairs one.csv --pairs clash.csv --drop-clashes --no-score").stderr
    assert f"Dropped: the pair ({first['a'][0]}, {first['b'][0]})" in said
    first.assign(similar=None).to_csv("blank.csv", index=False)
    assert "'blank.csv' is answered" in run(f"{fit} --pairs blank.csv", status=2).stderr
    first[:6].to_csv("few.csv", index=False)
    assert "Too few pairs" in run(f"{fit} --pairs few.csv").stderr


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("", "--target"),
        ("--target sik", "Did you mean 'sick'"),
        ("--target sick --ignore nose", "'nose'"),
        ("--target sick --show nose", "'nose'"),
        ("--target sick --id sick", "'sick'"),
        ("--target sick --target ward", "'ward' has 3 classes"),
        ("--target ward --target-type numbers", "'ward'"),
        ("--target visit", "'visit' is text that never repeats"),
        ("--target same", "'same' is constant"),
        ("--target endless", "row 2"),
        ("--target days --class-weight balanced", "--class-weight"),
        ("--target sick --method forest", "xing"),
        ("--target sick --method xing:nca", "random:NAME"),
        ("--target sick --method kernel --linear", "not linear"),
        ("--target sick --method nca --task search", "--method"),
        ("--target sick --jobs 0", "--jobs"),
        ("--target sick --scores s.doc", "s.doc"),
        ("--pairs new.csv", "--id"),
        ("--target sick -o absent/m.nw", "absent"),
        ("--target sick -o t.csv", "t.csv is named twice"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_the_old_model(refusal, visits, options, named):
    visits.assign(same=1, endless=[1.5, np.inf, 2.5] * 30).to_csv("t.csv", index=False)
    Path("m.nw").write_text("as it was")
    assert named in refusal(f"fit t.csv -o m.nw {options}")
    assert Path("m.nw").read_text() == "as it was"
