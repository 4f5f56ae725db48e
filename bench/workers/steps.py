"""The workflow that every contender runs: three steps, each given the last one's result."""

from bench.workers.protocol import handle

STEPS = ["reserve", "charge", "ship"]

#: The most workflows that a process has claimed at a time.
IN_HAND = 128


def run_step(workflow_id: object, name: str, previous: object) -> dict[str, object]:
    """It only notes the call, so that the benchmark can check that each step ran once."""
    assert previous is not None
    handle(f"{workflow_id}/{name}")
    return {"step": name, "ok": True}
