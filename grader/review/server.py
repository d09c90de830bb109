"""Serves the review page to this machine's browser, and to nothing else."""

import logging
import secrets
import socket
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from threading import Thread
from typing import Any

import msgspec
from flask import Blueprint, Flask, Response, abort, jsonify, render_template, request, send_file
from waitress import wasyncore
from waitress.server import BaseWSGIServer, create_server
from werkzeug.exceptions import HTTPException

from grader.errors import GraderError
from grader.reports.gradebook import LAYOUTS
from grader.reports.totals import ATTEMPT_RULES
from grader.review.page import ACTIONS, Page

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 8 << 20

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(page: Page, port: int = 0) -> Iterator[str]:
    """Serve in the background, and yield the page's address. Port 0 takes any that is free."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError):
        raise GraderError(
            f"Port {port} is in use, or cannot be used. Leave out --port to take a free one."
        ) from None
    # The token is in the path and not in a cookie, which a browser would send to every port of this machine.
    token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A short queue of requests is no news.
    channels: dict[int, Any] = {}
    server = create_server(
        _application(page, token, port), channels, sockets=[listener], max_request_body_size=MAX_REQUEST_BYTES
    )
    assert isinstance(server, BaseWSGIServer)
    thread = Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://{LOOPBACK}:{port}/{token}/"
    finally:
        server.task_dispatcher.shutdown()
        # Only the server's own thread may close its sockets.
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))  # type: ignore[attr-defined]
        thread.join()


def _application(page: Page, token: str, port: int) -> Flask:
    app = Flask(__name__, static_folder=None)
    site = Blueprint("site", __name__, static_folder="static", url_prefix=f"/{token}")
    hosts = {name if port == 80 else f"{name}:{port}" for name in (LOOPBACK, "localhost")}

    @app.before_request
    def guard() -> None:
        # Another site that resolves to this machine has the wrong Host, and its script the wrong Origin.
        host = request.headers.get("Host")
        if host not in hosts or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403, "This page answers only to its own address.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that 'grader review' printed. It is new each time.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if request.path.endswith(".js") and response.status_code == 200:
            response.mimetype = (
                "text/javascript"  # Windows' registry may say text/plain, which no module may be.
            )
        return response

    @app.errorhandler(Exception)
    def explain(error: Exception) -> tuple[Response, int]:
        if isinstance(error, HTTPException):
            return jsonify(error=error.description), error.code or 500
        if isinstance(error, GraderError):
            return jsonify(error=str(error)), 400
        # Without the exception's own message, which may quote an answer.
        app.logger.error("%s%s", "".join(traceback.format_tb(error.__traceback__)), type(error).__name__)
        return jsonify(error="That failed through a fault in grader. Your earlier grades are saved."), 500

    @site.get("/")
    def index() -> str:
        review = page.review
        usual = next((name for name in LAYOUTS if name in review.answered.layout.lower()), "csv")
        return render_template(
            "review.html", name=review.job.source.name, platforms=LAYOUTS, usual=usual, attempts=ATTEMPT_RULES
        )

    @site.post("/api/<name>")
    def act(name: str) -> Response:
        if name not in ACTIONS:
            abort(404)
        if not request.is_json:
            abort(415)
        action, form = ACTIONS[name]
        try:
            arguments: object = msgspec.json.decode(request.get_data(), type=form)
        except (msgspec.DecodeError, UnicodeError):
            abort(400, "The request is not one that the page makes. Reload the page.")
        return Response(msgspec.json.encode(page.answer(action, arguments)), mimetype="application/json")

    @site.get("/download/<kind>")
    def download(kind: str) -> Response:
        if kind not in page.downloads:
            abort(404)
        name, content = page.downloads[kind]
        return send_file(BytesIO(content), "application/octet-stream", as_attachment=True, download_name=name)

    app.register_blueprint(site)
    return app
