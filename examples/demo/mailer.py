"""One of the demo's workers. It "sends" a mail by adding a row to the table `sent`."""

import signal
from multiprocessing.connection import Connection as Pipe

import psycopg

CLAIM = """
    SELECT id, receipt, payload, attempt
    FROM queue_claim(%s, 10, queue => 'mail', wait => '1 s')
"""

# The row and the ack commit together, and only if the receipt still holds: exactly once.
SEND = "INSERT INTO sent (job_id, attempt) SELECT %s, %s WHERE queue_ack(%s)"


def work(dsn: str, name: str, stuck: Pipe) -> None:
    """Works until it is killed. If a job hangs, it first tells `stuck` who and which."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    with psycopg.connect(dsn, autocommit=True, prepare_threshold=None) as db:
        while True:
            for job_id, receipt, payload, attempt in db.execute(CLAIM, [name]).fetchall():
                trouble = payload["trouble"] if attempt == 1 else None
                if trouble == "fails":
                    db.execute("SELECT queue_fail(%s, 'mailbox busy')", [receipt])
                elif trouble == "hangs":
                    stuck.send((name, job_id))
                    signal.pause()
                else:
                    db.execute(SEND, [job_id, attempt, receipt])
