"""docs/limits.md states the limits that the code has."""

import re
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nearwise as nw

PAGE = Path(__file__).parents[1] / "docs" / "limits.md"
UNITS = {" GB": 2**30, " MB": 2**20, None: 1}
# How a row of the page begins, and the constant that it states.
STATED = {
    "a table that is read whole": "_io.reading.limits:MAX_WHOLE_BYTES",
    "compressed text": "_io.reading.limits:MAX_PACKING",
    "JSON records": "_io.reading.limits:MAX_JSON_BYTES",
    "a workbook": "_io.reading.limits:MAX_WORKBOOK_BYTES",
    "a sheet's cells": "_io.reading.limits:MAX_SHEET_CELLS",
    "those cells": "_io.reading.limits:MAX_SPREAD",
    "columns in a file": "_io.reading.limits:MAX_COLUMNS",
    "characters in one row": "_io.reading.limits:MAX_ROW_CHARACTERS",
    "pixels of an image": "_columns.image_files:MAX_PIXELS",
    "files in a folder": "_io.reading.images:MAX_IMAGES",
    "characters of a cell on": "_pages.judge.cards:MOST_CHARACTERS",
    "rows of a written": "_io.table_writer:SHEET_ROWS",
    "columns of a written": "_io.table_writer:SHEET_COLUMNS",
    "categories in all": "_columns.encoder:MAX_CATEGORIES",
    "levels of one column": "_columns.parsing.text:MAX_LEVELS",
    "options ticked": "_columns.parsing.ticks:MAX_OPTIONS",
    "cells after encoding": "_columns.encoder:MAX_CELLS",
    "rows × classes": "_prediction.classifier:MAX_CLASS_CELLS",
    "competing causes": "_supervision.targets.statuses:_MOST_CAUSES",
    "rows × times": "_prediction.survival.estimator:_MOST_CURVE_CELLS",
    "rows × similar cases": "_cases.similar:MAX_LINES",
    "cases in a cohort": "_pages.explore.explorer:MOST_CASES",
    "columns in the explorer": "_pages.explore.people:MOST_FIELDS",
    "cells of a history": "_history.summary:MAX_CELLS",
    "characters of a free text": "_columns.ngrams:LONGEST",
    "rows that the ensemble": "_ensemble.settings:_MOST_ROWS",
    "outcomes of a treatment": "_benefit.outcomes:MAX_OUTCOMES",
    "a model file, unpacked": "_io.model_file:MAX_BYTES",
    "its JSON": "_io.model_file:MAX_JSON_BYTES",
    "a model file that unpacks": "_io.model_file:MAX_PACKING",
    "inputs × outputs": "_io.linear_map:MAX_ENTRIES",
    "inputs or outputs": "_io.export:MAX_PGVECTOR_WIDTH",
    "columns for a diagonal": "_metrics.base:MAX_WEIGHED_COLUMNS",
    "columns for a full": "_math.standardisation:MAX_DIRECT_COLUMNS",
    "cells that one linear": "_math.standardisation:MAX_CELLS",
    "rows for a learner": "_metrics.linear.inputs:MAX_SEARCHED_ROWS",
    "landmarks": "_metrics.kernel.estimator:MAX_LANDMARKS",
    "rows that a metric for search": "_metrics.auto.search:MOST_ROWS",
    "rows that `search": "_search.index:MAX_EXACT_ROWS",
    "clusters that are asked": "_clustering.estimator:MOST_CLUSTERS",
    "clusters that are found": "_clustering.count:MOST_FOUND",
    "pairs suggested": "_matching.suggestions:MOST_PAIRS",
    "columns that matching": "_matching.records.fields:MOST_FIELDS",
    "characters of a cell that": "_matching.records.fields:MOST_CHARACTERS",
    "judged pairs that a matcher": "_matching.records.learning:MOST_LEARNED",
    "doubtful pairs": "_matching.records.resolution:MOST_REVIEWED",
    "subgroups": "_evaluation.validation:MAX_SUBGROUPS",
    "codes that": "_history.summary:MAX_CODES",
    "arms": "_benefit.study:MAX_ARMS",
    "encoded columns": "_benefit.design:MAX_COLUMNS",
    "encoded cells": "_benefit.design:MAX_CELLS",
    "a structure": "shifts._text:MAX_BYTES",
    "residues": "shifts._sequences:MAX_RESIDUES",
    "rows that `nearwise compare": "_evaluation.compare:MAX_ROWS",
    "cells that a model keeps": "_cases.records:MOST_CELLS",
    "columns that a model keeps": "_cases.records:MOST_COLUMNS",
}


@pytest.mark.parametrize("row", STATED)
def test_the_page_states_the_codes_limit(row):
    pattern = rf"(?m)^\| {re.escape(row)}[^|]*\| ([\d,]+)( [GM]B)?"
    number, unit = re.search(pattern, PAGE.read_text("utf-8")).groups()
    assert int(number.replace(",", "")) * UNITS[unit] == resolve_name(f"nearwise.{STATED[row]}")


@pytest.mark.parametrize(
    "form", [np.array, pd.DataFrame, sparse.csr_array, lambda X: X.astype(str)]
)
def test_the_default_model_refuses_a_number_past_the_limit(form):
    X, y = np.random.default_rng(0).normal(size=(12, 2)), [0, 1] * 6
    model = nw.MetricClassifier(nw.Covariance()).fit(X, y)
    X[3, 1], X[4, 0] = -1e150, np.nan
    for use in (model.predict, lambda X: nw.MetricClassifier().fit(X, y)):
        with pytest.raises(ValueError, match=r"1' holds -1e\+150, beyond 1e\+140, in row 3"):
            use(form(X))
