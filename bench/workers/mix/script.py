"""What every Python driver of the real mix does, as script.mjs does for Node."""

import asyncio
import json
import os
import sys
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

#: One of the script's jobs.
Job = dict[str, Any]
#: Takes a job and the seconds until it is due, if it is a delayed one.
Push = Callable[[Job, float | None], Awaitable[object]]


class Script:
    def __init__(self) -> None:
        self._script = json.loads(sys.stdin.readline())
        self._zero = 0.0
        self._events: deque[str] = deque()
        self.attempts_made: Counter[int] = Counter()

    def __getitem__(self, name: str) -> Any:
        return self._script[name]

    def start(self, number: int) -> tuple[float, str]:
        """Notes that an attempt begins. Returns for how long it works, and its outcome."""
        self._note("started", number)
        attempts = self["jobs"][number]["attempts"]
        seconds, outcome = attempts[min(self.attempts_made[number], len(attempts) - 1)]
        self.attempts_made[number] += 1
        return seconds, outcome

    def stop(self, number: int, outcome: str) -> None:
        self._note("done" if outcome == "ack" else "stopped", number)

    async def play(self, push: Push, depth: Callable[[], Awaitable[object]]) -> NoReturn:
        """Plays the script, and ends the process."""
        print("ready", flush=True)
        self._zero = float(await asyncio.to_thread(sys.stdin.readline))
        pushes = [(at, job) for job in self["jobs"] for at in job["pushes"]]
        line = iter(sorted(pushes, key=lambda push: push[0]))

        async def produce() -> None:
            for at, job in line:
                await asyncio.sleep(at - self._now())
                is_delayed = job["due"] > job["pushes"][0]
                await push(job, max(0, job["due"] - self._now()) if is_delayed else None)
                self._note("pushed", job["number"])

        async def poll() -> None:
            while True:
                await asyncio.sleep(self["sweep"])
                await depth()
                self._note("polled", 0)

        closed = asyncio.Event()
        asyncio.get_running_loop().add_reader(sys.stdin, closed.set)
        tasks = asyncio.gather(poll(), *(produce() for _ in range(self["producers"])))
        while not closed.is_set():
            await asyncio.wait([tasks], timeout=0.25)
            if tasks.done():
                sys.excepthook(Exception, tasks.exception() or Exception(), None)
                os._exit(1)
            self._flush()
        os._exit(0)

    def _now(self) -> float:
        return time.monotonic() - self._zero

    def _note(self, event: str, number: int) -> None:
        self._events.append(f"{event} {number} {self._now():.6f}\n")

    def _flush(self) -> None:
        while self._events:
            lines = [self._events.popleft() for _ in range(len(self._events))]
            print("".join(lines), end="", flush=True)
