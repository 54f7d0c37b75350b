"""The read-only HTTP port: metrics, probes, the live page and its data."""

import base64
import hmac
import logging
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from importlib.resources import files
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter
from prometheus_client import make_wsgi_app

from stream_psi.config.services import Address, Http
from stream_psi.errors import InputError, ServiceError
from stream_psi.exporter.metrics import registry_for
from stream_psi.exporter.report_json import report_json
from stream_psi.live_report import Report

log = logging.getLogger(__name__)

_TEXT = "text/plain; charset=utf-8"
_FILES = {
    "/": ("live.html", "text/html; charset=utf-8"),
    "/live.css": ("live.css", "text/css; charset=utf-8"),
    "/live.js": ("live.js", "text/javascript; charset=utf-8"),
    "/runbook": ("runbook.md", _TEXT),
}
_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"),
    ("X-Content-Type-Options", "nosniff"),
]


def application(report: Callable[[], Report], http: Http) -> WSGIApplication:
    """Returns the WSGI application that serves every path."""
    metrics = make_wsgi_app(registry_for(report))
    login = http.password and base64.b64encode(f"{http.username}:{http.password.get_secret_value()}".encode())

    def respond(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        def reply(
            status: HTTPStatus, body: bytes = b"", kind: str = _TEXT, *more: tuple[str, str]
        ) -> list[bytes]:
            body = body or f"{status.phrase}\n".encode()
            headers = [("Content-Type", kind), ("Content-Length", str(len(body))), *_HEADERS, *more]
            start(f"{status.value} {status.phrase}", headers)
            return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

        path = environ["PATH_INFO"]
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return reply(HTTPStatus.METHOD_NOT_ALLOWED, b"", _TEXT, ("Allow", "GET, HEAD"))
        # Probes say nothing of the data, and an orchestrator has no password.
        if path in ("/healthz", "/readyz"):
            passes = report().healthy if path == "/healthz" else report().ready
            return reply(HTTPStatus.OK if passes else HTTPStatus.SERVICE_UNAVAILABLE)
        scheme, _, given = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        if login and not (scheme.lower() == "basic" and hmac.compare_digest(given.encode(), login)):
            return reply(
                HTTPStatus.UNAUTHORIZED, b"", _TEXT, ("WWW-Authenticate", 'Basic realm="stream-psi"')
            )
        if path == "/metrics":
            # prometheus-client refuses HEAD, so it is always asked as if by GET.
            exposition: Iterable[bytes] = metrics({**environ, "REQUEST_METHOD": "GET"}, start)
            return [] if environ["REQUEST_METHOD"] == "HEAD" else exposition
        if path == "/api/v1/report":
            return reply(HTTPStatus.OK, report_json(report()), "application/json")
        if path in _FILES:
            name, kind = _FILES[path]
            return reply(HTTPStatus.OK, (files("stream_psi.exporter") / "page" / name).read_bytes(), kind)
        return reply(HTTPStatus.NOT_FOUND)

    return respond


class _Server(wsgi.Server):
    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        # Without a traceback it is a client's doing, such as plain HTTP sent to the TLS port.
        log.log(level if traceback else logging.DEBUG, "HTTP: %s", msg, exc_info=traceback)


@contextmanager
def serving(report: Callable[[], Report], listen: Address, http: Http) -> Iterator[str]:
    """Serves HTTP on other threads until the block ends, and yields the server's URL."""
    server = _Server(
        (listen.host, listen.port), application(report, http), request_queue_size=128, shutdown_timeout=1
    )
    server.max_request_header_size = server.max_request_body_size = 64 * 1024
    if http.cert_file:
        try:
            server.ssl_adapter = BuiltinSSLAdapter(str(http.cert_file), str(http.key_file))
        except (OSError, ssl.SSLError) as error:
            raise InputError(
                f"http: cannot load {http.cert_file} with the key {http.key_file}: {error.strerror}. "
                "Both must be PEM files, and the key must be the certificate's own."
            ) from None
    try:
        server.prepare()
    except OSError as error:
        reason = str(error).rpartition("] ")[2].rstrip(")")
        raise ServiceError(
            f"Cannot listen on {listen}: {reason}. Stop what is using that port, or choose another address "
            "with `listen` in the config (`--listen` for the demo)."
        ) from None
    thread = threading.Thread(target=server.serve, daemon=True)
    thread.start()
    try:
        yield f"{'https' if http.cert_file else 'http'}://{Address(listen.host, int(server.bind_addr[1]))}"
    finally:
        server.stop()
        thread.join()
