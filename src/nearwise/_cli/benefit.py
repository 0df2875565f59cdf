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

    from nearwise._cli.models import save_with_rows
    from nearwise._cli.summary import say_columns
    from nearwise._io.dataset import warn_of_repeated_ids
    from nearwise._io.tables import write_table
    from nearwise._utils.messages import warn

    data, treatment, propensity = _read(given)
    warn_of_repeated_ids(data)
    model = nearwise.BenefitEstimator(
        None if given["method"] == "auto" else make_metric(given["method"]),
        better=given["better"] or "higher",
        categorical=data.categorical or None,
        random_state=given["seed"],
        n_jobs=given["jobs"],
        **{name: given[name] for name in ("treated", "control", "event", "randomized")},
    ).fit(
        data.X,
        data.frame[data.targets[0]],
        treatment=data.frame[treatment],
        propensity=propensity,
        sample_weight=data.weights,
        groups=data.groups,
        ids=data.ids,
    )
    say_columns(data, model.column_types_)
    say(f"\nThe effect of {treatment!r} on {data.targets[0]!r}.\n{model.summary()}")
    if not given["better"]:
        warn("Higher was taken as better. If the outcome is a harm, add --better lower.")
    results = model.predict_table(data.X, given["n_cases"], training=True)
    if data.id_column is not None:
        name = f"{data.id_column}_id" if data.id_column in results else data.id_column
        results.insert(0, name, data.ids)
    if given["scores"]:
        write_table(pd.concat(e.to_frame() for e in model.evidence_.values()), given["scores"])
    reporting.write(given["report"], model, data, seed=given["seed"])
    if given["save"]:
        model.roles_ = data.remembered()
        save_with_rows(model, given["save"], len(results))
    write_table(results, given["output"])


def _read(given: dict[str, Any]) -> tuple[Any, str, Any]:
    """The table, its column of arms, and the known propensities as ``fit`` takes them."""
    from nearwise._columns.names import find_column
    from nearwise._io.dataset import Dataset, load_table

    named = "id_column", "group", "weight", "ignore", "categorical", "numeric"
    roles = {name: given[name] for name in named}
    data = load_table(given["table"], given["reading"], targets=[given["target"]], **roles)
    parts: dict[str, str] = {}

    def column(name: str, role: str) -> str:
        name = find_column(name, data.frame.columns, data.path)
        if other := parts.get(name, data.roles.get(name)):
            raise ValueError(f"Column {name!r} cannot be both the {role} and the {other} column.")
        parts[name] = role
        return name

    def chance(text: str) -> Any:
        try:
            return float(text)
        except ValueError:
            return data.frame[column(text, "propensity")]

    treatment, texts = column(given["treatment"], "treatment"), given["propensity"]
    propensity = None
    if len(texts) == 1 and (texts[0] in data.frame or "=" not in texts[0]):
        propensity = chance(texts[0])
    elif not all("=" in text for text in texts):
        raise ValueError("With several, write each --propensity as VALUE=COL or VALUE=NUMBER.")
    elif texts:
        propensity = {arm: chance(text) for arm, _, text in (t.partition("=") for t in texts)}

    class StudyData(Dataset):
        @property
        def roles(self) -> dict[str, str]:
            return super().roles | parts

    categorical = [name for name in data.categorical if name not in parts]
    return StudyData(**vars(replace(data, categorical=categorical))), treatment, propensity
