"""Serving the page on loopback, to the one who holds its address.

The address holds a secret. A cookie would not do: browsers send those of 127.0.0.1 to every port,
so another user's server would be handed it.
"""

import os
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, jsonify, request
from werkzeug.serving import WSGIRequestHandler, make_server

from nearwise._judge.interview import ANSWERS, Interview, OutOfTurn

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def make_app(interview: Interview, secret: str, finish: Callable[[], None]) -> Flask:
    """The page and what it asks for, all under ``/secret/``."""
    app, root = Flask(__name__, static_url_path=f"/{secret}/static"), f"/{secret}/"
    app.config["MAX_CONTENT_LENGTH"] = 1024

    @app.before_request
    def admit() -> Response | None:
        has_secret = secrets.compare_digest(request.path.encode()[: len(root)], root.encode())
        # Another site's name may be made to stand for this machine. The port may be a tunnel's.
        is_here = request.host.partition(":")[0] in (_LOOPBACK, "localhost")
        is_ours = request.headers.get("Origin") in (None, f"http://{request.host}") and (
            request.headers.get("Sec-Fetch-Site") in (None, "none", "same-origin")
            or request.path == root  # a link may lead to the page, which holds no data
        )
        if has_secret and is_here and is_ours:
            return None
        return Response(
            "Open the whole address that nearwise judge printed.", 403, mimetype="text/plain"
        )

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get(root)
    def page() -> Response:
        return app.send_static_file("page.html")

    @app.get(f"{root}state")
    def state() -> Response:
        return jsonify(interview.state())

    @app.get(f"{root}picture/<int:column>/<int:row>")
    def picture(column: int, row: int) -> Response:
        return Response(interview.cards.picture(column, row) or abort(404), mimetype="image/jpeg")

    @app.post(f"{root}answer")
    def answer() -> tuple[Response, int]:
        match request.get_json():
            case {"turn": int(turn), "answer": str(word)} if word in (*ANSWERS, "undo"):
                try:
                    interview.undo(turn) if word == "undo" else interview.answer(turn, word)
                except OutOfTurn:
                    return state(), 409
                except (OSError, ValueError) as error:
                    return jsonify(error=str(error)), 507
                return state(), 200
        abort(400)

    @app.post(f"{root}finish")
    def stop() -> Response:
        request.get_json()  # which a form cannot send
        response = state()
        response.call_on_close(finish)
        return response

    return app


class _Unlogged(WSGIRequestHandler):
    def log(self, *_: Any) -> None:
        """Each line would hold the secret."""


class Server:
    """A port of the loopback address, and the secret of its page."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._secret = listener, secrets.token_urlsafe(24)
        self._port = listener.getsockname()[1]
        self.address = f"http://{_LOOPBACK}:{self._port}/{self._secret}/"

    def serve(self, interview: Interview) -> None:
        """Answer until the page says that it has finished, or a signal comes."""
        finished = threading.Event()
        server = make_server(
            _LOOPBACK,
            self._port,
            make_app(interview, self._secret, finished.set),
            threaded=True,
            request_handler=_Unlogged,
            fd=self._listener.fileno(),
        )
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            while not finished.wait(0.2):  # on Windows, Ctrl-C does not end a wait
                pass
        finally:
            server.shutdown()


@contextmanager
def listening(port: int) -> Iterator[Server]:
    """Take the port, or a free one for 0, before any slow work."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise ValueError(f"Port {port} cannot be used: {reason}. Leave --port out.") from None
    with listener:
        yield Server(listener)


@contextmanager
def opened_in_browser(address: str, is_wanted: bool) -> Iterator[None]:
    """By way of a private file, since every user can read a browser's command line."""
    has_screen = os.name != "posix" or os.uname().sysname == "Darwin"
    has_screen |= bool({"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys())
    with tempfile.TemporaryDirectory() as folder:
        if is_wanted and has_screen:  # a text browser would take the terminal over
            door = Path(folder, "judge.html")
            door.write_text(f'<meta http-equiv="refresh" content="0;url={address}">')
            threading.Thread(target=webbrowser.open, args=[door.as_uri()], daemon=True).start()
        yield
