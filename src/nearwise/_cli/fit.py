"""``nearwise fit``."""

from dataclasses import replace
from typing import Any

import click

import nearwise
from nearwise._cli import options, reporting
from nearwise._cli.console import legible, say
from nearwise._cli.methods import make_metric
from nearwise._cli.models import save_with_rows, say_search, without_gc


@click.command("fit")
@options.table
@options.targets
@options.column(
    "--status", help="Whether the target, a duration, ended in the event (1, yes) or was censored."
)
@click.option(
    "--event",
    metavar="VALUE",
    help="The status that is the event of interest. Any other causes compete with it.",
)
@click.option(
    "--censored",
    metavar="VALUE",
    multiple=True,
    help="The status that is censoring, if it is not 0 or a word such as alive. Repeatable.",
)
@options.column(
    "--entry",
    help="When each row came under observation, on the target's clock: the start of a spell.",
)
@options.pairs
@click.option(
    "--grades", type=options.INPUT, help="Search results, in the columns query, document and grade."
)
@options.model_output
@options.id_column
@options.group
@options.weight
@options.date
@options.column_kinds
@options.target_type
@click.option(
    "--order", metavar="A,B,C", help="The target's classes, lowest first, if they have an order."
)
@click.option(
    "--class-weight",
    type=click.Choice(["balanced"]),
    help="Count each class equally in decisions. Probabilities stay as they are.",
)
@options.drop_clashes
@options.labels
@options.method
@click.option("--linear", is_flag=True, help="Keep the metric one matrix, which can be exported.")
@options.components
@click.option(
    "--task",
    type=click.Choice(["predict", "search"]),
    help="Aim the metric at prediction or at ranking. --grades implies search.",
)
@click.option(
    "--search",
    type=click.Choice(["auto", "exact", "approximate"]),
    default="auto",
    help="How to find neighbours. [default: auto, which is approximate for large tables]",
)
@click.option(
    "--max-rows",
    metavar="N",
    type=options.COUNT,
    help="Learn from, and keep, a sample of this many rows. [default: 100 million cells' worth]",
)
@options.columns("--show", help="Keep this column for `neighbors --show` even if it is ignored.")
@options.scores
@options.written_table(
    "--mistakes",
    help="Write the rows to this table, those whose target is likeliest to be wrong first.",
)
@click.option("--no-score", is_flag=True, help="Skip the held-out score, which may fit again.")
@reporting.report_options
@options.seed
@options.jobs
@options.on_cluster
@options.reading
def command(**given: Any) -> None:
    """Learn a metric from a target or from judged pairs, and save the model.

    TABLE is CSV or TSV (gzipped too), Excel, Parquet or .npy, or a folder of images whose
    subfolders are the classes.

    \b
      nearwise fit patients.csv --target outcome --id patient -o model.nw
      nearwise fit patients.csv --target days --status died -o model.nw
      nearwise fit patients.csv --pairs answers.csv --id patient -o model.nw
    """
    _settle(given)

    with without_gc():
        from nearwise._cases.records import numbering_column
        from nearwise._cli.summary import say_columns, say_importances, say_outcomes
        from nearwise._columns.encoder import column_types
        from nearwise._columns.names import find_column
        from nearwise._evaluation.thresholds import score_table
        from nearwise._io.tables import write_table
        from nearwise._workflows.training import read_training

    training = read_training(given)
    data, outcomes = training.data, training.outcomes
    shown = [find_column(name, data.frame.columns, data.source) for name in given["show"]]
    model = _model(given, outcomes.kind if outcomes else None, data.column_options)
    model.set_params(**outcomes.settings if outcomes else {})
    # Before the fit, so that a misread column can be seen without waiting for it.
    say_columns(data, column_types(data.X, **data.column_options))
    if outcomes:
        say_outcomes(outcomes, data)
    say(f"Learning the metric ({given['method']})")
    model.fit(data.X, ids=data.names, show=data.shown(shown), **training.params)
    skipped: dict[str, Any] = {"unscored": "it was skipped with --no-score."}
    scores = skipped if given["no_score"] else _score(model, training, given["seed"])
    if given["mistakes"]:
        _write_mistakes(model, training, scores.get("held_out"), given)
    say_importances(model)
    say_search(model, even_exact=True)
    labels, params = outcomes.labels if outcomes else {}, dict(training.params)
    known = {"y": params.pop("y", None), "params": params, "labels": labels, "seed": given["seed"]}
    reporting.write(given["report"], model, data, **known, **scores)
    model.roles_ = data.remembered(labels)
    if data.id_column is None:  # the model has not seen the columns that were ignored
        records = replace(model.cases_.records, numbered_by=numbering_column(data.frame))
        model.cases_ = replace(model.cases_, records=records)
    if given["scores"] and (held_out := scores.get("held_out")):
        write_table(score_table(held_out), given["scores"])
    save_with_rows(model, given["output"], len(data.frame))


