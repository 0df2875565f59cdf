"""Chemical shifts on the SHIFTX2 test set against three programs, and the paper's Table 1."""

import gzip
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from _common import in_fresh_process, parser, print_machine, print_table, timed
from scipy.stats import ttest_rel
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import nearwise as nw
from nearwise.shifts import ShiftPredictor, _backbone
from nearwise.shifts._chemistry import NUCLEI
from nearwise.shifts._homologues import KnownShifts
from nearwise.shifts._nucleus import fit_cases
from nearwise.shifts._pairing import matched_proteins
from nearwise.shifts._text import Skipped
from nearwise.shifts._training import TrainingProteins

PARTS = ("fit", "scores", "side-chains", "homologues", "ensembles", "time", "paper")
READY = Path(_backbone.__file__).with_name("pretrained.nw")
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
        self.published = list(proteins.index[~tested])
        self.train = list(
            proteins.index[~proteins["cluster30"].isin(proteins["cluster30"][tested])]
        )

    def structure(self, name):
        return self.folder / "structures" / f"{name}.pdb.gz"

    def of(self, names, tables=("shifts",)):
        """The structures and the shifts of these proteins."""
        shifts = pd.concat(pd.read_csv(self.folder / f"{name}.csv.gz") for name in tables)
        return list(map(self.structure, names)), shifts[shifts["protein_id"].isin(names)]


def fit_and_save(data, names, path, settings):
    warnings.simplefilter("ignore", nw.NearwiseWarning)
    tables = ["shifts", *["side_chain_shifts"] * settings.get("side_chains", False)]
    start, model = time.process_time(), ShiftPredictor(random_state=0)
    seconds, _ = timed(lambda: model.fit(*data.of(names, tables), **settings))
    processor = time.process_time() - start
    nw.save(model, path)
    shifts = sum(model.n_shifts_.values())
    return {"proteins": len(names), "shifts": shifts, "fit, s": seconds, "CPU, s": processor}


def fit(data, names, path, **settings):
    row, peak = in_fresh_process(fit_and_save, data, names, path, settings)
    print_table([settings | row | {"peak, GB": peak, "file, MB": path.stat().st_size / 1e6}])


