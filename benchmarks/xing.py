"""Xing's objective against a convex solver, and its speed against metric-learn's MMC."""

import cvxpy as cp
import numpy as np
from _common import best_times, geometric_mean, parser, print_machine, print_table
from _peer import add_peer_argument, fit_peer
from sklearn import datasets

import nearwise as nw

TABLES = ("iris", "wine", "breast_cancer", "digits")


def load(name, count, seed=0):
    """An unscaled table, with ``count`` random pairs of each kind."""
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    rows = np.random.default_rng(seed).permutation(np.column_stack(np.triu_indices(len(X), 1)))
    same = y[rows[:, 0]] == y[rows[:, 1]]
    return X, nw.Pairs(rows[same][:count], rows[~same][:count], n_rows=len(X))


def differences(X, pairs):
    return [X[rows[:, 0]] - X[rows[:, 1]] for rows in (pairs.similar, pairs.dissimilar)]


def objective(X, pairs, components):
    """Σ_D d ÷ √(Σ_S d²), which does not depend on the map's scale."""
    near, far = (np.linalg.norm(part @ components.T, axis=1) for part in differences(X, pairs))
    return float(far.sum() / np.linalg.norm(near))


def convex_optimum(X, pairs, diagonal):
    similar, dissimilar = differences(X / X.std(axis=0), pairs)
    width = X.shape[1]
    M = (
        cp.diag(cp.Variable(width, nonneg=True))
        if diagonal
        else cp.Variable((width,) * 2, PSD=True)
    )
    squares = np.einsum("pi,pj->pij", dissimilar, dissimilar).reshape(-1, width**2)
    spread = cp.sum(cp.multiply(similar.T @ similar / len(similar), M))
    total = cp.sum(cp.sqrt(squares @ cp.vec(M, order="C")))
    return cp.Problem(cp.Maximize(total), [spread <= 1]).solve(cp.CLARABEL) / np.sqrt(len(similar))


def against_cvxpy(name, diagonal):
    X, pairs = load(name, 300)
    metric = nw.Xing(diagonal).fit(X, pairs=pairs)
    ours, best = objective(X, pairs, metric.components_), convex_optimum(X, pairs, diagonal)
    return {
        "table": name,
        "form": "diagonal" if diagonal else "full",
        "nearwise": f"{ours:.5f}",
        "cvxpy": f"{best:.5f}",
        "shortfall": f"{1 - ours / best:.0e}",
        "certified gap": f"{metric.gap_:.0e}",
    }


def one_draw(name, python, seed):
    """Our seconds, MMC's fit, and our objective over MMC's."""
    X, pairs = load(name, 1000, seed)
    copies = X[np.vstack([pairs.similar, pairs.dissimilar])]

    def ours():
        return best_times([lambda: nw.Xing().fit(X, pairs=pairs)], 10)[0]

    before = ours()
    peer = fit_peer(python, "MMC", copies, np.repeat([1, -1], 1000), repeats=3, random_state=0)
    seconds, metric = min(before, ours(), key=lambda run: run[0])
    if peer.components is None:
        return seconds, peer, np.nan
    return seconds, peer, objective(X, pairs, metric.components_) / objective(X, pairs, peer[1])


def against_mmc(name, python, n_draws):
    seconds, peers, gains = zip(*(one_draw(name, python, s) for s in range(n_draws)), strict=True)
    theirs = np.array([peer.seconds for peer in peers])
    ratios = (theirs / seconds)[~np.isnan(theirs)]
    return {
        "table": name,
        "nearwise, ms": 1000 * float(np.median(seconds)),
        "MMC, ms": 1000 * float(np.nanmedian(theirs)),
        "times faster": geometric_mean(ratios),
        "least": float(ratios.min()),
        "most": float(ratios.max()),
        "objective over MMC's": f"{np.nanmin(gains):.3f} to {np.nanmax(gains):.3f}",
        "MMC stopped or failed": sum(peer.components is None for peer in peers),
    }


def main():
    arguments = add_peer_argument(parser(__doc__))
    arguments.add_argument("--draws", type=int, default=5, help="of the pairs")
    options = arguments.parse_args()
    print_machine()
    rows = [against_mmc(name, options.peer_python, options.draws) for name in TABLES]
    mean = geometric_mean([row["times faster"] for row in rows])
    print_table([*rows, {"table": "geometric mean", "times faster": mean}])
    print_table([against_cvxpy(name, form) for name in TABLES[:3] for form in (False, True)])


if __name__ == "__main__":
    main()
