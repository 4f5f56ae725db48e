"""A Celery application, set up as docs/celery.md says. Its tasks note each run in a table."""

import os
import time

import psycopg
from celery import Celery, Task

#: The part of a URL after `://`.
DATABASE = os.environ.get("DATABASE", "")
VISIBILITY_TIMEOUT = 5


def make_app(database: str) -> Celery:
    app = Celery("tasks", broker=f"pgmq://{database}")
    app.conf.broker_transport_options = {
        "init_extension": False,
        "visibility_timeout": VISIBILITY_TIMEOUT,
        "wait_time_seconds": 1,
    }
    app.conf.task_acks_late = True
    return app


app = make_app(DATABASE)


def note(name: str) -> int:
    """Returns how many runs of that name there have been."""
    with psycopg.connect(f"postgresql://{DATABASE}", autocommit=True) as db:
        db.execute("INSERT INTO runs (name) VALUES (%s)", [name])
        return len(db.execute("SELECT FROM runs WHERE name = %s", [name]).fetchall())


@app.task(name="plain")
def plain(name: str) -> None:
    note(name)


@app.task(name="fails_twice", bind=True)
def fails_twice(task: Task, name: str) -> None:
    note(name)
    if task.request.retries < 2:
        raise task.retry(countdown=0.1)


@app.task(name="hangs_once")
def hangs_once(name: str) -> None:
    if note(name) == 1:
        time.sleep(600)
