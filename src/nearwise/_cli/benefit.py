"""``nearwise benefit``."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

import nearwise
from nearwise._cli import options, reporting
from nearwise._cli.console import say
from nearwise._cli.methods import make_metric

_DIRECTIONS = ("higher", "lower")
_GOOD = {"alive", "lived", "survived", "cured", "healed", "improved", "recovered", "success"}


@click.command("benefit")
@options.table
@options.columns(
    "--target", "targets", required=True, help="A binary, numeric or censored outcome."
)
@options.column("--treatment", required=True, help="The column of each row's arm.")
@click.option(
    "--better",
    metavar="higher|lower",
    multiple=True,
    help="Which outcome is the good one. With several targets, COL=lower. [default: higher, "
    "but lower for a death or a relapse]",
)
@options.columns(
    "--status",
    help="Whether the target's time ended in the event or was censored. The outcome is then "
    "survival to the horizon. With several times, TIME=COL for each.",
)
@click.option(
    "--horizon",
    metavar="T",
    multiple=True,
    help="The time to which survival is counted. With several times, TIME=T. [default: the median]",
)
@click.option(
    "--outcome-weight",
    metavar="COL=W",
    multiple=True,
    help="What a gain of one unit in a target is worth. Give it for each, to get the net benefit.",
)
@click.option("--treated", metavar="VALUE", help="What means treated, unless it is 1, true or yes.")
@click.option("--control", metavar="VALUE", help="The arm that each treatment is compared with.")
@click.option(
    "--event",
    metavar="VALUE",
    multiple=True,
    help="The outcome or status that counts as 1, if they are words. With several targets, "
    "COL=VALUE.",
)
@click.option(
    "--censored",
    metavar="VALUE",
    multiple=True,
    help="The status that is censoring, if it is not 0 or a word such as alive. Repeatable. "
    "With several times, TIME=VALUE.",
)
@click.option("--randomized", is_flag=True, help="All patients had the same chances of each arm.")
@options.column(
    "--propensity",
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
@options.column_kinds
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
      nearwise benefit statin.csv --treatment drug --target years --status died --horizon 5 \\
          --target myopathy --better myopathy=lower
    """
    if given["randomized"] and given["propensity"]:
        raise click.UsageError("Give --randomized or --propensity, not both.")

    import pandas as pd

    from nearwise._cli.models import save_with_rows
    from nearwise._cli.summary import say_columns
    from nearwise._io.tables import write_table
    from nearwise._utils.messages import listing, warn
    from nearwise._workflows.dataset import with_group

    data, treatment, propensity, statuses = _read(given)
    said = _of_outcomes(given, data, statuses)
    data = with_group(data, None, data.frame[treatment])
    outcomes = {name: data.frame[name] for name in data.targets}
    outcomes |= {time: data.frame[[status, time]] for time, status in statuses.items()}
    model = nearwise.BenefitEstimator(
        None if given["method"] == "auto" else make_metric(given["method"]),
        **data.column_options,
        random_state=given["seed"],
        n_jobs=given["jobs"],
        **{name: given[name] for name in ("treated", "control", "randomized")},
        **{name: value or None for name, value in said.items()},
    ).fit(
        data.X,
        outcomes,
        treatment=data.frame[treatment],
        propensity=propensity,
        sample_weight=data.weights,
        groups=data.groups,
        ids=data.ids,
    )
    say_columns(data, model.column_types_)
    say(f"\nThe effect of {treatment!r} on {listing(data.targets, 12)}.\n{model.summary()}")
    for own in model.endpoints_:
        name, word = own.name, str(own.protocol.event or own.name).casefold()
        if own.protocol.better == "lower" or name in said["better"] | statuses or word in _GOOD:
            continue
        of, flag = (f" for {name!r}", f"{name}=") if len(data.targets) > 1 else ("", "")
        warn(f"Higher was taken as better{of}. If the outcome is a harm, add --better {flag}lower.")
    results = model.predict_table(data.X, given["n_cases"], training=True)
    if data.id_column is not None:
        name = f"{data.id_column}_id" if data.id_column in results else data.id_column
        results.insert(0, name, data.ids)
    if given["scores"]:
        write_table(pd.concat(e.to_frame() for e in model.evidence_.values()), given["scores"])
    reporting.write(given["report"], model, data, seed=given["seed"])
    if given["save"]:
        model.roles_ = data.remembered()
        save_with_rows(model, given["save"], len(model.cases_))
    write_table(results, given["output"])


