"""The arguments and options that commands share, so that one idea has one name."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nearwise._cli.methods import METHODS, method_name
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
        if not path.parent.is_dir():
            self.fail(f"The folder {str(path.parent)!r} does not exist.", param, ctx)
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


class _Within(click.ParamType):
    """A number in a range, which ``--help`` does not spell out as [0<=x<=4294967295]."""

    name = "number"

    def __init__(self, allowed: click.ParamType) -> None:
        self.allowed = allowed

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return self.allowed.convert(value, param, ctx)


class _Share(_Within):
    """A number that may be typed as the pages print it, such as 6.1%."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        text = str(value).strip()
        number = f"{text[:-1].rstrip()}e-2" if re.fullmatch(r"[\d.]+\s*%", text) else value
        return super().convert(number, param, ctx)


COUNT = _Within(click.IntRange(1))
SHARE = _Share(click.FloatRange(0, 1, min_open=True, max_open=True))
PROBABILITY = _Share(click.FloatRange(0, 1))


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
        from nearwise._io.tables import check_output

        check_output(path)
    return path


def _method(_context: click.Context, _option: click.Parameter, given: str) -> str:
    try:
        return method_name(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _jobs(_context: click.Context, _option: click.Parameter, count: int | None) -> int | None:
    if count == 0:
        raise click.BadParameter("Give a number of threads, or -1 for every core.")
    return count


table = click.argument("table", type=TABLE, is_eager=True)  # known before the outputs are
model = click.argument("model_file", metavar="MODEL", type=FILE, is_eager=True)
output = click.option(
    "-o",
    "--output",
    type=OUTPUT,
    callback=table_name,
    help="Write to this .csv, .tsv, .csv.gz, .xlsx or .parquet file, not to standard output.",
)
model_output = click.option(
    "-o", "--output", type=OUTPUT, required=True, metavar="MODEL", help="The model file to write."
)
save = click.option(
    "--save", metavar="MODEL", type=OUTPUT, help="Save the model, for `nearwise predict`."
)
scores = click.option(
    "--scores", type=OUTPUT, callback=table_name, help="Write the held-out scores to this table."
)
copied = click.option(
    "--show", metavar="COL", multiple=True, help="Add this column of TABLE. Repeatable."
)
id_column = click.option("--id", "id_column", metavar="COL", help="The column that names each row.")
group = click.option(
    "--group", metavar="COL", help="The column whose rows belong together, such as the patient."
)
weight = click.option("--weight", metavar="COL", help="The column of how much each row counts.")
ignore = click.option(
    "--ignore", metavar="COL", multiple=True, help="Leave this column out. Repeatable."
)
categorical = click.option(
    "--categorical",
    metavar="COL",
    multiple=True,
    help="Read this column as categories. Repeatable.",
)
numeric = click.option(
    "--numeric", metavar="COL", multiple=True, help="Read this column as numbers. Repeatable."
)
free_text = click.option(
    "--free-text", metavar="COL", multiple=True, help="Read this column as free text. Repeatable."
)
pretrained = click.option(
    "--pretrained", metavar="NAME", help="Encode text or images with this hub model, or folder."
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
    callback=_method,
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
    type=_Within(click.IntRange(0, 2**32 - 1)),
    default=0,
    help="The same seed gives the same result. [default: 0]",
)
jobs = click.option(
    "--jobs", metavar="N", type=int, callback=_jobs, help="Threads to use. [default: every core]"
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Share the work among this Dask scheduler's workers."
)

_READER_OPTIONS = {
    "sheet": click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read."),
    "decimal": click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is unclear."
    ),
    "dayfirst": click.option(
        "--dayfirst/--monthfirst", default=None, help="How to read a date such as 01/02/2024."
    ),
    "keep_na": click.option(
        "--keep-na/--no-keep-na",
        default=None,
        help="Whether NA among text is a label, such as North America, or a gap.",
    ),
    "encoding": click.option(
        "--encoding",
        metavar="NAME",
        help="The text's encoding, such as cp1251, where it is unclear.",
    ),
}


def reading(command: Callable[..., Any]) -> Callable[..., Any]:
    """The reader's options, which reach the command as one argument, ``reading``."""

    @functools.wraps(command)
    def gathered(*args: Any, **arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in _READER_OPTIONS}
        chosen = {name: value for name, value in given.items() if value is not None}
        return command(*args, reading=chosen, **arguments)

    wrapped: Callable[..., Any] = gathered
    for option in reversed(_READER_OPTIONS.values()):
        wrapped = option(wrapped)
    return wrapped
