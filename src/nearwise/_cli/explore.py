"""``nearwise explore``."""

from typing import Any

import click

from nearwise._cli import options, reporting, serving
from nearwise._utils.messages import import_extra, progress


@click.command("explore")
@options.model
@click.argument("table", type=options.TABLE, required=False)
@options.id_column
@options.labels
@serving.port
@serving.no_browser
@options.jobs
@options.reading
def command(**given: Any) -> None:
    """Open a page to look up a person, see the people like them, and ask "what if".

    It offers the model's cases and the rows of TABLE, or a row typed in. If TABLE has outcomes,
    the page's threshold is tried on them. It changes no file.
    """
    import_extra("flask", "explore")

    from nearwise._cli.models import open_model
    from nearwise._pages.explore.explorer import Explorer
    from nearwise._pages.explore.routes import exploring
    from nearwise._pages.explore.table import read_people
    from nearwise._pages.server import listening

    with listening(given["port"]) as server:
        advice = "keeps no cases to explore. Use a model from `nearwise fit` or `nearwise benefit`."
        model = open_model(given["model_file"], given["jobs"], "case_table", advice)
        named = {name: given[name] for name in ("id_column", "labels")}
        table = given["table"] and read_people(model, given["table"], given["reading"], **named)
        progress("Preparing the page")
        explorer = Explorer(model, *(table or (None, None)))
        explorer.warm_up()
        routes = exploring(explorer, given["model_file"].name, reporting.made_by())
        serving.serve(server, routes, given)
