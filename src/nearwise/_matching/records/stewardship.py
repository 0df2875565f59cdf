"""What a register needs from run to run: lasting numbers, and one row for each entity."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise._matching.records.fields import Field
from nearwise._utils.messages import listing
from nearwise._utils.types import Array


def renumbered(
    labels: Array, previous: Any, ids: Array | None, source: Any
) -> tuple[Array, dict[str, int]]:
    """Entities under their earlier numbers, and how many were merged, split and new.

    An earlier number goes to the entity that has most of its rows, and a merged entity takes the
    number that most of its rows had. The others get numbers above all the earlier ones.
    """
    earlier = pd.Series(previous).dropna()
    numbers = pd.to_numeric(earlier, errors="coerce")
    if len(odd := earlier[~(numbers % 1 == 0)]):
        raise ValueError(f"Earlier entities must be whole numbers, not {listing(odd.unique())}.")
    names = np.arange(len(labels)) if ids is None or not isinstance(previous, pd.Series) else ids
    has_source = numbers.index.nlevels > 1
    rows = pd.MultiIndex.from_arrays([source, names]) if has_source else pd.Index(names)
    if not (rows.is_unique and numbers.index.is_unique):
        raise ValueError("An ID stands on several rows, so their earlier entities are not known.")
    both = pd.DataFrame({"then": numbers.reindex(rows).to_numpy(), "now": labels})
    shared = both.query("then >= 0").astype(int).groupby(["then", "now"], as_index=False).size()
    if len(numbers) and not len(shared):
        raise ValueError("No row has an earlier entity. Were those numbered under the same IDs?")
    number, taken = np.full(labels.max() + 1, -1), set()
    for old, own, _ in shared.sort_values("size", ascending=False, kind="stable").to_numpy():
        if number[own] < 0 and old not in taken:
            number[own] = old
            taken.add(old)
    number[number < 0] = numbers.to_numpy(int).max(initial=-1) + 1 + np.arange((number < 0).sum())
    n_merges, n_splits = (int((shared[own].value_counts() > 1).sum()) for own in ("now", "then"))
    n_new = len(number) - shared["now"].nunique()
    return number[labels], {"n_merges": n_merges, "n_splits": n_splits, "n_new": n_new}


def merged_rows(
    frame: pd.DataFrame, fields: list[Field], labels: Array, names: Array
) -> pd.DataFrame:
    """For each entity and column: its commonest value or, among equals, the first; and its row."""
    entities, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    compared, parts = {field.name: field for field in fields}, []
    for name, cells in frame.reset_index(drop=True).items():
        codes = pd.factorize(cells.astype(str).where(cells.notna()))[0]
        if field := compared.get(name):  # its spellings are one, and its placeholders gaps
            codes = np.where((field.texts != "")[field.codes], field.codes, -1)
        rows = np.flatnonzero(codes >= 0)
        values = pd.factorize(own[rows] * (codes.max() + 1) + codes[rows])[0]
        rows = rows[np.lexsort((-np.bincount(values)[values], own[rows]))]
        rows = rows[np.diff(own[rows], prepend=-1) > 0]
        chosen = cells.iloc[rows].set_axis(own[rows])
        parts += [chosen.convert_dtypes() if chosen.dtype.kind in "iub" else chosen]
        parts += [pd.Series(pd.array(names[rows]), own[rows], name=f"{name} (from)")]
    head = pd.DataFrame({"entity": entities, "n_rows": sizes})
    return head.join(pd.concat(parts, axis=1).rename(columns={n: f"{n} (input)" for n in head}))
