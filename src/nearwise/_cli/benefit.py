"""``nearwise benefit``."""

from dataclasses import replace
from typing import Any

import click

import nearwise
from nearwise._cli import options, reporting
from nearwise._cli.console import say
from nearwise._cli.methods import make_metric


@click.command("benefit")
@options.table
@click.option("--target", metavar="COL", required=True, help="The outcome, binary or numeric.")
@click.option("--treatment", metavar="COL", required=True, help="The column of each row's arm.")
@click.option(
    "--better",
    type=click.Choice(["higher", "lower"]),
    help="Which outcome is the good one. [default: higher]",
)
@click.option("--treated", metavar="VALUE", help="What means treated, unless it is 1, true or yes.")
@click.option("--control", metavar="VALUE", help="The arm that each treatment is compared with.")
@click.option("--event", metavar="VALUE", help="The outcome that counts as 1, if they are words.")
@click.option("--randomized", is_flag=True, help="All patients had the same chances of each arm.")
@click.option(
    "--propensity",
    metavar="COL",
    multiple=True,
    help="The known chance of treatment: a column or a number. With several treatments, "
    "VALUE=COL for each. [default: estimated]",
)
@options.output
@options.scores
@options.save
@reporting.report_options
@click.option(
    "-k",
    "n_cases",
    metavar="N",
    type=options.COUNT,
    default=5,
    help="Similar patients to list from each arm. [default: 5]",
)
@options.id_column
@options.group
@options.weight
@options.ignore
@options.categorical
@options.numeric
@options.method
@options.seed
@options.jobs
@options.reading
def command(**given: Any) -> None:
    """Estimate who gains from a treatment, and who is harmed.

    Writes each patient's effect, its interval and the similar patients of each arm, and prints the
    held-out evidence. --ignore every column that was measured after treatment.

    \b
      nearwise benefit trial.csv --target lived --treatment drug --randomized -o effects.csv
      nearwise benefit ward.csv --target days --better lower --treatment care --control usual
    """
    outputs = [given[name] for name in ("output", "scores", "save", "report")]
    options.check_outputs(outputs, [given["table"]])
    if given["randomized"] and given["propensity"]:
        raise click.UsageError("Give --randomized or --propensity, not both.")

    import pandas as pd

    from nearwise._cli.loading import say_columns, warn_of_repeated_ids
    from nearwise._cli.memory import remember, save_with_rows
    from nearwise._io.tables import write_table
    from nearwise._utils.messages import warn

    cases, treatment, propensity = _read(given)
    warn_of_repeated_ids(cases)
    model = nearwise.BenefitEstimator(
        None if given["method"] == "auto" else make_metric(given["method"]),
        better=given["better"] or "higher",
        categorical=cases.categorical or None,
        random_state=given["seed"],
        n_jobs=given["jobs"],
        **{name: given[name] for name in ("treated", "control", "event", "randomized")},
    ).fit(
        cases.X,
        cases.frame[cases.targets[0]],
        treatment=cases.frame[treatment],
        propensity=propensity,
        sample_weight=cases.weights,
        groups=cases.groups,
    )
    say_columns(cases, model.column_types_)
    say(f"\nThe effect of {treatment!r} on {cases.targets[0]!r}.\n{model.summary()}")
    if not given["better"]:
        warn("Higher was taken as better. If the outcome is a harm, add --better lower.")
    results = model.predict_table(cases.X, given["n_cases"], names=cases.ids, training=True)
    if cases.id_column is not None:
        name = f"{cases.id_column}_id" if cases.id_column in results else cases.id_column
        results.insert(0, name, cases.ids)
    if given["scores"]:
        write_table(pd.concat(e.to_frame() for e in model.evidence_.values()), given["scores"])
    reporting.write(given["report"], model, cases, seed=given["seed"])
    if given["save"]:
        # Of the table's cells the model needs only the IDs, to name the similar patients.
        remember(model, replace(cases, ignore=list(cases.frame.columns)))
        save_with_rows(model, given["save"], len(results))
    write_table(results, given["output"])


def _read(given: dict[str, Any]) -> tuple[Any, str, Any]:
    """The table, its column of arms, and the known propensities as ``fit`` takes them."""
    from nearwise._cli.loading import Cases, load_table
    from nearwise._columns.names import find_column

    named = "id_column", "group", "weight", "ignore", "categorical", "numeric"
    roles = {name: given[name] for name in named}
    cases = load_table(given["table"], given["reading"], targets=[given["target"]], **roles)
    parts: dict[str, str] = {}

    def column(name: str, role: str) -> str:
        name = find_column(name, cases.frame.columns, cases.path)
        if other := parts.get(name, cases.roles.get(name)):
            raise ValueError(f"Column {name!r} cannot be both the {role} and the {other} column.")
        parts[name] = role
        return name

    def chance(text: str) -> Any:
        try:
            return float(text)
        except ValueError:
            return cases.frame[column(text, "propensity")]

    treatment, texts = column(given["treatment"], "treatment"), given["propensity"]
    propensity = None
    if len(texts) == 1 and (texts[0] in cases.frame or "=" not in texts[0]):
        propensity = chance(texts[0])
    elif not all("=" in text for text in texts):
        raise ValueError("With several, write each --propensity as VALUE=COL or VALUE=NUMBER.")
    elif texts:
        propensity = {arm: chance(text) for arm, _, text in (t.partition("=") for t in texts)}

    class StudyCases(Cases):
        @property
        def roles(self) -> dict[str, str]:
            return super().roles | parts

    categorical = [name for name in cases.categorical if name not in parts]
    return StudyCases(**vars(replace(cases, categorical=categorical))), treatment, propensity