def _settle(given: dict[str, Any]) -> None:
    """Add the options that others imply, and refuse those that clash, before any slow work."""
    is_supervised = any(given[name] for name in ("targets", "pair_files", "grades", "labels"))
    if options.name_images(given) and not is_supervised and any(given["table"].glob("[!.]*/")):
        given["targets"], is_supervised = ("folder",), True
    method, searches = given["method"], given["task"] == "search"
    if given["grades"] and not given["task"] and method == "auto":
        given["task"], searches = "search", True
    predicts = (given["targets"] or given["labels"]) and not searches
    is_plain = predicts and not given["status"]
    may_be_classes = is_plain and len(given["targets"]) <= 1 and given["target_type"] != "numbers"
    refusals = {
        "Say what to learn from: --target COL, --pairs FILE or --grades FILE.": (
            not is_supervised and method != "covariance"
        ),
        "--pairs needs --id, the column of the IDs that the pairs name.": (
            given["pair_files"] and not given["id_column"]
        ),
        "--date needs --target, without --task search.": given["date"] and not predicts,
        "--status needs one --target, the duration, without --target-type or --task search.": (
            given["status"]
            and (len(given["targets"]) != 1 or searches or given["target_type"] != "auto")
        ),
        "--event, --censored and --entry need --status.": (
            (given["event"] or given["censored"] or given["entry"]) and not given["status"]
        ),
        "--mistakes needs --target, without --status or --task search.": (
            given["mistakes"] and not is_plain
        ),
        "--order needs one --target of classes.": given["order"] and not may_be_classes,
        "--max-rows must be at least 2.": given["max_rows"] == 1,
        "--drop-clashes needs --pairs.": given["drop_clashes"] and not given["pair_files"],
        "--task search needs the default --method.": searches and method != "auto",
        f"--method {method} is not linear.": given["linear"] and "kernel" in method,
        "--scores needs --target, without --no-score or --task search.": (
            given["scores"] and (given["no_score"] or not predicts)
        ),
    }
    options.refuse(refusals)


def _model(given: dict[str, Any], kind: str | None, columns: dict[str, Any]) -> Any:
    searches = given["task"] == "search"
    metric = make_metric(
        given["method"],
        linear=given["linear"] or searches,
        task=given["task"],
        n_components=given["n_components"],
        target="numbers" if kind == "durations" else kind,
    )
    settings = {
        "search": given["search"],
        **columns,
        "random_state": given["seed"],
        "n_jobs": given["jobs"],
    }
    if kind == "classes" and not searches:
        return nearwise.MetricClassifier(metric, class_weight=given["class_weight"], **settings)
    if given["class_weight"]:
        raise ValueError("--class-weight needs a target of classes to predict.")
    if kind == "durations":
        is_asked = given["method"] != "auto" or given["linear"] or given["n_components"]
        return nearwise.MetricSurvival(metric if is_asked else None, **settings)
    if kind == "numbers" and not searches:
        return nearwise.MetricRegressor(metric, **settings)
    return nearwise.MetricNeighbors(metric, **settings)


def _write_mistakes(model: Any, training: Any, held_out: Any, given: dict[str, Any]) -> None:
    from nearwise._evaluation.mistakes import mistakes_of
    from nearwise._io.tables import write_table

    data, labels = training.data, training.outcomes.labels
    lines = mistakes_of(
        model, data.X, ids=data.names, scored=held_out, seed=given["seed"], **training.params
    )
    for name in ("outcome", "prediction") if labels else ():
        lines[name] = [
            labels[of][int(at)] for of, at in zip(lines["target"], lines[name], strict=True)
        ]
    write_table(legible(lines.reset_index(drop=True)), given["mistakes"])
    say(f"Wrote {given['mistakes']}. Check its first rows against their source.")


def _score(model: Any, training: Any, seed: int) -> dict[str, Any]:
    """Say each score that applies, and return them under the names that a report gives them."""
    from nearwise._cli.summary import say_scores
    from nearwise._evaluation.held_out import CannotScore, score_held_out
    from nearwise._evaluation.pairs import score_pairs
    from nearwise._evaluation.retrieval import describe_retrieval

    X, params, scores = training.data.X, training.params, dict[str, Any]()
    if lines := describe_retrieval(model):
        say("\n".join(lines))
        return {"unscored": "the metric is for search, and is scored by its ranking."}
    if hasattr(model, "predict"):
        try:
            scores["held_out"] = score_held_out(model, X, own=True, random_state=seed, **params)
            say_scores(scores["held_out"], training.data.group, training.data.date)
        except CannotScore as reason:
            scores["unscored"] = str(reason)
            say(f"No held-out score: {reason}")
    if "pairs" in params:
        by_row = {name: params.get(name) for name in ("y", "groups")}
        scores["pair_score"] = score_pairs(model, X, params["pairs"], random_state=seed, **by_row)
        say(str(scores["pair_score"]))
    return scores
