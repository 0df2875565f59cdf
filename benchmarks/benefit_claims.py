"""BenefitEstimator's false claims, coverage and power, on simulated trials that invite mistakes."""

import warnings

import numpy as np
import pandas as pd
from _common import parser, print_table
from joblib import Parallel, delayed
from scipy.special import expit, logit
from scipy.stats import fisher_exact

import nearwise as nw

ARMS = {"200 : 200": (200, 200), "100 : 900": (100, 900), "40 : 1,960": (40, 1960)}
ARMS |= {"960 : 40": (960, 40)}  # treated : control
RATES = (0.01, 0.02, 0.05, 0.2, 0.5)
HORIZON, WEIGHTS = 3.0, {"survival": 2.0, "harm": 1.0}


def fit(X, y, treatment, seed, told=None, **arguments):
    """Every other trial is told that it was randomized; the rest estimate the chances."""
    arguments = {"randomized": seed[-1] % 2 == 0} | arguments
    model = nw.BenefitEstimator(random_state=seed[-1], n_jobs=1, **arguments)
    with warnings.catch_warnings(action="ignore", category=nw.NearwiseWarning):
        return model.fit(X, y, treatment=treatment, **told or {})


def patients(n_rows, rng):
    """Three measurements and two flags."""
    return np.column_stack([rng.normal(size=(n_rows, 3)), rng.random((n_rows, 2)) < [0.5, 0.15]])


def risk(X, rate):
    """Of an event, untreated: about ``rate`` on average, and far from the same for all."""
    return expit(logit(rate) + 0.8 * X[:, 0] + 0.5 * (X[:, 3] - 0.5) - 0.35 * (1 - 2 * rate))


def claims(model, X):
    """What a model of one outcome says."""
    evidence = model.evidence_[1]
    gain, verdicts = evidence.uplift[-1], model.predict_table(X[:200], 1)["verdict"]
    helps, helped = gain.lower > 0, (verdicts == "helped").any()
    return {
        "helps": helps,
        "harms": gain.upper < 0,
        "varies": evidence.varies,
        "a patient helped": helped,
        "a patient harmed": (verdicts == "harmed").any(),
        "choosing pays": evidence.gain_over_none.lower > 0,
    }


def binary_trial(sizes, rate, ratios, seed):
    """Treatment multiplies the risk by one of two ``ratios``, according to a measurement."""
    rng = np.random.default_rng(seed)
    X, treatment = patients(sum(sizes), rng), np.repeat([1, 0], sizes)
    chance = risk(X, rate) * np.where(treatment, np.where(X[:, 1] > 0, *ratios), 1)
    while not (y := rng.random(len(X)) < chance).any():
        pass  # a trial with no event at all is refused
    exact = fisher_exact(pd.crosstab(treatment, y), alternative="less").pvalue < 0.025
    return claims(fit(X, 1.0 * y, treatment, seed, better="lower"), X) | {"Fisher: helps": exact}


def rare(run):
    """The share of trials with no effect in which each claim is made."""
    designs = {(arms, f"{rate:.0%}"): (ARMS[arms], rate, (1, 1)) for arms in ARMS for rate in RATES}
    run(binary_trial, designs, ("treated : control", "events"), 200)


def power(run):
    """The share of trials with an effect in which each claim is made."""
    designs = {
        ("200 : 200", "20%", "halved"): ((200, 200), 0.2, (0.5, 0.5)),
        ("1,000 : 1,000", "2%", "a quarter"): ((1000, 1000), 0.02, (0.25, 0.25)),
        ("100 : 900", "10%", "a quarter"): ((100, 900), 0.1, (0.25, 0.25)),
        ("40 : 1,960", "50%", "halved"): ((40, 1960), 0.5, (0.5, 0.5)),
        ("500 : 500", "30%", "a fifth, for half"): ((500, 500), 0.3, (0.2, 1)),
        ("1,000 : 1,000", "5%", "none for half, else doubled"): ((1000, 1000), 0.05, (0, 2)),
    }
    run(binary_trial, designs, ("treated : control", "events", "risk if treated"), 100)


