"""`queue-ext ui` on a free port of loopback."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from typing import Self
from urllib.parse import urlencode, urlsplit


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    text: str


class Dashboard:
    """Leaving `with` stops it, and fails if it has stopped by itself or complained.

    Unless it is `hurried`, it gives its queries so long that a busy machine cuts off none.
    """

    def __init__(self, env: Mapping[str, str], *options: str, hurried: bool = False) -> None:
        command = ["queue-ext", "ui", "--listen", "127.0.0.1:0", *options]
        command += [] if hurried else ["--query-timeout", "20s"]
        self._process = subprocess.Popen(
            command, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert self._process.stdout
        greeting = self._process.stdout.readline()
        if " is at " not in greeting:
            raise RuntimeError(greeting + self._process.communicate()[0])
        self.url = greeting.split()[-1]
        self.host = urlsplit(self.url).netloc

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        complaints, _errors = self._process.communicate()
        if complaints or self._process.returncode:
            raise RuntimeError(f"the dashboard ended with {self._process.returncode}: {complaints}")

    def get(self, path: str = "", **headers: str) -> Reply:
        """A header's name has `_` for `-`. No redirect is followed."""
        return self.request("GET", path, None, headers)

    def post(self, path: str, **fields: object) -> Reply:
        """As from one of its own pages."""
        return self.request("POST", path, urlencode(fields), {"Sec_Fetch_Site": "same-origin"})

    def request(
        self, method: str, path: str, body: str | None, headers: Mapping[str, str]
    ) -> Reply:
        connection = HTTPConnection(self.host, timeout=60)
        try:
            target = path if path.startswith("/") else urlsplit(self.url).path + path
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, target, body, named)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())
        finally:
            connection.close()