def _read(given: dict[str, Any]) -> tuple[Any, str, Any, dict[str, str]]:
    """The table, its column of arms, the propensities as ``fit`` takes them, each time's status."""
    from nearwise._columns.names import find_column, match_columns
    from nearwise._workflows.dataset import read_dataset

    data = read_dataset(given)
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

    if len(pair := match_columns(("time", "event"), data.targets)) == 2:
        time, status = (data.targets[pair[name]] for name in ("time", "event"))
        raise ValueError(
            f"A time and its event are one outcome: --target {time} --status {status}."
        )
    statuses = {}
    for text in given["status"]:
        named_time, status = _named(text, data, plain=text in data.frame)
        statuses[named_time or _only_time(data, text)] = column(status, "status")
    categorical = [name for name in data.categorical if name not in parts]
    data = replace(data, categorical=categorical, other_roles=parts)
    return data, treatment, propensity, statuses


def _of_outcomes(given: dict[str, Any], data: Any, statuses: dict[str, str]) -> dict[str, Any]:
    """The options that are about a target, as the estimator's dicts by its name."""
    several = len(data.targets) > 1

    def each(option: str, unnamed: list[str], read: Callable[[str], Any] = str) -> dict[str, Any]:
        """A value with no name is for the ``unnamed`` targets that get none of their own."""
        flag, found = f"--{option.replace('_', '-')}", defaultdict[str | None, list[Any]](list)
        for text in given[option]:
            name, value = _named(text, data, statuses, plain=read is str and not several)
            if name is None and not unnamed:
                raise ValueError(f"Say which target {flag} {text} is for: {flag} COL={text}.")
            try:
                found[name].append(read(value))
            except ValueError:
                wanted = "a number" if read is float else "'higher' or 'lower'"
                raise ValueError(f"{flag} takes {wanted}, not {value!r}.") from None
        lists = (dict.fromkeys(unnamed, found.pop(None)) if None in found else {}) | found
        return {str(name): own if option == "censored" else own[-1] for name, own in lists.items()}

    def direction(text: str) -> str:
        return _DIRECTIONS[_DIRECTIONS.index(text.strip().lower())]

    # Beside a harm, "--better lower" must not turn survival round too.
    uncensored = [name for name in data.targets if not several or name not in statuses]
    return {
        "better": each("better", uncensored, direction),
        "event": each("event", [] if several else data.targets),
        "censored": each("censored", list(statuses) or data.targets),
        "horizon": each("horizon", list(statuses) or data.targets, float),
        "outcome_weights": each("outcome_weight", [] if several else data.targets, float),
    }


def _named(
    text: str, data: Any, statuses: dict[str, str] | None = None, *, plain: bool = False
) -> tuple[str | None, str]:
    """The target that COL=VALUE names, itself or by its status, and the value.

    A name may hold "=". So may a value, which stands alone if it is ``plain`` and names no target.
    """
    from nearwise._columns.names import find_column, match_columns

    targets = {status: time for time, status in (statuses or {}).items()}
    targets |= {name: name for name in data.targets}
    for at in reversed([at for at, letter in enumerate(text) if letter == "="]):
        for place in match_columns([text[:at]], list(targets)).values():
            return list(targets.values())[place], text[at + 1 :]
    if "=" in text and not plain:
        find_column(text.partition("=")[0], targets, f"In {text}, the list of targets")
    return None, text


def _only_time(data: Any, status: str) -> str:
    """The target that a status belongs to, where only one could be a time."""
    times = [name for name in data.targets if data.frame[name].nunique() > 2] or data.targets
    if len(times) > 1:
        raise ValueError(f"Say which target is the time: --status TIME={status}.")
    return str(times[0])
