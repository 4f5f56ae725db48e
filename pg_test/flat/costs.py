"""What a call costs, in buffers of our tables and indexes, its commit included."""

from statistics import median_low

from psycopg import ClientCursor

from harness import Queue

#: A connection reports its counts only when it is idle, so they outlast a COMMIT in a procedure.
INSTALL = """
    ALTER TABLE queue_ext.job SET (autovacuum_enabled = off);
    CREATE FUNCTION buffers() RETURNS numeric LANGUAGE sql AS $$
        SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
        WHERE relnamespace = 'queue_ext'::regnamespace
    $$;
    CREATE PROCEDURE measure(statement text, INOUT cost int = NULL, INOUT answer text = NULL)
    LANGUAGE plpgsql AS $$
    BEGIN
        cost := -buffers();
        EXECUTE statement INTO answer;
        COMMIT;
        cost := cost + buffers();
    END $$
"""

#: Enough for a walk over them to cost several times what `is_flat` allows.
MANY = 6000


def measure(q: Queue, statement: str, *params: object) -> tuple[int, str | None]:
    """The cost, and the first value that the statement returns."""
    text = ClientCursor(q.db).mogrify(statement, params)
    [(cost, answer)] = q.run("CALL measure(%s)", text)
    return cost, answer


def is_flat(small: int, large: int) -> bool:
    """Each index gains a level or two with the table, which is all that may be added."""
    return large <= 2.5 * small + 25


def push_to_groups(q: Queue, count: int, queue: str = "'big'") -> None:
    """One job to each. `queue` is SQL, in which `i` is the group's number."""
    q.run(f"""SELECT count(queue_push('0', queue => {queue}, group_key => i::text))
              FROM generate_series(1, {count}) i""")


class Round:
    """Makes every call once, on jobs of its own that come before any that a test has left."""

    def __init__(self, q: Queue, **options: object) -> None:
        self.q = q
        self.costs: dict[str, int] = {}
        self.options = "".join(f", {name} => '{value}'" for name, value in options.items())

    def call(self, name: str, statement: str, *params: object) -> str | None:
        self.costs[name], answer = measure(self.q, f"SELECT {statement}", *params)
        return answer

    def push(self, name: str = "push", more: str = "") -> int:
        return int(self.call(name, f"queue_push('0'{self.options}{more})") or 0)

    def claim(self, name: str = "claim") -> str:
        receipt = self.call(name, "receipt FROM queue_claim('probe', 2, lease => '1 h')")
        assert receipt, f"{name} found no job"
        return receipt

    def work(self) -> dict[str, int]:
        job = self.push()
        assert self.call("depth", "queue_depth(at_most => 5)") != "0"
        receipt = self.claim()
        assert not self.call("empty claim", "id FROM queue_claim('probe')")
        assert self.call("extend", "queue_extend(%s, '2 h')", receipt) == "true"
        assert self.call("release", "queue_release(%s)", receipt) == "true"
        receipt = self.claim("second claim")
        assert self.call("fail", "queue_fail(%s, retry_in => '1 h')", receipt) == "retry"
        assert self.call("retry", "queue_retry(%s)", job) == "true"
        receipt = self.claim("third claim")
        assert self.call("result", "state FROM queue_result(%s)", job) == "running"
        dependent = self.push("push of a dependent", f", depends_on => '{{{job}}}'")
        assert self.call("ack", "queue_ack(%s)", receipt) == "true"
        assert self.call("cancel", "queue_cancel(%s)", dependent) == "true"
        assert self.call("delete", "queue_delete(%s)", dependent) == "true"
        return self.costs

    def take_steps(self) -> dict[str, int]:
        """For a database in which the queue has subscribed to the topic `probe.#`."""
        options = '{"timeout": "1 h", "expires_in": "1 h", "dedupe_key": "probe"}'
        job = self.call("publish", "id FROM queue_publish('probe.a.b', '0', NULL, %s)", options)
        receipt = self.call("next", "receipt FROM queue_next('probe', 2)")
        self.call("heartbeat", "status FROM queue_heartbeat(ARRAY[%s])", receipt)
        assert self.call("checkpoint", "queue_checkpoint(%s, 'a', '1')", receipt) == "true"
        assert self.call("await", "status FROM queue_await(%s, 'go')", receipt) == "suspended"
        assert self.call("signal", "queue_signal(%s, 'go')", job) == "true"
        assert self.call("checkpoints", "queue_checkpoints(%s)", job)
        receipt = self.call("resumed next", "receipt FROM queue_next('probe', 2)")
        assert self.call("last ack", "queue_ack(%s)", receipt) == "true"
        return self.costs

    def operate(self) -> dict[str, int]:
        self.q.push_many(2, queue="small")
        self.q.claim(queue="small", worker="crashed")
        assert self.call("workers", "running FROM queue_workers WHERE queue = 'small'") == "1"
        assert self.call("expire_worker", "queue_expire_worker('crashed')") == "1"
        assert self.call("jobs", "count(*) FROM queue_jobs WHERE queue = 'small'") == "2"
        assert self.call("settings", "count(*) FROM queue_settings WHERE queue = 'small'") == "1"
        assert self.call("purge", "queue_purge('small', 'all')") == "2"
        self.call("health", "count(*) FROM queue_health()")
        self.call("maintain", "queue_maintain()")
        return self.costs


def usual(rounds: list[dict[str, int]]) -> dict[str, int]:
    """The median, since a dead entry may be passed once, and the worker comes in between."""
    return {name: median_low(costs[name] for costs in rounds) for name in rounds[0]}


def working_costs(q: Queue, **options: object) -> dict[str, int]:
    return usual([Round(q, **options).work() for _ in range(5)])


def operating_costs(q: Queue) -> dict[str, int]:
    return usual([Round(q).operate() for _ in range(3)])


def grown(before: dict[str, int], after: dict[str, int]) -> dict[str, tuple[int, int]]:
    return {
        name: (was, after[name]) for name, was in before.items() if not is_flat(was, after[name])
    }
