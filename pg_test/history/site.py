"""Where a run takes place: one database, on whichever server is the primary now."""

from datetime import timedelta

from harness import Cluster, Connection
from pg_test.history.queues import LEASE, MAX_ATTEMPTS, MAX_BACKOFF, QUEUES, RATE_PERIOD

SETUP = """
    -- Each transaction writes its id here, which settles later whether it committed.
    CREATE TABLE witness (transaction bigint NOT NULL);
    -- The jobs' work, written in the transaction of their ack.
    CREATE TABLE effect (jobs bigint[] NOT NULL);
"""

CONFIGURE = """
    SELECT queue_configure(%(name)s, lease => %(lease)s, max_attempts => %(max_attempts)s,
        backoff => '10 ms', max_backoff => %(max_backoff)s, dedupe_for => %(dedupe_for)s,
        concurrency => %(concurrency)s, worker_concurrency => %(worker_concurrency)s,
        group_concurrency => %(group_concurrency)s, group_order => %(group_order)s,
        rate_limit => %(rate_limit)s, rate_period => %(rate_period)s)
"""

SESSION = {
    "application_name": "history",
    # Clients that change jobs in opposite orders deadlock, as the contract says they may.
    "deadlock_timeout": "100ms",
    # Only a hang takes this long, and it is reported as an error.
    "statement_timeout": "120s",
}


class Site:
    def __init__(self, cluster: Cluster, dbname: str) -> None:
        #: Every server that has been the primary. A failover adds one.
        self.clusters = [cluster]
        self._log_start = len(cluster.log())
        self.dbname = dbname
        with self.connect() as db:
            db.execute(SETUP)
            for queue in QUEUES.values():
                settings = vars(queue) | {
                    "lease": timedelta(seconds=LEASE),
                    "max_attempts": MAX_ATTEMPTS,
                    "max_backoff": timedelta(seconds=MAX_BACKOFF),
                    "dedupe_for": timedelta(seconds=queue.dedupe_for),
                    "rate_period": timedelta(seconds=RATE_PERIOD) if queue.rate_limit else None,
                }
                db.execute(CONFIGURE, settings)

    @property
    def cluster(self) -> Cluster:
        return self.clusters[-1]

    def log(self) -> str:
        return "".join(cluster.log() for cluster in self.clusters)[self._log_start :]

    def connect(self) -> Connection:
        options = " ".join(f"-c {name}={value}" for name, value in SESSION.items())
        return self.cluster.connect(self.dbname, options=options, prepare_threshold=None)
