"""Chemical shifts on the SHIFTX2 test set against three programs, and the paper's Table 1."""

import gzip
import re
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _common import best_times, in_fresh_process, parser, print_machine, print_table, timed
from scipy.stats import ttest_rel
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import nearwise as nw
from nearwise.shifts import ShiftPredictor
from nearwise.shifts._chemistry import NUCLEI
from nearwise.shifts._text import Skipped
from nearwise.shifts._training import TrainingProteins

PARTS = ("fit", "time", "scores", "ensembles", "paper", "memory")
PEERS = {"sparta_plus": "SPARTA+", "shiftx_plus": "SHIFTX+", "shiftx2": "SHIFTX2"}
RESIDUE = ["protein_id", "chain", "res_num", "res_name"]
ENSEMBLES = {"1pqx.cif.gz": "bmr5844.str", "2jr2.pdb.gz": "bmr15317.str"}


class Data:
    """The training proteins are those that share no 30% cluster with a test protein."""

    def __init__(self, folder):
        self.folder = folder
        self.proteins = proteins = pd.read_csv(folder / "proteins.csv", index_col="id")
        tested = proteins["split"] == "test"
        self.test = list(proteins.index[tested])
        self.train = list(
            proteins.index[~proteins["cluster30"].isin(proteins["cluster30"][tested])]
        )

    def structure(self, name):
        return self.folder / "structures" / f"{name}.pdb.gz"

    def of(self, names):
        """The structures and the shifts of these proteins."""
        shifts = pd.read_csv(self.folder / "shifts.csv.gz")
        return list(map(self.structure, names)), shifts[shifts["protein_id"].isin(names)]


def fit_and_save(data, names, path):
    warnings.simplefilter("ignore", nw.NearwiseWarning)
    start = time.process_time()
    seconds, model = timed(ShiftPredictor(random_state=0).fit, *data.of(names))
    processor = time.process_time() - start
    nw.save(model, path)
    shifts = sum(model.n_shifts_.values())
    return {"proteins": len(names), "shifts": shifts, "fit, s": seconds, "CPU, s": processor}


def fit(data, names, path):
    row, peak = in_fresh_process(fit_and_save, data, names, path)
    print_table([row | {"peak, GB": peak, "file, MB": path.stat().st_size / 1e6}])