def prediction_time(data, folder):
    """The command with the ready model, in a new process each time. The best of three."""
    import resource

    import mdtraj

    sizes = data.proteins.loc[data.test, "n_residues"].sort_values()
    name, rows = sizes.index[len(sizes) // 2], []
    text = gzip.decompress(data.structure(name).read_bytes()).decode()
    chain = data.proteins.loc[name, "chain"]
    atoms = [line for line in text.splitlines() if line.startswith("ATOM") and line[21] == chain]
    (folder / "top.pdb").write_text("\n".join([*atoms, "END", ""]))
    xyz = np.array([[float(line[at : at + 8]) for at in (30, 38, 46)] for line in atoms]) / 10
    for count in (1, 61):
        with mdtraj.open(str(folder / f"{count}.xtc"), "w") as file:
            file.write(xyz + np.random.default_rng(0).normal(0, 0.003, (count, *xyz.shape)))

    def run(*arguments):
        line = [sys.executable, "-m", "nearwise", "shifts", "predict", *map(str, arguments)]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        seconds, _ = timed(lambda: subprocess.run(line, check=True, capture_output=True))
        return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    def best(*arguments):
        return np.min([run(*arguments) for _ in range(3)], axis=0)

    for flags in ([], ["--side-chains"]):
        cold = best(data.structure(name), *flags)
        one, many = (
            best(folder / "top.pdb", "--trajectory", folder / f"{count}.xtc", *flags)
            for count in (1, 61)
        )
        labels = "cold start, s", "its CPU, s", "a further frame, s", "the frame's CPU, s"
        times = dict(zip(labels, [*cold, *(many - one) / 60], strict=True))
        rows.append({"protein": name, "residues": sizes[name], "flags": " ".join(flags)} | times)
    print_table(rows)


def predictions(model, data, names, label, **settings):
    paths, chains = map(data.structure, names), data.proteins.loc[names, "chain"]
    pairs = zip(paths, chains, strict=True)
    table = pd.concat(model.predict(path, chain=chain, **settings) for path, chain in pairs)
    table = table[table["ins_code"] == ""].drop(columns="ins_code")
    return table.rename(columns={"shift_ppm": label, "uncertainty_ppm": f"± {label}"})


def contributions(data):
    """For each nucleus the test shifts, and their contributions in ppm, which add up to a shift."""
    training, test = (
        TrainingProteins(matched_proteins(*data.of(names), None, None, Skipped()))
        for names in (data.train, data.test)
    )
    found = {}
    for nucleus in NUCLEI:
        seen, cases = training.cases(nucleus), test.cases(nucleus)
        fitted = fit_cases(training.ensemble, seen, nucleus, None).contributions
        X = fitted.of(test.ensemble.features(cases.residue, nucleus)[0].terms()).astype(float)
        X[:, fitted.kinds.index("residue type")] += seen.means[cases.kind]
        found[nucleus] = X, cases.shift
    return found


def scored_rows(data, names, tables):
    """The measured shifts that SPARTA+ predicts, beside every method's prediction."""
    peers = pd.read_csv(data.folder / "peer_predictions_test.csv.gz").rename(columns=PEERS)
    means = data.of(data.train)[1].groupby(["res_name", "atom"])["shift_ppm"].mean()
    rows = data.of(names)[1].merge(peers.dropna(subset="SPARTA+"))
    rows = rows.join(means.rename("residue-type mean"), on=["res_name", "atom"])
    rows["nucleus"] = rows["atom"].str.rstrip("23")
    for table in tables:
        rows = rows.merge(table, how="left")
    return rows


def by_nucleus(rows, values):
    """The mean for each nucleus, and for HA without glycine."""
    means = values.groupby(rows["nucleus"]).mean()[list(NUCLEI)]
    means["HA, no Gly"] = values[(rows["nucleus"] == "HA") & (rows["res_name"] != "GLY")].mean()
    return means


def scores(rows, ours):
    """``ours`` names the columns of nearwise's predictions, the main one first."""
    print(f"Predicted {rows[ours[0]].count():,} of the {len(rows):,} shifts that SPARTA+ does\n")
    methods = [*ours, *PEERS.values(), "residue-type mean"]
    rows = rows.fillna(dict.fromkeys(ours, rows["residue-type mean"]))
    rows = rows.dropna(subset=list(PEERS.values())).groupby([*RESIDUE, "nucleus"])
    rows = rows[[*methods, "shift_ppm", f"± {ours[0]}"]].mean().reset_index()
    errors = rows[methods].sub(rows["shift_ppm"], axis=0)
    rmse = pd.DataFrame({name: by_nucleus(rows, errors[name] ** 2) ** 0.5 for name in methods})
    rmse["ratio to the best program"] = rmse[ours[0]] / rmse[list(PEERS.values())].min(axis=1)
    for times in (1, 2):
        within = errors[ours[0]].abs() <= times * rows[f"± {ours[0]}"]
        rmse[f"share within {times} × uncertainty"] = by_nucleus(rows, within)
    print_table([{"": name} | dict(rmse[name].map("{:.4f}".format)) for name in rmse])


def backbone(model, data):
    """Without homologues, a full model has the weights and the answers of one with weights only."""
    used = {"full model": True, "weights only": False}
    tables = [predictions(model, data, data.test, name, homologues=used[name]) for name in used]
    scores(scored_rows(data, data.test, tables), list(used))


def homologues(model, data, path):
    """The test proteins that have a close relative in the published training set."""
    close = list(data.proteins.index[data.proteins["max_identity_to_train"] >= 0.9])
    if not path.exists():
        fit(data, data.published, path, side_chains=True)
    related = nw.load(path)
    tables = {
        "with the relative": (related, {}),
        "its shifts not lent": (related, {"homologues": False}),
        "without the relative": (model, {}),
    }
    tables = {k: predictions(own, data, close, k, **given) for k, (own, given) in tables.items()}
    # The same lending, refitted with every pair of residues at one distance.
    links = related._sequences.links(related._sequences)
    for cases in (fitted.cases for fitted in related._nuclei.values()):
        known, weight = cases.known, np.ones(len(cases.shift))
        cases.known = KnownShifts.fit(known.key, 0 * known.points, known.error, weight, links)
    with patch.object(_backbone, "_points", lambda rows, _: 0 * rows.network[:, None]):
        tables["lent without the metric"] = predictions(
            related, data, close, "lent without the metric"
        )
    scores(scored_rows(data, close, tables.values()), list(tables))


def pair_of(rows):
    """A name that the two atoms of a pair share, and no other atom of the residue."""
    name, residue = rows["atom"], rows["res_name"]
    paired = name.str.fullmatch(r"H[BGDE][23]") & ~residue.isin(["ILE", "THR", "HIS", "TRP"])
    paired |= (residue.isin(["HIS", "TRP"]) & name.str.startswith("HB")) | (name.str.len() == 4)
    paired |= residue.isin(["LEU", "VAL", "PHE", "TYR"]) & name.str.fullmatch(r"[HC][GDE][12]")
    return name.where(~paired, name.str[:-1] + "*")


def side_chains(model, data):
    """Pairs are compared in order of size, and an atom measured alone with the pair's mean."""
    tables, peers = ["side_chain_shifts"], ["SHIFTX+", "SHIFTX2"]
    training = data.of(data.published, tables)[1]
    usual = training.groupby(["res_name", "atom"])["shift_ppm"].agg(
        centre="median",
        spread=lambda own: 1.4826 * (own - own.median()).abs().median(),
        mean="mean",
    )
    measured = data.of(data.test, tables)[1]
    names = list(measured["protein_id"].unique())
    table = pd.read_csv(data.folder / "side_chain_peer_predictions_test.csv.gz")
    table = table.rename(columns=PEERS).dropna(subset=peers).join(usual, on=["res_name", "atom"])
    ours = predictions(model, data, names, "nearwise", side_chains=True, homologues=False)
    table = table.merge(ours, how="left").assign(
        pair=pair_of, found=lambda t: t["nearwise"].notna()
    )
    table = table.fillna({"nearwise": table["mean"]})
    keys, methods = [*RESIDUE, "pair"], ["nearwise", *peers]
    whole = table.groupby(keys)["atom"].transform("size") == 1 + table["pair"].str.endswith("*")
    table = table[whole]
    means = table.groupby(keys)[methods].transform("mean").add_prefix("mean ")
    rows = table.join(means).merge(measured).sort_values([*keys, "atom"], ignore_index=True)
    both, pair = rows.duplicated(keys, keep=False), rows.groupby(keys).ngroup()
    by_size = np.lexsort([rows["shift_ppm"], pair])
    for name in methods:
        rows.loc[by_size, name] = rows[name].to_numpy()[np.lexsort([rows[name], pair])]
        rows[name] = rows[name].where(both, rows[f"mean {name}"])
    kept = ~((rows["shift_ppm"] - rows["centre"]).abs() > 5 * rows["spread"])
    methyls = {"ALA": "B", "THR": "G2", "VAL": "G*", "LEU": "D*", "ILE": "G2 D1", "MET": "E"}
    methyl = pd.Series(False, rows.index)
    for residue, atoms in methyls.items():
        methyl |= (rows["res_name"] == residue) & rows["pair"].str[1:].isin(atoms.split())
    lines = []
    for label, chosen in (("all", True), ("methyls", methyl)):
        for cut, counted in (("yes", kept), ("no", True)):
            for element in "HC":
                own = rows[(rows["atom"].str[0] == element) & chosen & counted]
                errors = own[methods].sub(own["shift_ppm"], axis=0)
                within = (errors["nearwise"].abs() <= own["± nearwise"]).mean()
                lines.append(
                    {"atoms": f"{label}, {element}", "outlier cut": cut, "shifts": len(own)}
                    | dict(((errors**2).mean() ** 0.5).map("{:.3f}".format))
                    | {"predicted": f"{own['found'].mean():.4f}", "within": f"{within:.3f}"}
                )
    print_table(lines)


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
    for nucleus, (X, y) in parts.items():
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
    arguments.add_argument("--parts", nargs="+", choices=(*PARTS, "ready"), default=PARTS)
    arguments.add_argument("--model", type=Path, help="where fit keeps the model, for a later run")
    given = arguments.parse_args()
    data, asked = Data(given.data / "shifts"), set(given.parts)
    warnings.simplefilter("ignore", nw.NearwiseWarning)
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        path = given.model or Path(folder, "model.nw")
        if "ready" in asked:  # remakes the model that ships
            fit(data, data.published, READY, side_chains=True, weights_only=True)
        if "time" in asked:
            prediction_time(data, Path(folder))
        if "paper" in asked:
            paper(contributions(data))
        if asked <= {"ready", "time", "paper"}:
            return
        if "fit" in asked or not path.exists():
            fit(data, data.train, path, side_chains=True)
        model = nw.load(path)
        if "scores" in asked:
            backbone(model, data)
        if "side-chains" in asked:
            side_chains(model, data)
        if "homologues" in asked:
            homologues(model, data, path.with_suffix(".related.nw"))
        if "ensembles" in asked:
            ensembles(model, data)


if __name__ == "__main__":
    main()
