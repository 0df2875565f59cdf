"""What the judging page may ask of its server."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, Response, abort, jsonify, request

from nearwise._pages.judge.interview import ANSWERS, Interview, OutOfTurn
from nearwise._pages.server import page

_SIDE, _ZOOMED_SIDE = 720, 2880


def judging(interview: Interview, question: str, finish: Callable[[], None]) -> Blueprint:
    """The page under this question. It calls ``finish`` when the expert has finished."""
    routes = Blueprint("judge", __name__)

    @routes.get("/")
    def front() -> str:
        return page("judge", title="Judge pairs", question=question)

    @routes.get("/state")
    def state() -> dict[str, Any]:
        return interview.state(request.args.get("back", type=int))

    @routes.get("/picture/<int:column>/<int:row>")
    def picture(column: int, row: int) -> Response:
        side = _ZOOMED_SIDE if "zoomed" in request.args else _SIDE
        jpeg = interview.cards.picture(column, row, side)
        return Response(jpeg or abort(404), mimetype="image/jpeg")

    @routes.post("/answer")
    def answer() -> dict[str, Any]:
        body = request.get_json()
        match {"note": "", "back": None} | body if isinstance(body, dict) else None:
            case {"turn": int(turn), "answer": "undo"}:
                interview.undo(turn)
            case {
                "turn": int(turn),
                "answer": str(word),
                "note": str(note),
                "back": int() | None as back,
            } if word in ANSWERS:
                interview.answer(turn, word, note, back)
            case _:
                abort(400)
        return interview.state()

    @routes.errorhandler(OutOfTurn)
    def moved_on(_: OutOfTurn) -> tuple[dict[str, Any], int]:
        error = "The judging had moved on, as from another window. This is where it stands."
        return interview.state() | {"error": error}, 409

    @routes.post("/finish")
    def stop() -> Response:
        request.get_json()  # which a form cannot send
        response = jsonify(interview.state())
        response.call_on_close(finish)
        return response

    return routes
