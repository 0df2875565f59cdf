"""The kinds of model that came with format 2, and what each is asked, as a table a question."""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from made_proteins import write_training_set
from PIL import Image
from stored_models import PROTEIN, SEEDED, frame, numbers, roles_table, run

import nearwise as nw

WORDS, FIRST, LAST = (
    np.array(words.split())
    for words in (
        "cough fever rash pain sleep dizzy numb itch ache chill thirst cramp",
        "Ann Tom Dev Mia Raj Eva Leo Zoe Ian Uma Kai Ida Max Joy Ned Liv Sam",
        "Lee Rao Moss Hart Quinn Okafor Bell Novak Sato Diaz Frost Wren Amin",
    )
)


def even(n_rows, start, step):
    """Numbers that are spread evenly between 0 and 1, by a formula."""
    steps = np.arange(start, start + n_rows)
    return (steps * step + steps**2 * step / 7) % 1


def patients(n_rows, start=0):
    """A table with gaps, and a noisy number that needs a ratio and a code's level to predict."""
    table, X = frame(n_rows, start)[0].drop(columns="id"), numbers(n_rows, start)[0]
    code = (even(n_rows, start, 0.7549) * 14).astype(int)
    table = table.assign(code=code, height=1.5 + X[:, 1] ** 2, waist=2 + X[:, 2])
    y = X[:, 0] + 2 * (code * 5 % 3) + 3 * table["waist"] / table["height"]
    return table, y.to_numpy() + 2 * even(n_rows, start, 0.5698)


def ill(n_rows, start=0):
    table, y = patients(n_rows, start)
    return table, np.where(y > 9, "ill", "well")


def staged(n_rows, start=0):
    table, y = patients(n_rows, start)
    stages = np.array(["mild", "fair", "bad", "grave"])
    return table, pd.Series(pd.Categorical(stages[np.digitize(y, [7, 9, 11])], stages, True))


def skewed(n_rows, start=0):
    table, y = patients(n_rows, start)
    return table, np.exp(y / 2)


def interacting(n_rows, start=0):
    """Numbers whose target is a ratio of two of them, and the level of a pair of codes."""
    a, b, c, d, noise = (even(n_rows, start, s) for s in (0.7549, 0.5698, 0.4142, 0.2361, 0.6458))
    first, second = (c * 9).astype(int), (d * 7).astype(int)
    X = np.column_stack([np.exp(3 * a), np.exp(3 * a + b / 2), first, second])
    return X, 4 * b + (first * second * 7 + first) % 3 + noise / 2


def cut(*edges, ordered=False):
    """``interacting``, with classes for its number."""

    def make(n_rows, start=0):
        X, y = interacting(n_rows, start)
        return X, pd.Series(pd.Categorical(np.digitize(y, edges), range(len(edges) + 1), ordered))

    return make


def stepped(n_classes):
    """Noisy classes that turn on thresholds in a few of many columns, as suits trees."""

    def make(n_rows, start=0):
        X = np.column_stack([even(n_rows, start, step) for step in np.sqrt(np.arange(2, 40, 3.1))])
        steps = (X[:, 0] > 0.3) * (1 + (X[:, 1] > 0.6)) + (X[:, 2] > 0.8)
        return X[:, :-1], (steps + (X[:, -1] < 0.15)) % n_classes

    return make


def repeated(n_rows, start=0):
    """Few distinct rows, each with a target of its own."""
    kind = np.arange(start, start + n_rows) * 7 % 60
    y = 3 * even(60, 0, 0.7549)[kind] + even(n_rows, start, 0.5698) / 4
    return numbers(60)[0][kind], y


