"""A release pipeline that survives a crash, and waits for a person's approval.

    python pipeline.py work                          # kill it when you like, and start it again
    python pipeline.py start SOURCE TARGET '1 day'   # two directories and a deadline; prints an ID
    python pipeline.py show ID
    python pipeline.py approve ID                    # or: reject ID

    pack -- checksum -- approved in time? -- publish, or else discard

Each attempt runs `release` from the top, and skips the steps that have a checkpoint. A step that
is cut off before its checkpoint runs again, so each is safe to repeat.
"""

import hashlib
import json
import shutil
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from worker import Job, Worker

START = """
    SELECT queue_push(queue => 'releases', payload => jsonb_build_object(
        'source', %s::text, 'target', %s::text, 'patience', %s::interval))
"""


def release(job: Job) -> str | None:
    source, target = Path(job.payload["source"]), Path(job.payload["target"])
    draft = target / f"draft-{job.id}"

    archive = step(job, "pack", lambda: shutil.make_archive(f"{draft}/files", "gztar", source))
    step(job, "checksum", lambda: write_checksum(Path(archive)))

    status, approved = query(
        "SELECT * FROM queue_await(%s, 'approved', %s)", job.receipt, job.payload["patience"]
    )
    if status in ("suspended", "stale"):
        return None  # The worker is free. The answer or the deadline brings the job back.
    if approved:
        step(job, "publish", lambda: publish(draft, target / f"release-{job.id}"))
        return "published"
    step(job, "discard", lambda: shutil.rmtree(draft, ignore_errors=True))
    return "nobody answered" if status == "timed_out" else "rejected"


def step(job: Job, name: str, action: Callable[[], object]) -> Any:
    """Return what `action` returns, or what it returned in an earlier attempt."""
    if name in job.checkpoints:
        return job.checkpoints[name]
    print(f"job {job.id}: {name}", flush=True)
    value = action()
    (saved,) = query("SELECT queue_checkpoint(%s, %s, %s)", job.receipt, name, Jsonb(value))
    if not saved:
        raise RuntimeError("the job is no longer ours")
    return value


def write_checksum(archive: Path) -> str:
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    archive.with_name("SHA256SUMS").write_text(f"{digest}  {archive.name}\n")
    return digest


def publish(draft: Path, final: Path) -> str:
    if not final.exists():
        draft.rename(final)
    return str(final)


def start(source: Path, target: Path, patience: str) -> None:
    print(*query(START, str(source.resolve()), str(target.resolve()), patience))


def show(job_id: int) -> None:
    """What a front end would poll: the checkpoints are the progress."""
    state, result, progress = query(
        "SELECT state, result, queue_checkpoints(%s) FROM queue_result(%s)", job_id, job_id
    )
    print(json.dumps({"state": state, "result": result, "progress": progress}, indent=2))


def answer(job_id: int, approved: bool) -> None:
    (counted,) = query("SELECT queue_signal(%s, 'approved', %s)", job_id, Jsonb(approved))
    if not counted:
        sys.exit("That release is already decided, or there is none.")


def query(statement: str, *arguments: object) -> tuple[Any, ...]:
    """Commit one statement, and return its one row."""
    # No prepared statements: behind a pooler, each transaction may get another session.
    with psycopg.connect(prepare_threshold=None) as db:
        [row] = db.execute(statement, arguments)
        return row


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["work"]:
            Worker("releases", release, batch=1, lease=timedelta(seconds=5)).run()
        case ["start", source, target, patience]:
            start(Path(source), Path(target), patience)
        case ["show", number]:
            show(int(number))
        case ["approve" | "reject" as verdict, number]:
            answer(int(number), verdict == "approve")
        case _:
            sys.exit(__doc__)
