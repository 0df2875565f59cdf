"""BenefitEstimator: its error beside two peers, its test, its intervals and real trials."""

import warnings

import numpy as np
import pandas as pd
from _common import TRIALS, geometric_mean, parser, print_machine, print_table, timed
from _trials import EFFECTS, Trial, causal_forest, covariates, simulate, two_forests
from joblib import Parallel, delayed

import nearwise as nw

TABLES = {"actg175": 1000, "abalone": 2000, "credit_g": 600}  # patients to fit
PEERS = {"two forests": two_forests, "causal forest": causal_forest}


def fit(trial, seed):
    with warnings.catch_warnings(action="ignore", category=nw.NearwiseWarning):
        model = nw.BenefitEstimator(random_state=seed, n_jobs=1)
        return model.fit(trial.X, trial.y, treatment=trial.treatment)


def each(function, tasks):
    return Parallel(-1)(delayed(function)(*task) for task in tasks)


def rmse(estimate, truth):
    return float(np.sqrt(np.mean((estimate - truth) ** 2)))


def contest(X, n_rows, name, seed):
    rng = np.random.default_rng(seed)
    trial = simulate(X, EFFECTS[name], n_rows, rng, confounded="confounded" in name)
    seconds, model = timed(fit, trial, seed[-1])
    truth, (low, high) = trial.effect_new, model.predict_interval(trial.X_new).T
    row = {"effect": name, "nearwise": rmse(model.predict(trial.X_new), truth)}
    row |= {"coverage": np.mean((low <= truth) & (truth <= high)), "width": np.mean(high - low)}
    row |= {"varies": model.evidence_[1].varies, "nearwise s": seconds}
    for peer, estimate in PEERS.items():
        row[f"{peer} s"], effects = timed(estimate, trial)
        row[peer] = rmse(effects, truth)
    return row


def accuracy(data, share, seed):
    """Root mean square error of the effect on new patients, in noise standard deviations."""
    tables = [(covariates(data, name), n_rows) for name, n_rows in TABLES.items()]
    tasks = [(*table, name) for table in tables for name in EFFECTS]
    tasks = tasks[: max(1, int(share * len(tasks)))]
    rows = pd.DataFrame(each(contest, [(*task, (seed, at)) for at, task in enumerate(tasks)]))
    how = dict.fromkeys(["nearwise", *PEERS], geometric_mean)
    how |= dict.fromkeys(["varies", "coverage", "width"], "mean")
    table = rows.groupby("effect", sort=False).agg(how)
    table.loc["all"] = rows.assign(effect="all").groupby("effect").agg(how).iloc[0]
    print_table(table.round(3).reset_index().to_dict("records"))
    varied = rows[~rows["effect"].str.contains("constant")]
    print_table(
        [
            {
                "peer": peer,
                "error ratio": geometric_mean(rows["nearwise"] / rows[peer]),
                "where the effect varies": geometric_mean(varied["nearwise"] / varied[peer]),
                "wins": f"{(rows['nearwise'] < rows[peer]).sum()} of {len(rows)}",
                "median seconds, ours": rows["nearwise s"].median(),
                "the peer's": rows[f"{peer} s"].median(),
            }
            for peer in PEERS
        ]
    )


def tested(X, n_rows, effect, options, seed):
    trial = simulate(X, effect, n_rows, np.random.default_rng(seed), **options)
    evidence = fit(trial, seed[-1]).evidence_[1]
    return (
        evidence.varies,
        evidence.average.lower <= trial.effect_new.mean() <= evidence.average.upper,
    )


