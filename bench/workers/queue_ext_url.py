"""Usage: python -m bench.workers.queue_ext_url ENDPOINT tcp|unix JOBS PREFETCH work

Runs `queue-ext work --url` against ENDPOINT, which is built from empty_endpoint.c and does the
reporting.
"""

import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack


def listen(kind: str, folder: str) -> tuple[socket.socket, list[str]]:
    """The endpoint's socket, and the options that lead to it."""
    if kind == "unix":
        listener = socket.create_server(f"{folder}/socket", family=socket.AF_UNIX, backlog=1024)
        return listener, ["--url=http://localhost/", f"--unix-socket={folder}/socket"]
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    return listener, [f"--url=http://127.0.0.1:{listener.getsockname()[1]}/"]


def main() -> int:
    _, endpoint, kind, jobs, prefetch, _ = sys.argv
    with ExitStack() as stack:
        listener, route = listen(kind, stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(subprocess.Popen([endpoint], stdin=listener.fileno()).kill)
        command = ["queue-ext", "work", "-qbench", f"-j{jobs}", f"--prefetch={prefetch}", *route]
        worker = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        stack.callback(worker.kill)
        sys.stdin.read()
        worker.terminate()
        _, log = worker.communicate()
    if worker.returncode:
        sys.stderr.buffer.write(log)
    return worker.returncode


if __name__ == "__main__":
    sys.exit(main())
