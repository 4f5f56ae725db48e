"""An endpoint on loopback that answers as each job's payload tells it to."""

import json
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes
    client_port: int


class Web(ThreadingHTTPServer):
    """A payload may give the reply's `status`, `headers` and `body`, and how many `times` to send
    that. With `then`, the endpoint will "hang", "drop" the connection or "break" off its reply.
    """

    request_queue_size = 128

    def __init__(self, port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.requests: list[Request] = []
        self.was_hung_up_on = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Web
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(Request(self.path, self.headers, body, self.client_address[1]))
        payload = json.loads(body)
        with suppress(ConnectionError):
            self.answer(payload if isinstance(payload, dict) else {})

    def answer(self, wish: dict[str, Any]) -> None:
        then = wish.get("then")
        self.close_connection = then is not None
        if then == "hang":
            self.rfile.read()
            self.server.was_hung_up_on.set()
        elif then != "drop":
            reply = (wish.get("body", "") * wish.get("times", 1)).encode()
            self.send_response(wish.get("status", 200))
            for name, value in wish.get("headers", {}).items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(reply) + (then == "break")))
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *_: object, **__: object) -> None:
        pass