def level(data, share, seed):
    """1,000 trials of 200 patients, in which all gain the same."""
    X = covariates(data, "actg175")
    designs = {
        "numeric": {},
        "numeric, a quarter treated": {"treated": 0.25},
        "numeric, confounded": {"confounded": True},
        "binary": {"binary": True},
    }
    results = {}
    for at, (name, options) in enumerate(designs.items()):
        gain = 0.2 if name == "binary" else 0.5
        task = X, 200, lambda z, gain=gain: np.full(len(z[0]), gain), options
        results[name] = each(tested, [(*task, (seed, at, n)) for n in range(int(250 * share))])
    results["all"] = np.concatenate(list(results.values()))
    names = "test fires", "average's interval holds the truth"
    print_table(
        [
            {"trial": name, "count": len(rows), **dict(zip(names, np.mean(rows, 0), strict=True))}
            for name, rows in results.items()
        ]
    )


def power(data, share, seed):
    """100 trials of 2,000 patients, half of whom gain one noise standard deviation."""
    task = covariates(data, "actg175"), 2000, lambda z: 1.0 * (z[0] > np.median(z[0])), {}
    results = each(tested, [(*task, (seed, n)) for n in range(int(100 * share))])
    print_table([{"trials": len(results), "test fires": np.mean(results, axis=0)[0]}])


def saved(seed):
    X, y, treatment, effect = nw.datasets.make_sepsis(3000, trial=True, random_state=seed)
    X, new = X.to_numpy(), effect[1000:]
    trial = Trial(X[:1000], y[:1000], treatment[:1000], X[1000:], new)
    model = fit(trial, seed)
    low, high = model.predict_interval(trial.X_new).T
    policies = {"all": 1, "by the estimate": model.recommend(trial.X_new)}
    policies |= {"by two forests": two_forests(trial) > 0, "by the true effect": new > 0}
    lives = {name: 1000 * np.mean(new * chosen) for name, chosen in policies.items()}
    claimed = 1000 * model.evidence_[1].gain_over_none.value
    return lives | {"claimed": claimed, "own effect covered": np.mean((low <= new) & (new <= high))}


def sepsis(data, share, seed):
    """Lives saved in 1,000 new patients, over treating none, after a trial of 1,000."""
    rows = pd.DataFrame(each(saved, [(seed + n,) for n in range(max(1, int(10 * share)))]))
    print_table(rows.agg(["mean", "min", "max"]).reset_index(names="").to_dict("records"))
    wins = (rows["by the estimate"] > rows["all"].clip(lower=0)).sum()
    print(f"Better than both all and none in {wins} of {len(rows)} trials.\n")


def real(data, share, seed):
    """The two real trials, with the defaults."""
    rows = []
    for name in TRIALS:
        table = nw.read_table(data / "tables" / f"{name}.csv.gz")
        y, treatment = table.pop("target"), table.pop("treatment")
        model = nw.BenefitEstimator(random_state=seed).fit(table, y, treatment=treatment)
        found = model.evidence_[1]
        rows.append(
            {
                "trial": name,
                "plain difference": found.plain_difference,
                "average effect": str(found.average),
                "p of variation": found.p_value,
            }
        )
    print_table(rows)


def colon(data, share, seed):
    """A real trial with censored times: the gain in five-year survival over observation."""
    table = nw.read_table(data / "everyday" / "colon_cancer.csv.gz").drop(columns="split")
    y, treatment = table[["event", "time"]], table["rx"]
    model = nw.BenefitEstimator(control="Obs", horizon=1825, randomized=True, random_state=seed)
    model.fit(table.drop(columns=["event", "time", "rx"]), y, treatment=treatment)
    print_table(
        [
            {
                "treatment": name,
                "Kaplan-Meier": f"{found.mean_treated:.3f} against {found.mean_control:.3f}",
                "average effect": str(found.average),
                "verdict": found.verdict,
                "p of variation": found.p_value,
            }
            for name, found in model.evidence_.items()
        ]
    )


PARTS = {part.__name__: part for part in (accuracy, level, power, sepsis, real, colon)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--share", type=float, default=1.0, help="of the trials to run")
    arguments.add_argument("--seed", type=int, default=0)
    given = arguments.parse_args()
    print_machine()
    for part in given.parts:
        print(f"{PARTS[part].__doc__}\n")
        PARTS[part](given.data, given.share, given.seed)
