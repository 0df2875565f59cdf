"""What ``judge`` and ``explore`` share: the options of a served page, and its start."""

from typing import Any

import click

from nearwise._cli.console import say

port = click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free one]"
)
no_browser = click.option("--no-browser", is_flag=True, help="Only print the page's address.")


def serve(server: Any, routes: Any, given: dict[str, Any]) -> None:
    """Say where the page is, and serve it."""
    say(f"Open {server.address}")
    say("Whoever has that address on this machine can see the rows. Ctrl-C stops.")
    server.serve(routes, in_browser=not given["no_browser"])
