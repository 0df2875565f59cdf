"""``validate``, in Python and as a command."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit
from sklearn import metrics

import nearwise as nw
from nearwise._cli import main

pytestmark = pytest.mark.filterwarnings("error::nearwise.NearwiseWarning")


def patients(n_rows, seed, lift=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(60, 10, n_rows), "crp": rng.normal(size=n_rows)}).round(3)
    X["sex"] = rng.choice(["F", "M"], n_rows)
    score = (X.age - 60) / 10 + lift
    ends = rng.exponential([3, 2, 4], (n_rows, 3)) / np.exp(np.outer(score, [0, 1, 0]))
    y = {"died": np.where(rng.random(n_rows) < expit(score + 0.5), "yes", "no")}
    y |= {"stay": 20 + 3 * score + rng.normal(size=n_rows), "time": ends.min(axis=1)}
    return X, pd.DataFrame(y | {"event": ends.argmin(axis=1)})


OLD, OLD_Y = patients(300, 0)
NEW, Y = patients(400, 1)
TIMES = ["time", "event"]


def quick(kind, X, y, **told):
    with warnings.catch_warnings(action="ignore"):
        return kind(nw.Covariance(), n_neighbors=30, random_state=0).fit(X, y, **told)


@pytest.fixture(scope="module")
def classifier():
    return quick(nw.MetricClassifier, OLD, OLD_Y.died)


@pytest.fixture(scope="module")
def survival():
    return nw.MetricSurvival(random_state=0).fit(OLD, OLD_Y[TIMES])


def whole(*arguments, **settings):
    scores = nw.validate(*arguments, **settings)
    return scores[scores.subgroup == "all"].set_index("measure")


def test_classes_overall_and_by_subgroup(classifier):
    scores, risk = (
        nw.validate(classifier, NEW, Y.died, by="sex"),
        classifier.predict_proba(NEW)[:, 1],
    )
    assert list(scores) == ["subgroup", "measure", "score", "lower", "upper"]
    assert list(scores.subgroup.unique()) == ["all", "F", "M"] and scores.attrs["event"] == "'yes'"
    assert scores.score.between(scores.lower, scores.upper)[scores.score.notna()].all()
    for name, own in scores.groupby("subgroup"):
        rows, own = (NEW.sex == name) | (name == "all"), own.set_index("measure").score
        died, said = Y.died[rows] == "yes", risk[rows]
        assert own["auc"] == pytest.approx(metrics.roc_auc_score(died, said))
        assert own["brier"] == pytest.approx(metrics.brier_score_loss(died, said))
        assert own["observed over expected"] == pytest.approx(died.mean() / said.mean())
    other = whole(classifier, NEW, Y.died, event="no").score
    assert other["observed"] == pytest.approx((Y.died == "no").mean())


def test_several_classes_and_several_labels():
    old, new = (pd.cut(own.stay, [0, 18, 22, 99], labels=list("abc")) for own in (OLD_Y, Y))
    model = quick(nw.MetricClassifier, OLD, old.astype(str))
    found, shares = whole(model, NEW, new.astype(str)).score, model.predict_proba(NEW)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(new, shares, multi_class="ovr"))
    assert found["expected of c"] == pytest.approx(shares[:, 2].mean())
    old, new = (1 * (own[["stay", "time"]] > [20, 1]) for own in (OLD_Y, Y))
    found = whole(quick(nw.MetricClassifier, OLD, old), NEW, new).score
    assert found["observed of time"] == pytest.approx(new.time.mean())


def test_numbers():
    model = quick(nw.MetricRegressor, OLD, OLD_Y.stay)
    found, said = whole(model, NEW, Y.stay + 2).score, model.predict(NEW)
    assert found["calibration slope"] == pytest.approx(np.polyfit(said, Y.stay, 1)[0])
    assert found["mean error"] == pytest.approx(2 + Y.stay.mean() - said.mean())
    assert found["R2"] == pytest.approx(metrics.r2_score(Y.stay + 2, said))


def test_competing_causes_are_judged_by_their_incidence(survival):
    X, y = patients(3000, 2)
    with warnings.catch_warnings(action="ignore"):
        found = whole(survival, X, y[TIMES], horizon=1)
    rates = np.exp(np.random.default_rng(0).normal(size=100_000)) / 2
    truth = np.mean(rates / (rates + 0.25) * -np.expm1(-rates - 0.25))
    assert found.lower["observed"] < truth < found.upper["observed"]
    assert found.score["expected"] == pytest.approx(survival.predict_risk(X, [1]).mean())


def test_late_entry_is_allowed_for(survival):
    X, y = patients(4000, 3)
    y["entry"] = np.random.default_rng(0).uniform(-0.2, 0.8, 4000).clip(0)
    late, names = y.time > y.entry, ["observed over expected", "observed", "concordance", "brier"]
    with warnings.catch_warnings(action="ignore"):
        everyone = whole(survival, X, y[TIMES], horizon=1).score[names]
        counted = whole(survival, X, y[TIMES].assign(entry=1e-9), horizon=1).score
        allowed = whole(survival, X[late], y[late][[*TIMES, "entry"]], horizon=1).score[names]
        ignored = whole(survival, X[late], y[late][TIMES], horizon=1).score[names]
    assert allowed.tolist() == pytest.approx([counted[names[0]], *everyone[1:]], rel=0.06)
    assert ignored["observed"] < 0.8 * everyone["observed"]


def test_under_late_entry_events_are_set_against_the_hazard_while_followed():
    model = nw.MetricSurvival(random_state=0).fit(OLD, OLD_Y[TIMES].assign(event=OLD_Y.event == 1))
    y = pd.DataFrame(
        {"entry": 0.5, "time": np.where(Y.event == 1, 1.0, 2.0), "event": Y.event == 1}
    )
    hazards = -np.log(model.predict_survival(NEW, [0.5, 1, 1.5]))
    expected = np.where(y.event, hazards[:, 1], hazards[:, 2]) - hazards[:, 0]
    found = whole(model, NEW, y, horizon=1.5).score["observed over expected"]
    assert found == pytest.approx(y.event.sum() / expected.sum())


def test_a_subjects_rows_are_one_draw(classifier):
    once, again = whole(classifier, NEW, Y.died), np.repeat(np.arange(400), 4)
    X, y = NEW.iloc[again], Y.died.iloc[again]
    for found in (
        whole(classifier, X, y, groups=again),
        whole(classifier, X.assign(patient_id=again), y),
    ):
        assert found.lower.tolist() == pytest.approx(once.lower.tolist(), abs=0.01, nan_ok=True)
    assert whole(classifier, X, y).lower["auc"] > once.lower["auc"] + 0.02


def test_training_rows_are_left_out_and_counted(classifier):
    for count in (1, 80):
        X, y = pd.concat([NEW, OLD[:count]]), pd.concat([Y.died, OLD_Y.died[:count]])
        with pytest.warns(nw.NearwiseWarning, match=f"Left out {count} row"):
            found = nw.validate(classifier, X, y)
        pd.testing.assert_frame_equal(found, nw.validate(classifier, NEW, Y.died))
    with pytest.raises(ValueError, match="Most rows equal a training case"):
        nw.validate(classifier, pd.concat([OLD, NEW[:99]]), [*OLD_Y.died, *Y.died[:99]])


@pytest.mark.parametrize("n_flags", [2, 8, 25])
def test_rows_of_flags_that_are_equal_by_chance_stay(n_flags):
    rng = np.random.default_rng(n_flags)
    kinds = rng.random((6, n_flags)) < 0.4  # so the flags are far from independent
    X = 1 * (kinds[rng.integers(6, size=900)] ^ (rng.random((900, n_flags)) < 0.04))
    y = 1 * (rng.random(900) < 0.3 + 0.4 * X[:, 0])
    model = quick(nw.MetricClassifier, X[:500], y[:500])
    assert nw.validate(model, X[500:], y[500:]).attrs["n_rows"] == 400
    with pytest.raises(ValueError, match="Most rows equal a training case"):
        nw.validate(model, X[499::-1], y[499::-1])


def test_shifts_in_mean_spread_category_and_gaps_are_named(classifier):
    for name, cells in (
        ("age", NEW.age + 6),
        ("age", 60 + 3 * (NEW.age - 60)),
        ("sex", NEW.sex.mask(NEW.index < 200, "F")),
        ("crp", NEW.crp.mask(NEW.index < 100)),
    ):
        with pytest.warns(nw.NearwiseWarning) as said:
            nw.validate(classifier, NEW.assign(**{name: cells}), Y.died)
        assert str(said[-1].message) == f"Column '{name}' has shifted since training."


def test_a_subgroup_with_no_event_or_too_short_a_follow_up(survival):
    ward = np.select([Y.time < 0.2, (Y.event != 1) & (Y.index < 80)], ["brief", "well"], None)
    ward[(Y.time < 0.2) & (Y.event > 0) & (Y.time > 0.15)] = None
    with pytest.warns(nw.NearwiseWarning) as said:
        scores = nw.validate(survival, NEW, Y[TIMES], ward, horizon=1)
    assert "Nobody in the subgroup 'brief' was followed to 1" in str(said[0].message)
    assert "None of the subgroup 'well' had '1' by time 1" in str(said[1].message)
    scores = scores.set_index(["subgroup", "measure"]).sort_index()
    assert scores.score[:, "auc"].isna().to_dict() == {
        "(empty)": False, "all": False, "brief": True, "well": True,
    }  # fmt: skip
    score, lower, upper = scores.loc["well", "observed over expected"]
    assert score == lower == 0 < upper < 1


def test_a_quantity_is_cut_at_its_quartiles(classifier):
    names = nw.validate(classifier, NEW, Y.died, by=["age", "sex"]).subgroup.unique()
    ages = np.sort(NEW.age)
    assert list(names[[1, 5]]) == [f"age=up to {ages[99]}", "sex=F"] and len(names) == 7
    days = pd.date_range("2024-01-01", periods=400)
    assert "up to 2024-04-09" in set(nw.validate(classifier, NEW, Y.died, days).subgroup)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": 500}, "The horizon 500 is past follow-up: no row was followed beyond"),
        ({"horizon": 50, "y": Y[TIMES] * [100, 1]}, "no training case was followed beyond"),
        ({"y": Y[TIMES].assign(entry=Y.time + 1)}, "The exit, .* is before the entry"),
        ({"by": "sx"}, "no column 'sx'. Did you mean 'sex'"),
        ({"by": [f"p{row}" for row in range(400)]}, "limit is 100 subgroups"),
        ({"groups": NEW.sex}, "an outcome for 2 groups, which is too few"),
        ({"event": 1}, "for a model of two classes"),
        ({"thresholds": [10]}, "A threshold must be"),
        ({"model": nw.MetricSurvival()}, "takes a fitted"),
    ],
)
def test_refusals(survival, settings, message):
    with pytest.raises(ValueError, match=message):
        nw.validate(**{"model": survival, "X": NEW, "y": Y[TIMES]} | settings)


def test_overlapping_spells_are_refused(survival):
    y = pd.DataFrame({"entry": [0, 1, 0, 2, 0], "time": [1, 3, 3, 4, 2], "event": [0, 1, 0, 1, 0]})
    with pytest.raises(ValueError, match="The spells of 'b' overlap"):
        nw.validate(survival, NEW[:5], y, groups=list("aabbc"))


def test_the_page_names_no_class_of_a_few_people(tmp_path):
    old, new = (np.where(own.index < 2, "kuru", own.died) for own in (OLD_Y, Y))
    nw.validate(quick(nw.MetricClassifier, OLD, old), NEW, new, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "The risk of yes" in page and "kuru" not in page


def test_the_command_gives_pythons_scores_a_page_and_a_local_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        result = CliRunner().invoke(main, line, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    X, y = patients(500, 4, lift=-1.5)
    ward = ["<b>east</b>"] * 497 + ["Smith"] * 3
    OLD.join(OLD_Y.died).to_csv("old.csv", index_label="id")
    X.join(y.died).assign(ward=ward).to_csv("new.csv", index_label="id")  # the same IDs
    run("fit old.csv --target died --id id --method lfda --no-score -o old.nw")
    result = run("validate old.nw new.csv --by ward --report page.html --recalibrate new.nw")
    with warnings.catch_warnings(action="ignore"):
        scores = nw.validate(nw.load("old.nw"), X, y.died, ward)
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(result.stdout)), scores, check_dtype=False
    )
    assert "On 500 rows, for the risk of 'yes'" in result.stderr
    page = (tmp_path / "page.html").read_text()
    assert "Decision curve" in page and "&lt;b&gt;east" in page and "Smith" not in page
    X, y = patients(2000, 5, lift=-1.5)
    with warnings.catch_warnings(action="ignore"):
        before, after = (whole(nw.load(name), X, y.died).score for name in ("old.nw", "new.nw"))
    assert before["observed over expected"] < 0.65
    assert after["observed over expected"] == pytest.approx(1, abs=0.12)
