"""`queue-ext work --url` drains a backlog into an empty endpoint, beside our Python worker."""

import sys
from functools import partial

from bench import peers
from bench.contenders import QUEUE_EXT, Command
from bench.drain import drain
from bench.fixture import Fixture, Load
from bench.model import Case, Plan, Scenario
from bench.targets import ratio
from bench.workers.protocol import BATCH

PYTHON = "Python worker"
AT_ONCE = 50
#: It holds as many jobs as the Python worker claims at once.
AHEAD = f"--url -j {AT_ONCE} --prefetch {BATCH - AT_ONCE}"
LOCAL = f"{AHEAD} --unix-socket"


def url_worker(socket: str, jobs: int, prefetch: int) -> Command:
    program = [sys.executable, "-m", "bench.workers.queue_ext_url"]
    return lambda: [*program, peers.c_program("empty_endpoint"), socket, str(jobs), str(prefetch)]


def cases(plan: Plan) -> list[Case]:
    count = plan.pick(100_000, 50_000, 5_000)

    def case(name: str, rate: int, command: Command) -> Case:
        run = partial(drain, Fixture(QUEUE_EXT, (Load(count),)), command)
        return Case(name, QUEUE_EXT, run, 1.5 + count / rate)

    return [
        case(PYTHON, 50_000, lambda: [sys.executable, "-m", "bench.workers.queue_ext_worker"]),
        case(AHEAD, 30_000, url_worker("tcp", AT_ONCE, BATCH - AT_ONCE)),
        case(LOCAL, 40_000, url_worker("unix", AT_ONCE, BATCH - AT_ONCE)),
        case(f"--url -j {BATCH}", 25_000, url_worker("tcp", BATCH, 0)),
        case("--url -j 8", 6_000, url_worker("tcp", 8, 0)),
    ]


SCENARIOS = [
    Scenario(
        "url_worker",
        "queue-ext work --url, with an empty endpoint",
        cases,
        [ratio(case, PYTHON, "≥ 0.5") for case in [AHEAD, LOCAL]],
    )
]
