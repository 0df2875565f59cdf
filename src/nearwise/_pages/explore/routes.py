"""What the explorer's page may ask of its server. Nothing is changed, and nothing is kept."""

from typing import Any

from flask import Blueprint, abort, request

from nearwise._pages.explore.explorer import MOST_CASES, Explorer
from nearwise._pages.server import page
from nearwise._report.blocks import Section
from nearwise._utils.messages import quietly


def exploring(explorer: Explorer, title: str, origin: Section) -> Blueprint:
    """The page of this model. ``origin`` is printed below a person."""
    routes, people, model = Blueprint("explore", __name__), explorer.people, explorer.model

    @routes.get("/")
    def front() -> str:
        usual = getattr(model, "cohort_size_", 20)
        return page(
            "explore",
            title=title,
            origin=origin,
            people=people,
            view=explorer.view,
            n_cases=max(1, min(usual, model.cases_.n_people - 1)),
            most_cases=MOST_CASES,
            horizon=getattr(model, "horizon_", None),
        )

    @routes.post("/<what>")
    @quietly()  # the page has its own words for what the library would warn of
    def reply(what: str) -> dict[str, Any]:
        match what, (body := request.get_json()):
            case "find", {"text": str(text)}:
                return {"found": people.find(text)}
            case "pick", {"across": int() | float() as across, "down": int() | float() as down}:
                return {"who": people.first_case + explorer.atlas.nearest(across, down)}
            case "map", {"outcome": int(at)}:
                return {"part": explorer.everyone(at)}
            case "threshold", {"outcome": int(at), "horizon": horizon, "threshold": threshold}:
                return explorer.flagged(at, horizon, threshold)
            case "look", {"who": int() | None, "changes": dict(), "same": list()}:
                return explorer.look(body)
            case "reasons", {"who": int() | None, "changes": dict(), "same": list()}:
                return {"part": explorer.reasons(body)}
            case "download", {"who": int() | None, "changes": dict(), "same": list()}:
                return {"text": explorer.download(body)}
        abort(400)

    return routes
