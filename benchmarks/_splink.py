"""Splink on DuckDB, set up by hand for each table, as its tutorials do it."""

import logging

import duckdb
import numpy as np
import splink.comparison_level_library as cll
import splink.comparison_library as cl
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

THRESHOLDS = (0.5, 0.9, 0.95, 0.99, 0.999)


def _exact(name):
    return cl.ExactMatch(name).configure(term_frequency_adjustments=True)


def historical(X):
    """The table, comparisons, blocking rules, near-certain rules, and rules to train on."""
    comparisons = [
        cl.NameComparison("first_name"),
        cl.NameComparison("surname"),
        cl.DateOfBirthComparison("dob", input_is_string=True),
        cl.PostcodeComparison("postcode_fake"),
        *map(_exact, ("birth_place", "occupation", "gender")),
    ]
    rules = [
        ("substr(first_name, 1, 3)", "substr(surname, 1, 4)"),
        ("surname", "dob"),
        ("first_name", "dob"),
        ("postcode_fake", "first_name"),
        ("postcode_fake", "surname"),
        ("dob", "birth_place"),
        ("substr(postcode_fake, 1, 3)", "dob"),
        ("substr(postcode_fake, 1, 3)", "first_name"),
        ("substr(postcode_fake, 1, 3)", "surname"),
        ("substr(first_name, 1, 2)", "substr(surname, 1, 2)", "substr(dob, 1, 4)"),
    ]
    certain = [("first_name", "surname", "dob"), ("postcode_fake", "surname", "dob")]
    training = [
        ("first_name", "surname"),
        ("dob", "postcode_fake"),
        ("postcode_fake", "birth_place"),
    ]
    return X, comparisons, rules, certain, training


def people(X):
    """The same for ``make_people``, with the cleaning that Splink asks of its users."""
    X = X.apply(lambda cells: cells.str.lower()).rename(
        columns={"first": "given", "last": "family"}
    )
    X["phone"] = X["phone"].str.replace(r"\D", "", regex=True)
    comparisons = [
        cl.ForenameSurnameComparison("given", "family"),
        cl.DateOfBirthComparison("born", input_is_string=True),
        # One comparison for what a household shares, or relatives would be joined.
        cl.CustomComparison(
            [
                cll.And(cll.NullLevel("street"), cll.NullLevel("phone")),
                cll.Or(
                    cll.ExactMatchLevel("phone"),
                    cll.And(cll.LevenshteinLevel("street", 7), cll.ExactMatchLevel("zip")),
                ),
                cll.LevenshteinLevel("street", 2),
                cll.ExactMatchLevel("city"),
                cll.ElseLevel(),
            ],
            "home",
        ),
    ]
    rules = [
        ("given", "family", "city"),
        ("family", "born"),
        ("given", "born"),
        ("born", "zip"),
        ("street", "zip"),
        ("phone",),
    ]
    certain = [("given", "family", "born"), ("given", "phone"), ("given", "street", "born")]
    return (
        X,
        comparisons,
        rules,
        certain,
        [("given", "phone"), ("born", "zip"), ("given", "family", "born")],
    )


def link(setting, X, threads):
    """Train and predict. Gives a function from a threshold to each row's cluster."""
    logging.getLogger("splink").setLevel(logging.ERROR)
    X, comparisons, rules, certain, training = setting(X)
    api = DuckDBAPI(duckdb.connect(config={"threads": threads}))
    settings = SettingsCreator(
        link_type="dedupe_only",
        comparisons=comparisons,
        blocking_rules_to_generate_predictions=[block_on(*rule) for rule in rules],
    )
    linker = Linker(
        api.register(X.assign(unique_id=np.arange(len(X)))), settings, log_level=logging.ERROR
    )
    linker.training.estimate_probability_two_random_records_match(
        [block_on(*rule) for rule in certain], recall=0.7
    )
    linker.training.estimate_u_using_random_sampling(max_pairs=5e6, seed=0)
    for rule in training:
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(*rule))
    pairs = linker.inference.predict(threshold_match_probability=min(THRESHOLDS))

    def clusters(threshold):
        found = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, threshold)
        return found.as_pandas_dataframe().sort_values("unique_id")["cluster_id"].to_numpy()

    return clusters