def untidy_trial(kind, seed):
    rng = np.random.default_rng(seed)
    lopsided = kind in ("rare counts, 1 : 24", "skewed costs, 1 : 24")
    n_rows = 1000 if lopsided else 300
    X, told, rows, arguments = patients(n_rows, rng), {}, np.arange(n_rows), {}
    treatment = rng.permutation(n_rows) < n_rows * (0.04 if lopsided else 0.5)
    y = X[:, 0] + X[:, 3] + rng.normal(size=n_rows)
    match kind:
        case "pasted twice":
            rows = np.tile(rows, 2)
        case "a fifth pasted five times":
            rows = np.append(rows, np.tile(rows[: n_rows // 5], 4))
        case "flags only, binary, pasted twice":
            X, y, rows = 1.0 * (X > 0), 1.0 * (y > 1), np.tile(rows, 2)
        case "sorted by arm and outcome":
            rows = np.lexsort((y, treatment))
        case "one outcome of 9999":
            y[0] = 9999
        case "log-normal weights":
            told["sample_weight"] = rng.lognormal(size=n_rows)
        case "one weight of 100":
            told["sample_weight"] = np.where(rows, 1, 100)
        case "rare counts, 1 : 24":
            y = rng.poisson(1.5 * (rng.random(n_rows) < risk(X, 0.03)))
        case "skewed costs, 1 : 24":
            y = np.exp(y)
        case "15 in each arm":
            rows = np.append(np.flatnonzero(treatment)[:15], np.flatnonzero(~treatment)[:15])
        case "60 patients, 8 visits each":
            rows = np.repeat(rows[:60], 8)
            X = pd.DataFrame({"patient_id": rows, "age": X[rows, 0], "pulse": rng.normal(size=480)})
            y, treatment = y[rows] + 0.2 * rng.normal(size=480), treatment[rows]
            return claims(fit(X, y, 1 * treatment, seed, better="lower"), X)
        case "confounded, 2% events":
            X, rows = patients(1000, rng), np.arange(1000)
            treatment = rng.random(1000) < expit(X[:, 0] - 2.5)
            y, arguments = 1.0 * (rng.random(1000) < risk(X, 0.02)), {"randomized": False}
    model = fit(X[rows], y[rows], 1 * treatment[rows], seed, told, better="lower", **arguments)
    return claims(model, X)


def untidy(run):
    """The share of untidy trials with no effect in which each claim is made."""
    kinds = [
        *("tidy", "pasted twice", "a fifth pasted five times", "flags only, binary, pasted twice"),
        *("sorted by arm and outcome", "one outcome of 9999", "log-normal weights"),
        *("one weight of 100", "rare counts, 1 : 24", "skewed costs, 1 : 24", "15 in each arm"),
        *("60 patients, 8 visits each", "confounded, 2% events"),
    ]
    run(untidy_trial, {(kind,): (kind,) for kind in kinds}, ("table",), 200)


def chances(X, treatment, size):
    """The hazard of death, and the chance of a side effect. A ``size`` of 0 is no effect."""
    hazard = 0.12 * np.exp(0.7 * X[:, 0] + 0.4 * X[:, 3] - size * treatment * 0.7 * (X[:, 1] > 0))
    return hazard, expit(-3 + 0.4 * X[:, 0] + size * treatment * (0.6 + 1.2 * X[:, 4]))


def true_effects(size):
    X = patients(400_000, np.random.default_rng(0))
    (hazard, harm), (hazard_0, harm_0) = (chances(X, arm, size) for arm in (1, 0))
    gain = np.mean(np.exp(-HORIZON * hazard) - np.exp(-HORIZON * hazard_0))
    effects = {"survival": gain, "harm": np.mean(harm - harm_0)}
    return effects | {"net": WEIGHTS["survival"] * gain - WEIGHTS["harm"] * effects["harm"]}


def statin_trial(design, size, truth, seed):
    """800 patients, of whom about a third are lost before the horizon."""
    rng = np.random.default_rng(seed)
    X, arguments = patients(800, rng), {}
    share = {"1 : 7": 0.125, "confounded": 0.1 + 0.8 * expit(X[:, 0])}.get(design, 0.5)
    treatment = 1 * (rng.random(800) < share)
    hazard, harm = chances(X, treatment, size)
    loss = 0.15 * np.exp(treatment * X[:, 0]) if design == "the treated sick leave" else 0.15
    death, end = rng.exponential(1 / hazard), np.minimum(rng.exponential(1 / loss, 800), 6)
    y = pd.DataFrame({"event": death <= end, "time": np.minimum(death, end)})
    y["harm"] = rng.random(800) < harm
    arguments = {"better": {"survival": "higher", "harm": "lower"}, "outcome_weights": WEIGHTS}
    arguments |= {"randomized": False} if design == "confounded" else {}
    model = fit(X, y, treatment, seed, horizon=HORIZON, **arguments)
    found, row = {name: model.evidence_[1, name] for name in truth}, {}
    for name, evidence in found.items():
        lower, upper = evidence.average.interval(0.9)
        row[f"{name}: 90% covers"] = lower <= truth[name] <= upper
    survival, verdicts = found["survival"], model.predict_table(X[:200], 1).filter(like="verdict")
    return row | {
        "survival: bias": survival.average.value - truth["survival"],
        "Kaplan-Meier's": survival.plain_difference - truth["survival"],
        "any helps or harms": any(e.verdict in ("helps", "harms") for e in found.values()),
        "any varies": any(e.varies for e in found.values()),
        "any patient's verdict": (verdicts != "unclear").any(axis=None),
    }


def several(run):
    """A benefit, a harm and censoring: coverage of the average effects, and claims."""
    truths = {"none": (0, true_effects(0)), "both": (1, true_effects(1))}
    designs = ("1 : 1", "1 : 7", "confounded", "the treated sick leave")
    tasks = {(effects, d): (d, *truths[effects]) for effects in truths for d in designs}
    run(statin_trial, tasks, ("effects", "design"), 200)


def cohort_trial(ratio, seed):
    """Treatment multiplies a risk of about 30% by ``ratio``."""
    rng = np.random.default_rng(seed)
    X, treatment, new = patients(1000, rng), rng.integers(2, size=1000), patients(100, rng)
    truth = risk(X, 0.3) * np.where(treatment, ratio, 1)
    found = fit(X, 1.0 * (rng.random(1000) < truth), treatment, seed).cohort(new)
    lines = found.summary
    theirs = truth[found.cases["neighbor_id"]].reshape(len(lines), -1).mean(axis=1)
    own = np.outer(risk(new, 0.3), [1, ratio]).ravel()
    holds = {"its patients' risk": theirs, "the row's risk": own, "the answer": lines["predicted"]}
    return {
        name: np.mean((lines["lower"] <= v) & (v <= lines["upper"])) for name, v in holds.items()
    }


def cohorts(run):
    """What the 90% interval of an arm's cohort holds, in trials of 1,000."""
    run(cohort_trial, {("the same",): (1.0,), ("halved",): (0.5,)}, ("risk if treated",), 100)


PARTS = {part.__name__: part for part in (rare, power, untidy, several, cohorts)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--share", type=float, default=1.0, help="of the trials to run")
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--jobs", type=int, default=-1)
    given = arguments.parse_args()

    def run(trial, designs, heads, n_trials):
        rows, count = [], max(1, int(given.share * n_trials))
        for at, (names, design) in enumerate(designs.items()):
            tasks = (delayed(trial)(*design, (given.seed, at, n)) for n in range(count))
            means = pd.DataFrame(Parallel(given.jobs)(tasks)).mean().round(3)
            rows.append(dict(zip(heads, names, strict=True)) | means.to_dict())
        overall = pd.DataFrame(rows).drop(columns=list(heads)).mean().round(3)
        rows.append({heads[0]: "all"} | overall.to_dict())
        print(f"{count} trials in each row.\n")
        print_table(rows)

    for part in given.parts:
        print(f"{PARTS[part].__doc__}\n")
        PARTS[part](run)
