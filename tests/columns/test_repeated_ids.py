"""Which column is the group."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise._columns.repeated_ids import find_group, names_a_person_or_thing

OWNER = np.repeat(np.arange(100), 5)


def _group(X, y, **options):
    return find_group(pd.DataFrame(X), y, None, options).column


@pytest.mark.parametrize(
    "name",
    [
        "patient_id",
        "CustomerNo",
        "USUBJID",
        "PATID",
        "subject",
        "patient_nbr",
        "AccountNumber",
        "MRN",
        "eid",
        "id",
    ],
)
def test_names_of_ids(name):
    assert names_a_person_or_thing(name)


@pytest.mark.parametrize(
    "name",
    [
        "visit_no",
        "education-num",
        "number_of_children",
        "patients",
        "paid",
        "grid",
        "admission_type_id",
        "store",
    ],
)
def test_other_names(name):
    assert not names_a_person_or_thing(name)


def _outcomes():
    rng = np.random.default_rng(0)
    coin, level, noise = rng.random(100)[OWNER] < 0.5, rng.normal(size=100)[OWNER], rng.random(500)
    spells = pd.DataFrame({"time": noise + 1, "event": noise < 0.1, "entry": noise})
    shared = {
        "coin": np.where(coin, "died", "lived"),
        "nearly": coin ^ (noise < 0.03),
        "rare": level > 1.8,
        "gaps": np.where(noise < 0.3, np.nan, coin),
        "number": np.exp(5 * (level + noise / 5)),
        "one of two": np.column_stack([noise, level]),
        "durations": np.rec.fromarrays([coin, noise], names="event,time"),
        "spells": spells,
    }
    varied = {
        "ratings": np.round(level + 4 * noise),
        "rare by chance": noise < 0.02,
        "constant": np.zeros(500),
        "recurrent": spells.drop(columns="entry"),
    }
    return [pytest.param(y, name in shared, id=name) for name, y in (shared | varied).items()]


@pytest.mark.parametrize(("y", "is_shared"), _outcomes())
@pytest.mark.parametrize("ids", [OWNER, [f"P{at}" if at else None for at in OWNER]])
@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_an_id_is_the_group_where_its_rows_share_their_outcome(ids, y, is_shared):
    X = {"age": OWNER % 7, "CustomerNo": ids}
    assert _group(X, y) == ("CustomerNo" if is_shared else None)
    assert _group(X, y, categorical=["CustomerNo"]) is None
    assert _group(X, None) == "CustomerNo"


def test_the_widest_of_nested_ids_is_the_group_and_one_line_says_so():
    X = {"patient_id": OWNER, "household_id": OWNER // 2, "site_id": np.arange(500) % 9}
    with pytest.warns(nw.NearwiseWarning, match=r"categorical=\['household_id'\] undoes"):
        assert _group(X, OWNER // 2 % 2) == "household_id"
    with pytest.warns(nw.NearwiseWarning):
        assert _group(X, None) == "patient_id"
