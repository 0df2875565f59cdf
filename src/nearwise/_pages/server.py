"""Serving a page on loopback, to the one who holds its address.

The address holds a secret. A cookie would not do: browsers send those of 127.0.0.1 to every port,
so another user's server would be handed it.
"""

import os
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, g, request
from werkzeug.serving import WSGIRequestHandler, make_server

from nearwise._report.page import render

_LOOPBACK = "127.0.0.1"
_POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def page(name: str, **values: Any) -> str:
    """A page with its style and script inside it: Windows may serve a .js file as plain text."""
    return render(f"_pages/{name}/page.html", nonce=g.nonce, **values)


def make_app(routes: Blueprint, secret: str) -> Flask:
    """These routes under ``/secret/``, for that page's own requests only."""
    app, root = Flask(__name__, static_folder=None), f"/{secret}/"
    app.config["MAX_CONTENT_LENGTH"] = 2**22
    app.register_blueprint(routes, url_prefix=root)

    @app.before_request
    def admit() -> tuple[dict[str, str], int] | None:
        g.nonce = secrets.token_urlsafe(16)
        has_secret = secrets.compare_digest(request.path.encode()[: len(root)], root.encode())
        # Another site's name may be made to stand for this machine. The port may be a tunnel's.
        is_here = request.host.partition(":")[0] in (_LOOPBACK, "localhost")
        is_ours = request.headers.get("Origin") in (None, f"http://{request.host}") and (
            request.headers.get("Sec-Fetch-Site") in (None, "none", "same-origin")
            or request.path == root  # a link may lead to the page, which no other site can read
        )
        if has_secret and is_here and is_ours:
            return None
        return {"error": "Open the whole address that nearwise printed. Each run has its own."}, 403

    @app.errorhandler(OSError)
    @app.errorhandler(ValueError)
    def explain(error: Exception) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 422

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.update(_HEADERS | {"Content-Security-Policy": _POLICY.format(g.nonce)})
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
        self.finished = threading.Event()

    def serve(self, routes: Blueprint, *, in_browser: bool) -> None:
        """Answer until ``finished`` is set, or a signal comes."""
        with ExitStack() as door:
            routes.before_request(door.close)  # it has served once the page is asked for
            app, fd = make_app(routes, self._secret), self._listener.fileno()
            server = make_server(_LOOPBACK, self._port, app, True, request_handler=_Unlogged, fd=fd)
            if in_browser and _has_screen():
                with suppress(OSError):  # the address has been printed
                    door.enter_context(_opened(self.address))
            threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
            try:
                while not self.finished.wait(0.2):  # on Windows, Ctrl-C does not end a wait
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


def _has_screen() -> bool:
    """Without one, a text browser would take the terminal over."""
    named = {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
    return os.name != "posix" or os.uname().sysname == "Darwin" or bool(named)


@contextmanager
def _opened(address: str) -> Iterator[None]:
    """By way of a private file, since every user can read a browser's command line.

    A browser that is confined as a snap can read neither /tmp nor a hidden folder of the home.
    """
    with tempfile.TemporaryDirectory(prefix="nearwise-", dir=Path.home()) as folder:
        door = Path(folder, "open.html")
        door.write_text(f'<meta http-equiv="refresh" content="0;url={address}">')
        threading.Thread(target=webbrowser.open, args=[door.as_uri()], daemon=True).start()
        yield
