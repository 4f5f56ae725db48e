"""Thumbnails: many producers, a few workers, and `add` and `del` of one name stay in order.

    python thumbnails.py work DIRECTORY    # start a few
    python thumbnails.py add NAME IMAGE
    python thumbnails.py del NAME

The name is the job's `group_key`. So a `del` cannot overtake the `add` before it, even one that
is slow or waits for a retry, while other names go on in parallel.
"""

import sys
from functools import partial
from pathlib import Path
from urllib.parse import quote

import psycopg
from PIL import Image
from psycopg.types.json import Jsonb

from worker import Job, Worker

PUSH = "SELECT queue_push(%s, queue => 'thumbnails', group_key => %s)"


def add(db: psycopg.Connection, name: str, image: Path) -> None:
    db.execute(PUSH, [Jsonb({"op": "add", "name": name, "image": str(image.resolve())}), name])


def delete(db: psycopg.Connection, name: str) -> None:
    db.execute(PUSH, [Jsonb({"op": "del", "name": name}), name])


def apply(directory: Path, job: Job) -> None:
    thumbnail = directory / f"{quote(job.payload['name'], safe='')}.png"
    if job.payload["op"] == "del":
        thumbnail.unlink(missing_ok=True)
        return
    draft = directory / f"{job.id}.tmp"
    with Image.open(job.payload["image"]) as image:
        image.thumbnail((128, 128))
        image.convert("RGBA").save(draft, "PNG")
    draft.replace(thumbnail)  # Readers never see half a file.


def connect() -> psycopg.Connection:
    # No prepared statements: behind a pooler, each transaction may get another session.
    return psycopg.connect(prepare_threshold=None)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["work", target]:
            Worker("thumbnails", partial(apply, Path(target))).run()
        case ["add", key, source]:
            with connect() as connection:
                add(connection, key, Path(source))
        case ["del", key]:
            with connect() as connection:
                delete(connection, key)
        case _:
            sys.exit(__doc__)
