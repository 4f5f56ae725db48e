"""Every scenario, in the order in which they run."""

from bench.scenarios import endurance, flow, memory, overhead, scale, throughput, waiting, workers

SCENARIOS = [
    *throughput.SCENARIOS,
    *workers.SCENARIOS,
    *waiting.SCENARIOS,
    *flow.SCENARIOS,
    *overhead.SCENARIOS,
    *memory.SCENARIOS,
    *scale.SCENARIOS,
    *endurance.SCENARIOS,
]
