"""A seeded mixture of jobs in every state and on every shelf, which stays as it is."""

from random import Random

from harness import Queue

QUEUES = ["mail", "Mail", "thumbs"]
GROUPS = ["g1", "g2"]
WORKERS = ["w1", "w2"]
WORDS = ["alpha", "Beta", "100%", "a_b", 'say "hi"', "C:\\temp", "Ärger"]


def fill(q: Queue, seed: int, rounds: int = 150) -> None:
    random, pushed = Random(seed), [q.push(queue="idle")]
    q.configure("thumbs", keep_done="1 day", group_order="loose", buckets=2)
    q.pause("empty")
    for number in range(rounds):
        queue = random.choice(QUEUES)
        options = {
            "delay": "1 day",
            "group_key": random.choice(GROUPS),
            "parent_id": random.choice(pushed[:3]),
            "depends_on": [random.choice(pushed[:3])],
            "dedupe_key": str(number),
            "priority": random.randrange(3),
        }
        chosen = {key: value for key, value in options.items() if random.random() < 0.25}
        pushed.append(q.push({"word": random.choice(WORDS)}, queue=queue, **chosen))
        if random.random() < 0.1:
            q.cancel(pushed[-1])
        for job in q.claim(
            int(random.random() < 0.7), random.choice(WORKERS), queue=queue, lease="1 day"
        ):
            error = f"failed: {random.choice(WORDS)}"
            match random.randrange(7):
                case 0:
                    q.ack(job.receipt)
                case 1:
                    q.ack(job.receipt, "1")
                case 2:
                    q.fail(job.receipt, error, outcome="dead")
                case 3:
                    q.fail(job.receipt, error, retry_in="1 day")
                case 4:
                    q.wait_for(job, "signal")


def add_ballast(
    q: Queue, count: int, queue: str = "'ballast'", each: int = 10_000, **options: str
) -> None:
    """Pushes `each` jobs at a time. `queue` is SQL, in which `i` is the number of the push."""
    more = "".join(f", {name} => '{value}'" for name, value in options.items())
    q.run(
        f"""SELECT count(*) FROM generate_series(1, {count // each}) i,
                   queue_push_many(to_jsonb(array_fill(0, ARRAY[{each} + 0 * i])),
                                   queue => {queue}{more})"""
    )
