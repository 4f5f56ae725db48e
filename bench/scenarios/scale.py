"""The single-job loop in a crowded database, against the same loop with 10,000 jobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bench import loop
from bench.contenders import FIELD, GRAPHILE_WORKER, HAND_TUNED, PGMQ, QUEUE_EXT, Contender
from bench.fixture import Fixture, Load
from bench.model import Case, Plan, Scenario
from bench.pgbench import Clients
from bench.targets import OURS, leads, ratio

#: The libraries take minutes to load 10 million jobs, so they do it only when asked.
FAST_LOADERS = (QUEUE_EXT, PGMQ, HAND_TUNED)


def crowded(
    plan: Plan, suffix: str, fixtures: Sequence[Fixture], queue: str = "bench"
) -> list[Case]:
    clients = Clients(4, queue=queue)
    return [
        loop.case(fixture, clients, plan.seconds(), suffix, fixture.contender in FAST_LOADERS)
        for fixture in fixtures
    ]


def for_each(contenders: Sequence[Contender], like: Fixture) -> list[Fixture]:
    return [replace(like, contender=contender, shared=True) for contender in contenders]


def millions(plan: Plan) -> int:
    return plan.size(10_000_000, smoke=20_000)


def waiting(plan: Plan) -> list[Case]:
    """One load serves twice: the loop runs on the long queue, and on a short one beside it."""
    fixtures = for_each(FIELD, Fixture(QUEUE_EXT, (Load(millions(plan)), Load(queue="other"))))
    beside = crowded(plan, ", in another queue", fixtures, queue="other")
    return [
        *crowded(plan, ", waiting", fixtures),
        *(replace(case, setup_seconds=0) for case in beside),
    ]


def scheduled(plan: Plan) -> list[Case]:
    loads = (Load(millions(plan), delay=86_400), Load())
    return crowded(plan, ", scheduled", for_each(FIELD, Fixture(QUEUE_EXT, loads)))


def spread(plan: Plan) -> list[Case]:
    """The usual backlog, spread out. A round picks its queue or priority at random."""
    queues = Fixture(QUEUE_EXT, variants=("queues",), values={"keys": plan.pick(1_000, 1_000, 20)})
    priorities = Fixture(QUEUE_EXT, variants=("priorities",), values={"keys": 100})
    with_priorities = [QUEUE_EXT, GRAPHILE_WORKER, HAND_TUNED]
    return [
        *crowded(plan, ", 1,000 queues", for_each(FAST_LOADERS, queues)),
        *(
            replace(case, by_default=True)
            for case in crowded(plan, ", 100 priorities", for_each(with_priorities, priorities))
        ),
    ]


def leased(plan: Plan) -> list[Case]:
    running = plan.size(100_000, smoke=1_000)
    loads = (Load(running, held=running), Load())
    return crowded(plan, ", running", for_each(FIELD, Fixture(QUEUE_EXT, loads)))


def scenario(name: str, title: str, cases: Callable[[Plan], list[Case]], *kinds: str) -> Scenario:
    def with_baseline(plan: Plan) -> list[Case]:
        return [*crowded(plan, "", [Fixture(QUEUE_EXT, shared=True)]), *cases(plan)]

    targets = [
        target
        for kind in kinds
        for target in [ratio(f"{OURS}, {kind}", OURS, "≥ 0.8"), *leads(f", {kind}")]
    ]
    return Scenario(name, title, with_baseline, targets)


SCENARIOS = [
    scenario("many_waiting", "10 million jobs waiting", waiting, "waiting", "in another queue"),
    scenario("many_scheduled", "10 million jobs scheduled", scheduled, "scheduled"),
    scenario("spread", "1,000 queues; 100 priorities", spread, "1,000 queues", "100 priorities"),
    scenario("long_leases", "100,000 jobs running under long leases", leased, "running"),
]
