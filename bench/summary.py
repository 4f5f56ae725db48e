"""The table of headline figures. It is made from the full tables, so the two cannot differ."""

from bench import tables
from bench.targets import OURS

#: Each row's words, its scenario, and the heading that the scenario is under.
ROWS = [
    ("One job at a time, 4 clients", "single", "one-job-at-a-time"),
    ("The same, 50 clients", "single_50", "one-job-at-a-time"),
    ("The same, 4 clients, asynchronous commit", "single_async", "one-job-at-a-time"),
    ("`queue_next`, 4 clients", "next", "ack-and-claim-in-one-call"),
    ("`queue_next`, 50 clients", "next_50", "ack-and-claim-in-one-call"),
    ("Batches of 100", "batch", "batches-of-100"),
    ("Draining a backlog", "drain", "draining-a-backlog"),
    ("10 KB payloads", "large_payloads", "large-payloads"),
    ("2,000 clients through PgBouncer", "pooler", "through-pgbouncer"),
    ("Batches of 10, under an old snapshot", "old_snapshot", "under-an-old-snapshot"),
]
OTHERS = ["pgmq", "graphile-worker", "pg-boss", "hand-tuned"]


def render(blocks: dict[str, str]) -> str:
    """`blocks` has what the page of benchmarks says for each scenario."""
    rows = [["", "jobs/s", *(f"× {other}" for other in OTHERS)]]
    for words, scenario, heading in ROWS:
        rates = _first_figures(blocks[scenario])
        if OURS in rates:
            ratios = [f"{rates[OURS] / rates[it]:.2f}" if it in rates else "" for it in OTHERS]
            rows.append(
                [f"[{words}](benchmarks.md#{heading})", tables.number(rates[OURS]), *ratios]
            )
    return tables.table(rows)


def _first_figures(block: str) -> dict[str, float]:
    cells = (line.split("|")[1:3] for line in block.splitlines() if line.startswith("|"))
    return {
        name.strip(): float(figure.replace(",", ""))
        for name, figure in cells
        if name.strip() in [OURS, *OTHERS]
    }
