"""Format 1's models of benefit."""

from typing import Any

import numpy as np

from nearwise._io.model_tree import Part
from nearwise._io.upgrades.format_1.shared import Old, Plain, Special, records, take, user

PLAIN: Plain = {
    "Shapes": ("basis-functions", "columns knots polynomials", {}),
    "Terms": ("sparse-regression", "shapes factors coefficients", {}),
    "Scaler": ("tail-scaler", "mean scale", {"tail": 3.0}),
    "Outcomes": ("outcome-models", "models binary", {}),
    "Propensities": ("propensity-models", "models", {}),
    "Trend": ("first-stage", "outcomes effects", {}),
    "ResponseMetric": ("response-metric", "scaler trend>first_stage columns centre scale", {}),
    "Surface": (
        "nystroem-process",
        "landmarks reach>length_scale centre mean coefficients doubt>covariance_root",
        {},
    ),
    "Effects": (
        "effects",
        "trend>first_stage surfaces>processes fold_trends>fold_stages unit most",
        {"neighborhood": 0.25},
    ),
    "Estimate": ("interval-estimate", "value error lower upper", {"noise": None, "most": np.inf}),
    "Evidence": (
        "evidence",
        "treated control n_treated n_control mean_treated mean_control average p_value varies "
        "outcome_if_none outcome_if_all outcome_if_chosen share_chosen gain_over_none "
        "gain_over_all uplift subgroups profiles thin_overlap",
        {"outcome": None, "n_tests": 1},
    ),
    "Support": ("support", "propensities shares low high", {}),
}


def _benefit(old: Old, _: Any) -> dict[str, Any]:
    own = "control_ treatments_ evidence_ feature_importances_ _patients _scaler _support _effects"
    new, table = user(old, own)
    kept = records(table, new["roles"], new["patients"].fields["n_table_rows"])
    endpoint = {
        "name": "outcome",
        "protocol": Part(
            "protocol", take(old, "_better _event") | {"horizon": None, "cautions": []}
        ),
        "map": new["map"],
        "effects": new.pop("effects"),
        "evidence": list(new.pop("evidence").values()),
    }
    added = {"endpoints": [Part("endpoint", endpoint)], "net": None, "records": kept}
    return new | take(old, "_design") | added


def _patients(old: Old, _: Any) -> dict[str, Any]:
    new = take(old, "points rows arm y groups n_table_rows")
    return new | {"y": new["y"][:, None], "times": np.full((len(new["y"]), 1), np.nan)}


SPECIAL: Special = {
    "BenefitEstimator": ("BenefitEstimator", _benefit),
    "Patients": ("patients", _patients),
}
