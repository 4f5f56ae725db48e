"""Every scenario, in the order in which they run."""

from bench.scenarios import (
    endurance,
    flow,
    memory,
    neighbours,
    overhead,
    real_mix,
    scale,
    throughput,
    waiting,
    workers,
)

SCENARIOS = [
    *throughput.SCENARIOS,
    *workers.SCENARIOS,
    *waiting.SCENARIOS,
    *flow.SCENARIOS,
    *overhead.SCENARIOS,
    *neighbours.SCENARIOS,
    *memory.SCENARIOS,
    *scale.SCENARIOS,
    *endurance.SCENARIOS,
    *real_mix.SCENARIOS,
]
