"""Every scenario, in the order in which they run."""

from bench.scenarios import (
    endurance,
    flow,
    instructions,
    memory,
    overhead,
    real_mix,
    scale,
    tenants,
    throughput,
    waiting,
    workers,
)

SCENARIOS = [
    *throughput.SCENARIOS,
    *instructions.SCENARIOS,
    *workers.SCENARIOS,
    *waiting.SCENARIOS,
    *flow.SCENARIOS,
    *overhead.SCENARIOS,
    *tenants.SCENARIOS,
    *memory.SCENARIOS,
    *scale.SCENARIOS,
    *endurance.SCENARIOS,
    *real_mix.SCENARIOS,
]
