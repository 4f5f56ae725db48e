"""Logical replication of all tables, from one database to another."""

from psycopg import sql

from harness.daemon import Connection, Daemon
from harness.waiting import wait_until

#: What both servers need.
SETTINGS = {
    "wal_level": "logical",
    "wal_retrieve_retry_interval": "50ms",
    "wal_writer_delay": "10ms",
    "wal_receiver_status_interval": "1s",
}


class Subscription:
    """Publishes on `server`, subscribes, and if it `waits`, sees the first sync through."""

    def __init__(
        self,
        server: Daemon,
        publisher: Connection,
        subscriber: Connection,
        copy_data: bool = True,
        two_phase: bool = False,
        waits: bool = True,
    ) -> None:
        self.publisher, self.subscriber = publisher, subscriber
        self.name = f"to_{subscriber.info.dbname}"
        for db in (publisher, subscriber):
            db.execute("CREATE TABLE IF NOT EXISTS public.beacon (number bigint PRIMARY KEY)")
        publisher.execute(f"CREATE PUBLICATION {self.name} FOR ALL TABLES")
        # On its own, since a subscription within one server cannot make its slot.
        publisher.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [self.name])
        subscribe = sql.SQL(
            "CREATE SUBSCRIPTION {0} CONNECTION {1} PUBLICATION {0}"
            " WITH (create_slot = false, copy_data = {2}, two_phase = {3})"
        )
        source = server.dsn(publisher.info.dbname)
        subscriber.execute(
            subscribe.format(sql.Identifier(self.name), source, copy_data, two_phase)
        )
        if not waits:
            return
        syncing = "SELECT FROM pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r')"
        wait_until(lambda: not subscriber.execute(syncing).rowcount, 120, message="the first sync")
        self.catch_up()

    def catch_up(self) -> None:
        """Returns when the subscriber has all that was committed before."""
        send = "INSERT INTO public.beacon SELECT txid_current() RETURNING number"
        [sent] = self.publisher.execute(send).fetchall()
        arrived = "SELECT FROM public.beacon WHERE number = %s"
        wait_until(lambda: self.subscriber.execute(arrived, sent).rowcount, 120, message="the rows")

    def disable(self) -> None:
        self.subscriber.execute(f"ALTER SUBSCRIPTION {self.name} DISABLE")

    def drop(self) -> None:
        # Within one server, a table's sync waits for every open transaction, and so for the DROP.
        found = "SELECT FROM pg_subscription WHERE subname = %s"
        if self.subscriber.execute(found, [self.name]).rowcount:
            self.disable()
            busy = "SELECT FROM pg_stat_subscription WHERE subname = %s AND pid IS NOT NULL"
            wait_until(lambda: not self.subscriber.execute(busy, [self.name]).rowcount)
        self.subscriber.execute(f"DROP SUBSCRIPTION IF EXISTS {self.name}")
