"""What the benchmarks share: arguments, the tables and their splits, timing and printing."""

import argparse
import platform
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_info

REGRESSION = (
    "abalone",
    "airfoil",
    "california_housing",
    "casp_protein",
    "concrete",
    "cpu_act",
    "energy",
    "kin8nm",
    "power_plant",
    "wine_quality_white",
)
TRIALS = ("actg175", "indo_rct")


def parser(description):
    """An argument parser that has --data."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, default=Path("../shared/data"))
    return arguments


def table_names(data):
    """The 33 prediction tables."""
    names = (path.name.removesuffix(".csv.gz") for path in (data / "tables").glob("*.csv.gz"))
    return sorted(name for name in names if name not in TRIALS)


def split(data, name, seed=0, most=3000):
    """X_train, y_train, X_test, y_test: no duplicates, 70% to train, each part cut to ``most``."""
    table = pd.read_csv(data / "tables" / f"{name}.csv.gz").drop_duplicates()
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))]
    cut = int(0.7 * len(table))
    parts = table.iloc[:cut].iloc[:most], table.iloc[cut:].iloc[:most]
    return [x for part in parts for x in (part.drop(columns="target"), part["target"].to_numpy())]


def large_table(n_rows, seed=0):
    """X as float32, and y: 50 columns, 15 of them informative, and 5 classes of 4 clusters."""
    X, y = make_classification(
        n_rows, 50, n_informative=15, n_classes=5, n_clusters_per_class=4, random_state=seed
    )
    return X.astype(np.float32), y


def peer_encoder(frame):
    """What the peers get: numbers median-filled and standardised, text one-hot."""
    numbers = list(frame.select_dtypes("number"))
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            [name for name in frame if name not in numbers],
        ),
    )


def numeric_split(data, name, seed=0, most=3000):
    """As ``split``, with the columns encoded as the peers get them."""
    X, y, X_test, y_test = split(data, name, seed, most)
    encoder = peer_encoder(X).fit(X)
    return encoder.transform(X), y, encoder.transform(X_test), y_test


def error(name, truth, predicted):
    """The share misclassified, or RMSE over the target's standard deviation."""
    if name in REGRESSION:
        return float(np.sqrt(np.mean((truth - predicted) ** 2)) / truth.std())
    return float(np.mean(truth != predicted))


def task_error(task, model, X, y):
    """TabArena's error: 1 − AUC for two classes, log loss for more, and RMSE for numbers."""
    if task == "regression":
        return float(np.sqrt(np.mean((np.asarray(y) - model.predict(X)) ** 2)))
    chances = model.predict_proba(X)
    if task == "binary":
        return float(1 - roc_auc_score(np.asarray(y) == model.classes_[1], chances[:, 1]))
    return float(log_loss(y, chances, labels=model.classes_))


def boosting(numbers, frame):
    """scikit-learn's boosting, given gaps as they are and told which columns are categories."""
    kind = HistGradientBoostingRegressor if numbers else HistGradientBoostingClassifier
    if isinstance(frame, np.ndarray):
        return kind(random_state=0)
    types = dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category")
    return make_pipeline(FunctionTransformer(lambda X: X.astype(types)), kind(random_state=0))


def catboost(numbers, frame, **settings):
    """CatBoost's defaults, told which columns are categories. Give it ``with_text(frame)``."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if numbers else CatBoostClassifier
    categories = list(frame.select_dtypes(exclude=["number", "bool"]))
    return kind(verbose=False, allow_writing_files=False, cat_features=categories, **settings)


def with_text(frame):
    """Categories as text, a gap being one more, as CatBoost asks. Numbers keep their gaps."""
    names = frame.select_dtypes(exclude=["number", "bool"])
    return frame.assign(**{name: frame[name].astype(object).map(str) for name in names})


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def error_ratio(ours, theirs):
    """The geometric mean of (ours + 0.005) / (theirs + 0.005)."""
    return geometric_mean((np.asarray(ours) + 0.005) / (np.asarray(theirs) + 0.005))


def timed(function, *arguments, **keywords):
    """Seconds taken, and the result."""
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result


def best_times(functions, repeats=3):
    """Each function's best (seconds, result) over interleaved runs."""
    runs = [[timed(function) for function in functions] for _ in range(repeats)]
    return [min(column, key=lambda run: run[0]) for column in zip(*runs, strict=True)]


def matmul_rate():
    """The machine's float32 matrix-product rate at the current thread count, in flop/s."""
    square = np.ones((2048, 2048), dtype=np.float32)
    return 2 * 2048**3 / best_times([lambda: square @ square], 5)[0][0]


def in_fresh_process(function, *arguments):
    """The function's result in a new process, and that process's peak memory in GB."""
    with ProcessPoolExecutor(1, mp_context=get_context("forkserver")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    result = function(*arguments)
    unit = 1 if platform.system() == "Darwin" else 1024
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def print_table(rows):
    """Print dictionaries as a Markdown table."""

    def cell(value):
        if not isinstance(value, float):
            return "" if value is None else str(value)
        return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([cell(row.get(n)) for n in names] for row in rows)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def print_machine():
    """Print the BLAS kernel and thread count."""
    blas = next(library for library in threadpool_info() if library["user_api"] == "blas")
    print(
        f"{platform.machine()}, {blas['internal_api']} {blas['version']}, "
        f"{blas.get('architecture')} kernel, {blas['num_threads']} thread(s)\n"
    )