def every_kind(n_rows, start=0):
    """Free text, ticks, times of day, durations, an order and a category of many levels."""
    steps, (X, y) = np.arange(start, start + n_rows), numbers(n_rows, start)
    rows = np.column_stack([steps, y])
    notes = [WORDS[[4 * own + at % 4, at * 5 % 12, at // 12 % 12]] for at, own in rows]
    columns = {
        "note": [f"she has {a} and some {b} with {c}" for a, b, c in notes],
        "travel": np.array(["bus; train", "car", "bus; car", "train", "car; train; bus"])[
            steps % 5
        ],
        "woke": [f"{(7 * own + at % 5) % 24:02}:{at * 7 % 60:02}" for at, own in rows],
        "stay": pd.to_timedelta(steps % 11, "D"),
        "size": pd.Categorical(np.array(list("SML"))[steps // 2 % 3], list("SML"), True),
        "clinic": [f"c{at % 135}" for at in steps],
        "dose": X[:, 1],
    }
    return pd.DataFrame(columns), np.where(y == 0, "home", "ward")


def pictures(n_rows, start=0):
    """Paths of images, which are drawn in the working folder."""
    names, y = [f"{at}.png" for at in range(start, start + n_rows)], numbers(n_rows, start)[1]
    for at, (name, own) in enumerate(zip(names, y, strict=True), start):
        waves = np.sin(np.add.outer(np.arange(16) * own, np.arange(16) * (2 - own)) / 2 + at)
        Image.fromarray((120 + 100 * waves).astype(np.uint8)).save(name)
    return pd.DataFrame({"scan": names}), y


def censored(n_rows, start=0):
    table, y = patients(n_rows, start)
    time = -np.log(0.001 + 0.998 * even(n_rows, start, 0.4142)) * np.exp((9 - y) / 3) * 5
    followed = 2 + 10 * even(n_rows, start, 0.2361)
    return table, pd.DataFrame({"event": time < followed, "time": np.minimum(time, followed)})


def _roles(n_rows, start, names):
    steps = np.arange(start, start + n_rows)
    roles = {
        "ids": [f"p{at}" for at in steps],
        "groups": [f"g{at // 2}" for at in steps],
        "dates": pd.Timestamp("2020-01-01") + pd.to_timedelta(steps, "D"),
        "sample_weight": 1.0 + steps % 3,
    }
    return {name: roles[name] for name in ("ids", *names)}


def _answers(model, X):
    if isinstance(model, nw.MetricSurvival):
        return model.predict_table(X, horizons=[1, 5], far=True)
    if isinstance(model, nw.MetricRegressor):
        return model.predict_table(X, coverage=0.8, far=True)
    return model.predict_table(X, far=True)


def _predictor(model, make, n_rows, *roles):
    def fit():
        return model.fit(*make(n_rows), **_roles(n_rows, 0, roles))

    def ask(model):
        new = make(6, 5000)[0]
        yield "score", model.explain(new, 2).score
        yield "column contributions", model.explain(new[:2], 2).column_contributions[..., 0]
        yield "transform", model.transform(new)[:, :4]
        if isinstance(new, pd.DataFrame) and "ward" in new:
            yield "gaps", _answers(model, new.assign(dose=[np.nan, 1.0] * 3))
        yield "fitted", _answers(model, new)
        yield "kneighbors", np.hstack(model.kneighbors(new, 3))
        yield "similar cases", model.similar_cases(new, 3)
        nearest = list(dict.fromkeys(model.similar_cases(new, 1)["neighbor_id"]))
        model.remove_cases(nearest)
        yield "removed", _answers(model, new)
        yield "similar cases, removed", model.similar_cases(new, 2)
        model.add_cases(*make(8, 5003), **_roles(8, 5003, roles))
        yield "added", _answers(model, new)
        yield "similar cases, added", model.similar_cases(new, 2)

    return fit, ask


def _benefit(outcomes, n_arms=2, roles=(), **settings):
    def fit():
        table, y = censored(360)
        arm = (even(360, 0, 0.6458) * n_arms).astype(int)
        helped = (arm == 1) & (table["dose"] > 2)
        y["time"] *= 1 + 2 * helped
        y["days"] = patients(360)[1] - 4 * helped + (arm == 2)
        y["rash"] = even(360, 0, 0.3166) < 0.1 + 0.5 * (arm > 0) * (table["ward"] == "east")
        model = nw.BenefitEstimator(**settings, **SEEDED)
        return model.fit(table, y[outcomes], treatment=arm, **_roles(360, 0, roles))

    def ask(model):
        new = patients(6, 5000)[0]
        yield "table", model.predict_table(new, 3)
        yield "interval", model.predict_interval(new, 0.8).reshape(6, -1)
        yield "transform", model.transform(new)[:, :4]
        yield "average", [[own.average.value, own.p_value] for own in model.evidence_.values()]

    return fit, ask


def people(n_people, start=0, copy=False):
    """Records. A copy has a slip in each: an initial, a lost letter, a gap or an abbreviation."""
    rows = []
    for at in range(start, start + n_people):
        first, last = FIRST[at % 17], LAST[at * 5 % 13]
        street = f"{at * 37 % 190 + 1} {WORDS[at * 7 % 12].title()} Street"
        born = f"{1940 + at * 11 % 60}-{at % 12 + 1:02}-{at * 3 % 28 + 1:02}"
        slip = at % 4 if copy else -1
        name = f"{first[0] if slip == 0 else first} {last[:-1] if slip == 1 else last}"
        street = street.replace("Street", "St") if slip == 3 else street
        rows.append((name, street, None if slip == 2 else born, 150 + at * 13 % 45))
    return pd.DataFrame(rows, columns=["name", "street", "born", "height"])


def _matcher(n_judged, linked=False, **settings):
    def fit():
        X = pd.concat([people(150), people(120, copy=True)], ignore_index=True)
        same = [(at, 150 + at) for at in range(n_judged // 2)]
        other = [(at, 150 + (at + (17, 13, 12)[at % 3]) % 120) for at in range(n_judged // 2)]
        pairs = nw.Pairs(same, other, n_rows=270) if n_judged else None
        source = ["ours"] * 150 + ["theirs"] * 120 if linked else None
        ids = [f"r{at}" for at in range(270)]
        return nw.RecordMatcher(**settings, **SEEDED).fit(X, pairs=pairs, source=source, ids=ids)

    def ask(model):
        new = pd.concat([people(6, 140, copy=True), people(2, 900)], ignore_index=True)
        source = {"source": ["theirs"] * 8} if linked else {}
        both = pd.concat([people(4, 140), new], ignore_index=True)
        pairs = [(0, 4), (1, 5), (2, 6), (3, 7), (0, 5), (2, 11)]
        yield "labels", model.labels_[::9]
        yield "best matches", model.best_matches()[::18]
        yield "predict", model.predict(new, **source)
        yield "best matches of new rows", model.best_matches(new, **source)
        yield "pairs", model.predict_pairs_proba(both, pairs)
        yield "explain pairs", model.explain_pairs(both, pairs)

    return fit, ask


def _shifts(**settings):
    def fit():
        write_training_set(Path())
        structures = sorted(Path("structures").iterdir())[:2]
        return nw.shifts.ShiftPredictor(**SEEDED).fit(structures, "shifts.csv", **settings)

    return fit, _ask_shifts


def _ask_shifts(model):
    yield "predict", model.predict(PROTEIN)[:40]
    yield "neighbors", model.neighbors(PROTEIN, 2)[:20]


def _visits(n_rows, start=0):
    table = roles_table(n_rows, start).drop(columns=["fever", "cough", "counts", "arm", "days"])
    return table.join(censored(n_rows, start)[1].astype({"event": int}))


def _command(*arguments, predict=()):
    def fit():
        _visits(210).to_csv("table.csv", index=False)
        run("fit", "table.csv", "--id=id", "--no-score", *arguments, "-o", "fitted.nw")
        return nw.load("fitted.nw")

    def ask(model):
        def answer(name, path, *flags):
            return pd.read_csv(io.StringIO(run(name, path, "new.csv", *flags)))

        nw.save(model, "a.nw")
        pd.concat([_visits(2), _visits(4, 500)]).to_csv("new.csv", index=False)
        _visits(4, 502).to_csv("more.csv", index=False)
        run("remove", "a.nw", "p001", "p017", "-o", "b.nw")
        run("add", "b.nw", "more.csv", "-o", "c.nw")
        for state, path in {"fitted": "a.nw", "changed": "c.nw"}.items():
            yield f"predict, {state}", answer("predict", path, *predict)
            yield f"neighbors, {state}", answer("neighbors", path, "-k2", "--same=ward")

    return fit, ask


def answers(ask, model):
    """Each question's table. They are asked in an empty folder."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return {question: pd.DataFrame(answer) for question, answer in ask(model)}


def _classifier(*metric, **settings):
    return nw.MetricClassifier(*metric, **settings, **SEEDED)


def _regressor(*metric, **settings):
    return nw.MetricRegressor(*metric, **settings, **SEEDED)


# Each kind: how to fit it, and what to ask it.
LATER_KINDS = {
    "kriged_binary": _predictor(_classifier(class_weight="balanced"), ill, 240),
    "kriged_ordered": _predictor(_classifier(), staged, 210, "groups"),
    "kriged_numbers": _predictor(_regressor(), patients, 240, "dates", "sample_weight"),
    "kriged_skewed": _predictor(_regressor(), skewed, 120),
    "blend_derived": _predictor(_regressor(), interacting, 1100),
    "network_binary": _predictor(_classifier(), cut(3.2), 420),
    "network_classes": _predictor(_classifier(), cut(2.5, 4), 420, "groups"),
    "network_ordered": _predictor(_classifier(), cut(2.5, 4, ordered=True), 420),
    "trees_binary": _predictor(_classifier(), stepped(2), 400),
    "trees_classes": _predictor(_classifier(), stepped(3), 400),
    "repeated_rows": _predictor(_regressor(), repeated, 300),
    "default_vote": _predictor(_classifier(rule="vote"), ill, 90),
    "every_kind": _predictor(
        _classifier(free_text=["note"], categorical=["clinic"]), every_kind, 405
    ),
    "images": _predictor(_classifier(nw.LFDA(n_components=2)), pictures, 24),
    "survival": _predictor(nw.MetricSurvival(**SEEDED), censored, 240),
    "survival_learner": _predictor(
        nw.MetricSurvival(nw.NCA(), **SEEDED), censored, 120, "groups", "sample_weight"
    ),
    "benefit_arms": _benefit("days", 3, ["groups"], control=0, better="lower"),
    "benefit_censored": _benefit(["event", "time"], horizon=3, randomized=True),
    "benefit_outcomes": _benefit(
        ["event", "time", "rash"],
        roles=["sample_weight"],
        better={"survival": "higher", "rash": "lower"},
        outcome_weights={"survival": 2, "rash": 1},
        horizon=3,
        randomized=True,
    ),
    "matcher_unjudged": _matcher(0),
    "matcher_judged": _matcher(220),
    "matcher_linked": _matcher(40, linked=True, one_to_one=True),
    "shifts_default": _shifts(),
    "command_dated": _command(
        "--target=grade", "--order=low,mid,top", "--date=seen", "--group=family",
        "--ignore=time", "--ignore=event",
    ),
    "command_survival": _command(
        "--target=time", "--status=event", "--ignore=family", predict=["--horizon=3"]
    ),
}  # fmt: skip
