"""The arguments and options that commands share, so that one idea has one name."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from nearwise._cli.methods import METHODS, method_name
from nearwise._cli.models import without_gc
from nearwise._io.atomic import will_read, will_write
from nearwise._io.replacing import MODEL

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Reading = dict[str, Any]  # keyword arguments of read_table

_UPDATERS = ("add", "remove", "judge")  # the commands that read their output, and change it


class Input(click.Path):
    """A file or folder to read. No output may replace it, and none will be less private."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        path = Path(str(super().convert(value, param, ctx)))
        will_read(path)
        return path


class _Output(click.Path):
    """A file to write, which is a model if its metavar is MODEL. See ``will_write``."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        path = Path(str(super().convert(value, param, ctx)))
        if value == "-" and not param.required:
            return None
        if not ctx.resilient_parsing:  # as when a shell completes a word
            kind = MODEL if param.metavar == "MODEL" else None
            will_write(path, kind, updates=ctx.command.name in _UPDATERS)
        return path


INPUT = Input(exists=True)  # a folder holds Parquet parts, or images
FILE = Input(exists=True, dir_okay=False)
TABLE = Input(exists=True, allow_dash=True)
OUTPUT = _Output(dir_okay=False, readable=False)


def _within(allowed: click.ParamType) -> Callable[[Any], Any]:
    """The type of a number whose range ``--help`` does not spell out as [0<=x<=4294967295]."""

    def number(given: Any) -> Any:
        # A share may be typed as the pages print it, such as 6.1%.
        percent = re.fullmatch(r"\s*([\d.]+)\s*%\s*", str(given))
        is_share = isinstance(allowed, click.FloatRange)
        return allowed(f"{percent[1]}e-2" if percent and is_share else given)

    return number


COUNT = _within(click.IntRange(1))
SHARE = _within(click.FloatRange(0, 1, min_open=True, max_open=True))
PROBABILITY = _within(click.FloatRange(0, 1))


def name_images(given: dict[str, Any]) -> bool:
    """Whether TABLE is a folder of images. Their paths are then the IDs, unless --id is given."""
    if not given["table"].is_dir():
        return False
    from nearwise._io.reading.images import PATH, is_of_images

    if found := is_of_images(given["table"]):
        given["id_column"] = given["id_column"] or PATH
    return found


def table_name(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    """The callback of an option that names a table to write: its format must be known."""
    if path is not None:
        with without_gc():
            from nearwise._io.tables import check_output

        check_output(path)
    return path


def refuse(refusals: dict[str, Any]) -> None:
    """Refuse options that do not go together, with the first message whose condition holds."""
    for message, applies in refusals.items():
        if applies:
            raise click.UsageError(message)


def several(*options: Decorator) -> Decorator:
    """One decorator for these options, in this order."""
    return lambda command: functools.reduce(lambda inner, add: add(inner), options[::-1], command)


def parsed_by(parse: Callable[[Any], Any]) -> Callable[..., Any]:
    """The callback of an option whose value, if given, goes through ``parse``."""

    def callback(_context: click.Context, _option: click.Parameter, given: Any) -> Any:
        try:
            return None if given is None else parse(given)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def part_of(argument: str, *names: str, callback: Any = None, **settings: Any) -> Decorator:
    """An option that reaches the command within the dict ``argument``, and only if it is typed."""

    def gather(context: click.Context, option: Any, value: Any) -> None:
        typed = context.params.setdefault(argument, {})
        if context.get_parameter_source(option.name) == click.core.ParameterSource.COMMANDLINE:
            typed[option.name] = callback(context, option, value) if callback else value

    return click.option(*names, callback=gather, expose_value=False, **settings)


def column(*names: str, help: str, **settings: Any) -> Decorator:
    """An option that names a column."""
    return click.option(*names, metavar="COL", help=help, **settings)


def columns(*names: str, help: str, **settings: Any) -> Decorator:
    """An option that names a column each time that it is given."""
    return column(*names, help=f"{help} Repeatable.", multiple=True, **settings)


def written_table(*names: str, help: str, **settings: Any) -> Decorator:
    """An option that names a table to write."""
    return click.option(*names, type=OUTPUT, callback=table_name, help=help, **settings)


def on_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """``--scheduler``, which the command does not get: all of it runs with that backend."""

    @click.option(
        "--scheduler", metavar="ADDRESS", help="Share the work among this Dask scheduler's workers."
    )
    @functools.wraps(command)
    def connected(scheduler: str | None, **given: Any) -> None:
        if scheduler is not None:
            from nearwise._utils.dask import on_cluster

            click.get_current_context().with_resource(on_cluster(scheduler))
        command(**given)

    return connected


def _threads(count: int) -> int:
    if count == 0:
        raise ValueError("Give a number of threads, or -1 for every core.")
    return count


def _class_and_probability(given: str) -> tuple[str, float]:
    name, _, number = given.rpartition("=")
    with suppress(click.BadParameter):
        if name and (probability := PROBABILITY(number)) >= 0:  # which NaN is not
            return name, probability
    raise ValueError("Name a class and a probability from 0 to 1, such as yes=0.3 or yes=30%.")


table = click.argument("table", type=TABLE, is_eager=True)  # known before the outputs are
model = click.argument("model_file", metavar="MODEL", type=FILE, is_eager=True)
output = written_table(
    "-o",
    "--output",
    help="Write to this .csv, .tsv, .csv.gz, .xlsx or .parquet file, not to standard output.",
)
model_output = click.option(
    "-o", "--output", type=OUTPUT, required=True, metavar="MODEL", help="The model file to write."
)
save = click.option(
    "--save", metavar="MODEL", type=OUTPUT, help="Save the model, for `nearwise predict`."
)
scores = written_table("--scores", help="Write the held-out scores to this table.")
copied = columns("--show", help="Add this column of TABLE.")
targets = columns("--target", "targets", help="The column to predict.")
target_type = click.option(
    "--target-type",
    type=click.Choice(["auto", "classes", "numbers"]),
    default="auto",
    help="Take the target as classes or as numbers. [default: auto]",
)
id_column = column("--id", "id_column", help="The column that names each row.")
group = column("--group", help="The column whose rows belong together, such as the patient.")
weight = column("--weight", help="The column of how much each row counts.")
date = column(
    "--date",
    help="When each row was recorded. Scores and calibration then use later rows than are learned.",
)
ignore = columns("--ignore", help="Leave this column out.")
column_kinds = several(
    ignore,
    columns("--categorical", help="Read this column as categories."),
    columns("--numeric", help="Read this column as numbers."),
    columns("--free-text", help="Read this column as free text."),
    click.option(
        "--pretrained", metavar="NAME", help="Encode text or images with this hub model, or folder."
    ),
)
pairs = click.option(
    "--pairs",
    "pair_files",
    type=INPUT,
    multiple=True,
    help="Judged pairs, in the columns a, b and similar; a and b are IDs. Repeatable.",
)
drop_clashes = click.option(
    "--drop-clashes", is_flag=True, help="List and drop pairs judged both similar and dissimilar."
)
labels = click.option(
    "--labels",
    type=INPUT,
    help="More columns for TABLE, row for row, such as the IDs and classes of a .npy file.",
)
method = click.option(
    "--method",
    metavar="NAME",
    default="auto",
    callback=parsed_by(method_name),
    help=f"The learner: {', '.join(METHODS)}. random:NAME and kernel:NAME wrap another. "
    "[default: auto]",
)
components = click.option(
    "--components",
    "n_components",
    metavar="N",
    type=COUNT,
    help="The number of dimensions after the metric.",
)
count = click.option(
    "-k",
    "count",
    metavar="N",
    type=COUNT,
    default=5,
    help="How many cases to list for each row. [default: 5]",
)
seed = click.option(
    "--seed",
    metavar="N",
    type=_within(click.IntRange(0, 2**32 - 1)),
    default=0,
    help="The same seed gives the same result. [default: 0]",
)
jobs = click.option(
    "--jobs",
    metavar="N",
    type=int,
    callback=parsed_by(_threads),
    help="Threads to use. [default: every core]",
)
threshold = click.option(
    "--threshold",
    metavar="CLASS=P",
    callback=parsed_by(_class_and_probability),
    help="Predict CLASS where its probability is at least P, and only there.",
)
horizons = click.option(
    "--horizon",
    "horizons",
    metavar="T",
    type=float,
    multiple=True,
    help="For censored times: give the chance of the event by this time. Repeatable. "
    "[default: a round time within follow-up]",
)

_reader = functools.partial(part_of, "reading")
reading = several(
    _reader("--sheet", metavar="NAME", help="Which sheet of a workbook to read."),
    _reader(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is unclear."
    ),
    _reader("--dayfirst/--monthfirst", help="How to read a date such as 01/02/2024."),
    _reader(
        "--keep-na/--no-keep-na",
        help="Whether NA among text is a label, such as North America, or a gap.",
    ),
    _reader(
        "--encoding",
        metavar="NAME",
        help="The text's encoding, such as cp1251, where it is unclear.",
    ),
)
queries = several(id_column, labels, reading)  # with TABLE, the arguments of read_queries
