"""Two teams in one database. Everything of the other team's has SECRET in it."""

from collections.abc import Iterator
from typing import Any

from harness import Job, Queue
from pg_test.contract.surface import FUNCTIONS
from pg_test.upgrade.checks import MEMBERS

SECRET = "s3cret"
MINE, THEIRS = "mine.jobs", f"{SECRET}.jobs"
#: What both teams use, or what may be found out to be taken.
KEY, WORKER, SCHEDULE = "shared key", "shared worker", "taken"

PUBLIC_FUNCTIONS = f"""
    SELECT substr(proname, 7), proargnames[:pronargs] FROM pg_proc p
    JOIN {MEMBERS} ON (classid, objid, extnamespace) = (p.tableoid, p.oid, pronamespace)
    ORDER BY 1"""

PUBLIC_VIEWS = f"""
    SELECT relname, array_agg(attname::text ORDER BY attnum) FROM pg_class c
    JOIN {MEMBERS} ON (classid, objid, extnamespace) = (c.tableoid, c.oid, relnamespace)
    JOIN pg_attribute ON attrelid = c.oid WHERE relkind = 'v' GROUP BY relname"""

TABLES = """SELECT oid::regclass::text FROM pg_class
            WHERE relnamespace = 'queue_ext'::regnamespace AND relkind = 'r'
              AND relname <> 'history'  -- It gains a row whenever a minute ends."""

#: The arguments that cannot point to anything of another's. Any other must be among `Team.handles`.
HARMLESS = {
    *["payload", "payloads", "priority", "run_at", "delay", "max_attempts", "headers", "n"],
    *["lease", "wait", "if_stale", "result", "error", "retry_in", "outcome", "value", "timeout"],
    *["at_most", "backoff", "max_backoff", "buckets", "keep_done", "keep_results", "keep_dead"],
    *["dedupe_for", "concurrency", "worker_concurrency", "group_concurrency", "group_order"],
    *["rate_limit", "rate_period", "reset", "spread", "state", "cron", "timezone", "overlap"],
    *["role", "rights", "before_id"],
}


class Team:
    """Fills a queue with one of everything. The worker has no reason to change any of it."""

    def __init__(self, q: Queue, queue: str) -> None:
        self.q, self.queue, word = q, queue, queue.split(".")[0]
        q.configure(queue, lease="1 h", rate_limit=999, rate_period="1 year", concurrency=99)
        q.configure_group(queue, word, rate_limit=999, rate_period="1 year")
        q.subscribe(queue, f"{word}.#")
        q.grant_on("pg_monitor", "watch", f"{word}.*")
        q.schedule(SCHEDULE if queue == THEIRS else word, "0 0 29 2 *", f'"{word}"', queue)

        history = """INSERT INTO queue_ext.history (queue, minute, pushed, claimed, done, retried,
                         dead, ready) VALUES (%s, now() - interval '1 h', 1, 1, 1, 0, 0, 0)"""
        q.run(history, queue)

        def start(**options: Any) -> Job:
            q.push_job(word, queue=queue, headers={word: word}, **options)
            return q.take(queue=queue, worker=WORKER)

        done, dead, suspended = start(), start(), start()
        q.ack(done.receipt, f'"{word}"')
        q.fail(dead.receipt, word, outcome="dead")
        q.wait_for(suspended, SCHEDULE)
        self.running = start(group_key=word)
        q.checkpoint(self.running, word, word)
        self.ids = [done.id, dead.id, suspended.id, self.running.id]
        self.ids += [
            q.push(word, queue=queue, dedupe_key=KEY),
            q.push(word, queue=queue, delay="1 year"),
        ]

    def handles(self) -> dict[str, list[object]]:
        """For each argument that can point to something of this team's, the values that do."""
        queue, receipts, ids = (
            self.queue,
            [self.running.receipt],
            f"{{{','.join(map(str, self.ids))}}}",
        )
        options = [f'"reply_to": "{queue}"', f'"depends_on": {self.ids}']
        keyed = [f'"dedupe_key": "{KEY}", "on_duplicate": "{it}"' for it in ["keep", "replace"]]
        in_mine = [f'"queue": "{MINE}", {option}' for option in options + keyed]
        sought = {"queue": queue, "worker": WORKER, "group_key": SECRET, "text": SECRET}
        return {
            **{name: [queue] for name in ["queue", "reply_to", "queues", "topic"]},
            **{name: list(self.ids) for name in ["id", "parent_id"]},
            **{name: [receipts] for name in ["receipts", "ack"]},
            **{name: [ids] for name in ["ids", "depends_on"]},
            "receipt": list(receipts),
            "then_queues": [[queue]],
            "worker": [WORKER],
            "name": [SCHEDULE],
            "pattern": [f"{SECRET}.#", "#", "*.jobs"],
            "dedupe_key": [KEY],
            "on_duplicate": ["replace"],
            "group_key": [SECRET],
            "paused": [True],
            "filter": [f'{{"{key}": "{it}"}}' for key, it in sought.items()] + ["{}"],
            "options": [f"{{{option}}}" for option in options],
            "jobs": [f'{{"payload": 1, {it}}}' for it in [f'"queue": "{queue}"', *in_mine]],
        }

    def rows(self) -> list[str]:
        """All that the tables have of it, apart from what changes when a lease is indexed."""
        fleeting = ["shelf", "due_at", "indexed_worker"]
        select = """SELECT (to_jsonb(t) - %s::text[])::text FROM {} t
                    WHERE t::text LIKE %s OR (to_jsonb(t) ->> 'job')::bigint = ANY (%s)
                       OR (to_jsonb(t) ->> 'needs')::bigint = ANY (%s)"""
        params = fleeting, f"%{SECRET}%", self.ids, self.ids
        rows = [
            row
            for table in self.q.column(TABLES)
            for row in self.q.column(select.format(table), *params)
        ]
        return sorted(rows) + self.q.states(*self.ids)


def attempts(q: Queue, mine: Team, theirs: Team) -> Iterator[tuple[str, dict[str, object]]]:
    """Each function in the catalog, with each argument aimed at the other team, and then all."""
    own = {name: values[0] for name, values in mine.handles().items()}
    own |= {"pattern": "mine.#", "name": "mine"}
    handles = theirs.handles()
    for function, names in q.run(PUBLIC_FUNCTIONS):
        names = [name for name in names or [] if name not in HARMLESS]
        valid = {name: own.get(name, value) for name, value in FUNCTIONS[function].items()}
        valid |= {"on_duplicate": "keep", "dedupe_key": KEY} if "on_duplicate" in valid else {}
        yield function, valid
        for name in names:
            yield from ((function, valid | {name: value}) for value in handles[name])
        yield function, valid | {name: handles[name][0] for name in names}