def prediction_time(data, path):
    sizes = data.proteins.loc[data.test, "n_residues"].sort_values()
    name = sizes.index[len(sizes) // 2]
    loading, model = timed(nw.load, path)
    chain = data.proteins.loc[name, "chain"]
    ((seconds, _),) = best_times([lambda: model.predict(data.structure(name), chain=chain)])
    print_table(
        [{"protein": name, "residues": sizes[name], "load, s": loading, "predict, s": seconds}]
    )


def without_hydrogens(path, folder):
    lines = gzip.decompress(path.read_bytes()).decode(errors="replace").splitlines()
    kept = [line for line in lines if not re.match(r"(ATOM  |HETATM|ANISOU).{70} [HD]", line)]
    if len(kept) == len(lines):
        raise ValueError(f"{path} has no hydrogen to remove.")
    (folder / path.stem).write_text("\n".join([*kept, ""]))
    return folder / path.stem


def predictions(model, data, paths):
    chains = data.proteins.loc[data.test, "chain"]
    return pd.concat(model.predict(p, chain=chain) for p, chain in zip(paths, chains, strict=True))


def contributions(model, data):
    """For each nucleus the test shifts, and their contributions in ppm, which add up to a shift."""
    test, found = TrainingProteins.read(*data.of(data.test), None, Skipped()), {}
    for nucleus, fitted in model._nuclei.items():
        cases = test.cases(nucleus)
        features, _ = test.ensemble.features(cases.residue, nucleus)
        X = fitted.contributions.of(features.terms()).astype(float)
        X[:, fitted.contributions.kinds.index("residue type")] += fitted.means[cases.kind]
        found[nucleus] = test.ensemble.residues.loc[cases.residue, RESIDUE], X, cases.shift
    return found


def scored_rows(model, data, parts, folder):
    """The measured test shifts that SPARTA+ predicts, beside every method's prediction."""
    paths, rows = data.of(data.test)
    peers = pd.read_csv(data.folder / "peer_predictions_test.csv.gz").rename(columns=PEERS)
    means = data.of(data.train)[1].groupby(["res_name", "atom"])["shift_ppm"].mean()
    rows = rows.merge(peers.dropna(subset="SPARTA+"))
    rows = rows.join(means.rename("residue-type mean"), on=["res_name", "atom"])
    ours = predictions(model, data, paths).rename(columns={"shift_ppm": "nearwise"})
    bare = predictions(model, data, [without_hydrogens(path, folder) for path in paths])
    bare = bare.rename(columns={"shift_ppm": "hydrogens removed"}).drop(columns="uncertainty_ppm")
    sums = pd.concat(
        residues.assign(nucleus=nucleus, **{"contributions alone": X.sum(axis=1)})
        for nucleus, (residues, X, _) in parts.items()
    )
    rows["nucleus"] = rows["atom"].str.rstrip("23")
    for table in (ours, bare):
        rows = rows.merge(table[table["ins_code"] == ""].drop(columns="ins_code"), how="left")
    return rows.merge(sums, how="left")


def by_nucleus(rows, values):
    """The mean for each nucleus, and for HA without glycine."""
    means = values.groupby(rows["nucleus"]).mean()[list(NUCLEI)]
    means["HA, no Gly"] = values[(rows["nucleus"] == "HA") & (rows["res_name"] != "GLY")].mean()
    return means


def scores(rows):
    print(f"Predicted {rows['nearwise'].count():,} of the {len(rows):,} shifts that SPARTA+ does\n")
    ours = ["nearwise", "hydrogens removed", "contributions alone"]
    methods = [*ours, *PEERS.values(), "residue-type mean"]
    rows = rows.fillna(dict.fromkeys(ours, rows["residue-type mean"]))
    rows = rows.dropna(subset=list(PEERS.values())).groupby([*RESIDUE, "nucleus"])
    rows = rows[[*methods, "shift_ppm", "uncertainty_ppm"]].mean().reset_index()
    errors = rows[methods].sub(rows["shift_ppm"], axis=0)
    rmse = pd.DataFrame({name: by_nucleus(rows, errors[name] ** 2) ** 0.5 for name in methods})
    rmse["ratio to the best program"] = rmse["nearwise"] / rmse[list(PEERS.values())].min(axis=1)
    for times in (1, 2):
        within = errors["nearwise"].abs() <= times * rows["uncertainty_ppm"]
        rmse[f"share within {times} × uncertainty"] = by_nucleus(rows, within)
    print_table([{"": name} | dict(rmse[name].map("{:.3f}".format)) for name in rmse])


def ensembles(model, data):
    """NMR structures, against their shifts as BMRB has them."""
    rows, raw = [], data.folder / "raw"
    for structure, shifts in ENSEMBLES.items():
        for label, number in (("the first", 1), ("all", None)):
            found = model.evaluate(raw / structure, raw / shifts, conformer=number).scores
            rmse = found.set_index("nucleus")["corrected_rmse_ppm"].map("{:.3f}".format)
            rows.append({"structure": structure, "models": label} | dict(rmse))
    print_table(rows)


def partition_errors(X, y, seed):
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = order[:1000], order[1000:]
    metrics = {
        "Euclidean": FunctionTransformer(),
        "standardised": StandardScaler(),
        "Xing": nw.Xing(target="numbers", random_state=seed),
        "RandomMetric": nw.RandomMetric(target="numbers", random_state=seed),
        "literal": nw.RandomMetric(literal=True, target="numbers", random_state=seed),
    }
    errors = {"sum": X[test].sum(axis=1) - y[test]}
    for name, metric in metrics.items():
        points = metric.fit(X[train], y[train]).transform(X)
        vote = KNeighborsRegressor(5, algorithm="brute").fit(points[train], y[train])
        errors[name] = vote.predict(points[test]) - y[test]
    return {name: np.sqrt(np.mean(each**2)) for name, each in errors.items()}


def paper(parts):
    """1,000 training instances, 5 neighbours, 20 partitions."""
    rows = []
    for nucleus, (_, X, y) in parts.items():
        runs = pd.DataFrame(partition_errors(X, y, seed) for seed in range(20))
        rows.append(
            {"nucleus": nucleus, "instances": len(y), "mean": f"{y.mean():.2f}"}
            | dict(runs.mean().map("{:.3f}".format))
            | {"RandomMetric beats Xing": f"{(runs['RandomMetric'] < runs['Xing']).sum()} of 20"}
            | {"p": f"{ttest_rel(runs['RandomMetric'], runs['Xing']).pvalue:.1g}"}
        )
    print_table(rows)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments.add_argument("--model", type=Path, help="where fit keeps the model, for a later run")
    given = arguments.parse_args()
    data, asked = Data(given.data / "shifts"), set(given.parts)
    warnings.simplefilter("ignore", nw.NearwiseWarning)
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        path = given.model or Path(folder, "model.nw")
        if "fit" in asked or (asked != {"memory"} and not path.exists()):
            fit(data, data.train, path)
        if "time" in asked:
            prediction_time(data, path)
        if "ensembles" in asked:
            ensembles(nw.load(path), data)
        if asked & {"scores", "paper"}:
            model = nw.load(path)
            parts = contributions(model, data)
            if "scores" in asked:
                scores(scored_rows(model, data, parts, Path(folder)))
            if "paper" in asked:
                paper(parts)
        if "memory" in asked:
            fit(data, list(data.proteins.index), Path(folder, "whole.nw"))


if __name__ == "__main__":
    main()
