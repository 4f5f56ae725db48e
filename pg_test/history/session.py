"""One client's connection. It writes the history, and finds its feet again after any fault."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from harness import Queue, wait_until
from pg_test.history.record import Call, Fact, History, Transaction
from pg_test.history.site import Site

_transaction_ids = itertools.count(1)


class Undo(Exception):
    """Rolls back the innermost savepoint, or the transaction if there is none."""


def is_expected(error: psycopg.Error, isolation: str) -> bool:
    """Whether the contract or an injected fault explains this error."""
    message = error.diag.message_primary or ""
    match error.sqlstate:
        case None:
            return isinstance(error, psycopg.OperationalError)
        case "40001":
            return isolation != "READ COMMITTED"
        case "57014":
            return "statement timeout" not in message
        case "40P01" | "53100" | "57P01" | "57P02" | "57P03":
            return True
    return "File too large" in message


class Session:
    def __init__(self, site: Site, history: History) -> None:
        self.site = site
        self.history = history
        #: Set from another thread, to stop waiting for a server that will not return.
        self.abandoned = False
        self._q = site.connect()
        self._backend = self._q.pid
        self._transaction = Transaction(0, "READ COMMITTED", time.time())
        self._calls: list[Call] = []

    @property
    def isolation(self) -> str:
        return self._transaction.isolation

    def close(self) -> None:
        self._q.db.close()

    def transaction(
        self,
        body: Callable[[], object],
        isolation: str = "READ COMMITTED",
        prepare: bool = False,
        commit: bool = True,
    ) -> list[Fact] | None:
        """Runs `body` as one transaction, and returns its facts if it surely committed."""
        transaction = Transaction(next(_transaction_ids), isolation, time.time())
        self._transaction, self._calls = transaction, []
        try:
            self.execute(f"BEGIN ISOLATION LEVEL {isolation}")
            try:
                body()
            except Undo:
                prepare = commit = False
            self._end(prepare, commit)
        except psycopg.Error as error:
            transaction.error = error.sqlstate or "lost"
            if not is_expected(error, isolation):
                self.history.errors.append(f"{error.sqlstate} at {isolation}: {error}")
            if not transaction.prepared and error.diag.severity_nonlocalized == "ERROR":
                transaction.told = False
            wait_until(self._recover, timeout=300, interval=0.03, message="the server to return")
        transaction.settled = time.time()
        self.history.transactions.append(transaction)
        self.history.calls.extend(self._calls)
        if not transaction.told:
            return None
        return [fact for call in self._calls if not call.undone for fact in call.facts]

    def savepoint(self, body: Callable[[], object], keep: bool) -> None:
        first = len(self._calls)
        self.execute("SAVEPOINT step")
        try:
            body()
        except Undo:
            keep = False
        if not keep:
            for call in self._calls[first:]:
                call.undone = True
            self.execute("ROLLBACK TO step")
        self.execute("RELEASE step")

    def execute(self, query: str, *params: object) -> list[tuple[Any, ...]]:
        """Runs a statement that tells the checker nothing."""
        return self._q.run(query, *params)

    @contextmanager
    def call(self) -> Iterator[Queue]:
        """Times the one call made in the block, whose meaning the caller then adds with `learn`."""
        call = Call(self._transaction, time.time(), 0)
        try:
            yield self._q
        finally:
            call.returned = time.time()
            self._calls.append(call)

    def learn(self, facts: Iterable[Fact]) -> None:
        self._calls[-1].facts.extend(facts)

    def _end(self, prepare: bool, commit: bool) -> None:
        transaction = self._transaction
        verb = "COMMIT" if commit else "ROLLBACK"
        if commit or prepare:
            self.execute("INSERT INTO witness VALUES (%s)", transaction.id)
            transaction.told = None
        if prepare:
            transaction.prepared = True
            self.execute(f"PREPARE TRANSACTION '{transaction.id}'")
            verb += f" PREPARED '{transaction.id}'"
        transaction.ending = time.time()
        self.execute(verb)
        transaction.told = commit

    def _recover(self) -> bool:
        """One try at ending the broken transaction for good. The next fault may break this too."""
        transaction = self._transaction
        try:
            if self._q.db.closed:
                self._q = self.site.connect()
            if self._q.db.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                self.execute("ROLLBACK")
            backend = self._q.pid
            lingers = "SELECT FROM pg_stat_activity WHERE pid = %s"
            if backend != self._backend and self.execute(lingers, self._backend):
                return False
            self._backend = backend
            in_doubt = "SELECT FROM pg_prepared_xacts WHERE gid = %s"
            if transaction.prepared and self.execute(in_doubt, str(transaction.id)):
                transaction.ending = min(transaction.ending, time.time())
                self.execute(f"COMMIT PREPARED '{transaction.id}'")
        except psycopg.Error:
            return self.abandoned
        return True
