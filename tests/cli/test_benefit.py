"""``nearwise benefit``."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw

TABLES = Path(__file__).parents[3] / "shared" / "data" / "tables"
COLON = TABLES.parent / "everyday" / "colon_cancer.csv.gz"
LINE = "benefit trial.csv --target days --treatment care --id patient --ignore died"


@pytest.fixture
def trial(run):
    """The pill shortens the stay of patients over 60, and lengthens that of the others."""
    rng = np.random.default_rng(0)
    age, care = rng.integers(30, 90, 300), rng.choice(["usual", "pill"], 300)
    days = 20 + (care == "pill") * np.where(age > 60, -4, 2) + rng.normal(size=300)
    frame = pd.DataFrame({"patient": [f"{row:03}" for row in range(300)], "age": age})
    frame = frame.assign(ward=rng.choice(["east", "west"], 300), care=care, days=days.round(2))
    frame = frame.assign(died=np.where(days > 21, "dead", "alive"), chance=0.5)
    frame.to_csv("trial.csv", index=False)
    return frame


def test_writes_effects_and_repeats_what_it_was_told(run, trial):
    told = "--treated pill --better lower --propensity chance -k 2"
    result = run(f"{LINE} {told} -o out.csv --scores figures.csv")
    for words in ("lower outcome is better", "Treated means 'pill'", "varies", "Assumptions"):
        assert words in result.stderr
    out = pd.read_csv("out.csv", dtype={"patient": str})
    assert out.patient.equals(trial.patient)
    assert set(out.verdict[trial.age > 65]) == {"helped"}
    assert set(out.recommended[trial.age < 55]) == {"usual"}
    similar = trial.set_index("patient").loc[out.similar_treated[0].split("; ")]
    assert list(similar.care) == ["pill", "pill"] and "000" not in similar.index
    assert out.outcome_treated[0] == pytest.approx(similar.days.mean())
    figures = pd.read_csv("figures.csv").set_index("measure")
    assert figures.value["n_treated"] == (trial.care == "pill").sum()
    assert figures.upper["quarter_1"] < -3


def test_a_saved_model_serves_new_patients(run, table_of, trial):
    run(f"{LINE} --control usual --better lower --randomized --save benefit.nw")
    new = pd.DataFrame({"ward": "east", "age": [80, 40], "patient": ["n1", "n2"], "chance": 0.5})
    new.to_csv("new.csv", index=False)
    out = table_of("predict benefit.nw new.csv")
    assert list(out.patient) == ["n1", "n2"]
    assert list(out.recommended) == ["pill", "usual"]
    assert set(out.similar_control[0].split("; ")) <= set(trial.patient[trial.care == "usual"])
    assert out.effect.to_numpy() == pytest.approx(nw.load("benefit.nw").predict(new), rel=1e-4)
    assert "Assumptions" in run("predict benefit.nw new.csv").stderr
    assert "unreadable" not in out
    new.assign(age=["80", "forty"], ward=["east", "north"]).to_csv("new.csv", index=False)
    marks = table_of("predict benefit.nw new.csv").unreadable
    assert marks.fillna("").tolist() == ["", "age; ward"]


def test_an_outcome_in_words_and_the_assumed_direction(run, trial):
    told = "--treatment care --treated pill --ignore days --id patient --method xing"
    result = run(f"benefit trial.csv --target died --event alive {told}")
    assert "1 for 'alive'" in result.stderr and "Higher was taken" not in result.stderr
    assert "Higher was taken as better" in run(f"{LINE} --treated pill").stderr


def test_a_repeated_patient_is_the_group_and_never_its_own_cohort(run, table_of, trial):
    visits = trial.assign(patient=[f"P{row // 3}" for row in range(300)])
    visits.rename(columns={"patient": "patient_id"}).to_csv("trial.csv", index=False)
    told = "--target days --treatment care --treated pill --ignore died --save benefit.nw"
    assert "'patient_id' repeats 100 IDs" in run(f"benefit trial.csv {told}").stderr
    summary = table_of("cohort benefit.nw trial.csv -k 20 --cases cases.csv")
    assert list(summary.arm[:2]) == ["usual", "pill"] and set(summary.n_cases) == {20}
    cases = pd.read_csv("cases.csv")
    assert (cases.query_id // 3 != cases.neighbor_id // 3).all()
    first = trial.loc[cases.neighbor_id[:20]]
    assert set(first.care) == {"usual"} and len(set(first.index // 3)) == 20
    assert summary.observed[0] == pytest.approx(first.days.mean(), rel=1e-4)


def test_a_site_that_gives_both_arms_is_a_column(run, trial):
    trial.assign(site_id=trial.index % 6).to_csv("trial.csv", index=False)
    run(f"{LINE} --treated pill --randomized --save benefit.nw")
    assert nw.load("benefit.nw").column_types_["site_id"] == "category"


def test_several_treatments(table_of, trial):
    trial.loc[200:, "care"] = "diet"
    trial.to_csv("trial.csv", index=False)
    out = table_of(f"{LINE} --control usual --propensity pill=0.33 --propensity diet=0.33")
    assert {"effect_diet", "effect_pill"} <= set(out)


def test_a_censored_benefit_against_a_harm(run, table_of, trial):
    rng, pill = np.random.default_rng(1), trial.care == "pill"
    death, end = rng.exponential(np.where(pill, 60, 15)), rng.exponential(60, 300)
    trial = trial.assign(days=np.minimum(death, end), died=np.where(death < end, "dead", "alive"))
    trial["a=rash"] = np.where(rng.random(300) < 0.15 + 0.4 * pill, "yes", "no")
    trial.to_csv("trial.csv", index=False)
    result = run(
        "benefit trial.csv --treatment care --treated pill --id patient --randomized --target days "
        "--status died --event died=dead --horizon 20 --target a=rash --better lower "
        "--outcome-weight Days=4 --outcome-weight a=rash=1 -o out.csv --scores figures.csv "
        "--save benefit.nw --report page.html"
    )
    assert "reaching time 20" in result.stderr and "Higher was taken" not in result.stderr
    out, figures = pd.read_csv("out.csv"), pd.read_csv("figures.csv")
    averages = figures[figures.measure == "average"].set_index("outcome")
    assert averages.lower["days"] < np.exp(-1 / 3) - np.exp(-4 / 3) < averages.upper["days"]
    assert list(out[["verdict_days", "verdict_a=rash"]].mode().iloc[0]) == ["helped", "harmed"]
    assert np.allclose(out.effect_net, 4 * out.effect_days - out["effect_a=rash"])
    assert np.allclose(table_of("predict benefit.nw trial.csv").prediction_net, out.effect_net)
    assert "Benefit against harm" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("", "--treated"),
        ("--treatment cure", "Did you mean 'care'"),
        ("--treatment days", "both the treatment and the target"),
        ("--treatment chance", "only one arm"),
        ("--treated pill --propensity age", "above 0 and below 1"),
        ("--propensity 0.2 --propensity 0.3", "VALUE=COL"),
        ("--propensity 0.5 --randomized", "not both"),
        ("--save trial.csv", "overwritten"),
        ("--treated pill --better best", "'higher' or 'lower', not 'best'"),
        ("--treated pill --better day=lower", "Did you mean 'days'"),
        ("--treated pill --horizon 5", "add --status"),
        ("--treated pill --horizon soon", "takes a number"),
        ("--treated pill --status ward", "Name the one that is the event with --event"),
        ("--target age --status ward", "--status TIME=ward"),
        ("--target age --outcome-weight 2", "Say which target"),
        ("--target age --outcome-weight age=2", "says nothing of the outcome 'days'"),
    ],
)
def test_refusals(refusal, trial, more, message):
    assert message in refusal(f"{LINE} {more}")


@pytest.mark.skipif(not COLON.is_file(), reason="the real trials are not beside the checkout")
def test_fluorouracil_helps_in_colon_cancer_and_levamisole_alone_does_not(run):
    told = "--target time --status event --horizon 1825 --treatment rx --control Obs --ignore split"
    run("benefit", COLON, *told.split(), "--randomized", "--scores", "e.csv")
    averages = pd.read_csv("e.csv").query("measure == 'average'").set_index("treated")
    assert averages.lower["Lev"] < 0 < averages.lower["Lev+5FU"]
    assert averages.value["Lev+5FU"] == pytest.approx(0.11, abs=0.02)  # 63% against 53%


@pytest.mark.skipif(not TABLES.is_dir(), reason="the real trials are not beside the checkout")
@pytest.mark.parametrize("name", ["actg175", "indo_rct"])
def test_a_real_trials_interval_holds_the_plain_difference(run, name):
    path = TABLES / f"{name}.csv.gz"
    run("benefit", path, "--target", "target", "--treatment", "treatment", "--scores", "e.csv")
    average = pd.read_csv("e.csv").set_index("measure").loc["average"]
    means = pd.read_csv(path).groupby("treatment").target.mean()
    assert average.lower < means[1] - means[0] < average.upper
