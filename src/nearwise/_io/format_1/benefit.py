"""Format 1's models of benefit."""

from typing import Any

from nearwise._io.format_1.shared import Old, Plain, Special, records, take, user
from nearwise._io.model_tree import Part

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
    "Estimate": ("interval-estimate", "value error lower upper", {}),
    "Evidence": (
        "evidence",
        "treated control n_treated n_control mean_treated mean_control average p_value varies "
        "outcome_if_none outcome_if_all outcome_if_chosen share_chosen gain_over_none "
        "gain_over_all uplift subgroups profiles thin_overlap",
        {},
    ),
    "Patients": ("patients", "points rows arm y groups n_table_rows", {}),
    "Support": ("support", "propensities shares low high", {}),
}


def _benefit(old: Old, _: Any) -> dict[str, Any]:
    own = "control_ treatments_ evidence_ feature_importances_ _patients _scaler _support _effects"
    new, table = user(old, own)
    kept = records(table, new["roles"], new["patients"].fields["n_table_rows"])
    return new | {
        "protocol": Part("protocol", take(old, "_design _better _event")),
        "records": kept,
    }


SPECIAL: Special = {"BenefitEstimator": ("BenefitEstimator", _benefit)}
