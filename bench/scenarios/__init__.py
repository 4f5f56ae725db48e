"""Every scenario, in the order in which they run."""

from bench.scenarios import (
    dormant,
    endurance,
    flow,
    group_limits,
    instructions,
    memory,
    overhead,
    push_jobs,
    real_mix,
    scale,
    tenants,
    throughput,
    topics,
    waiting,
    workers,
    workflows,
)

SCENARIOS = [
    *throughput.SCENARIOS,
    *instructions.SCENARIOS,
    *workers.SCENARIOS,
    *workflows.SCENARIOS,
    *waiting.SCENARIOS,
    *flow.SCENARIOS,
    *group_limits.SCENARIOS,
    *overhead.SCENARIOS,
    *push_jobs.SCENARIOS,
    *topics.SCENARIOS,
    *tenants.SCENARIOS,
    *memory.SCENARIOS,
    *scale.SCENARIOS,
    *dormant.SCENARIOS,
    *endurance.SCENARIOS,
    *real_mix.SCENARIOS,
]
