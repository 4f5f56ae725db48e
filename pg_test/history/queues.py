"""The queues that the clients use. Most have one feature, so that its rule can be judged alone."""

from dataclasses import dataclass

LEASE = 1.0
MAX_BACKOFF = 0.1
MAX_ATTEMPTS = 20
RATE_PERIOD = 0.05


@dataclass(frozen=True)
class Profile:
    """How one queue is set up and used."""

    name: str
    #: Its share of the clients' pushes and claims.
    weight: int = 1

    # What its jobs are pushed with.
    batched: bool = False
    fragile: bool = False
    dependent: bool = False
    groups: int = 0
    dedupe_keys: int = 0
    on_duplicate: str = "keep"

    # Its settings.
    dedupe_for: float = 0
    concurrency: int | None = None
    worker_concurrency: int | None = None
    group_concurrency: int = 1
    group_order: str = "strict"
    rate_limit: int | None = None

    # What operators do to it meanwhile.
    purged: bool = False
    retuned: bool = False

    @property
    def unhindered(self) -> bool:
        """Whether nothing but its due time and open transactions can keep a job from a claim."""
        limits = self.concurrency or self.worker_concurrency or self.rate_limit
        return not (limits or self.groups or self.dependent or self.purged or self.retuned)


#: Filled by the extension alone, when a job of a `fragile` queue finishes.
REPLIES = Profile("replies")

QUEUES = {
    queue.name: queue
    for queue in [
        REPLIES,
        Profile("bulk", weight=4, batched=True),
        Profile("plain", weight=2),
        Profile("fragile", fragile=True),
        Profile("ordered", groups=6),
        Profile("loose", groups=4, group_concurrency=2, group_order="loose"),
        Profile("flow", dependent=True),
        Profile("cached", dedupe_keys=12, dedupe_for=0.2),
        Profile("debounced", dedupe_keys=12, on_duplicate="replace"),
        Profile("limited", concurrency=5, worker_concurrency=3),
        Profile("metered", rate_limit=5),
        Profile("purged", purged=True, groups=4),
        Profile("mixed", groups=8, dependent=True, retuned=True),
    ]
}
