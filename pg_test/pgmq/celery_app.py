"""A Celery application, set up as docs/celery.md says. Its tasks note each run in a table."""

import os
import time

import psycopg
from celery import Celery, Task

#: The part of a URL after `://`.
DATABASE = os.environ.get("DATABASE", "")
VISIBILITY_TIMEOUT = 5
NOTE = "WITH new AS (INSERT INTO runs (name) VALUES (%s)) SELECT name FROM runs"


def make_app(database: str) -> Celery:
    app = Celery("tasks", broker=f"pgmq://{database}")
    # Or a killed worker's task would take half an hour to come back.
    options = {"init_extension": False, "visibility_timeout": VISIBILITY_TIMEOUT}
    app.conf.broker_transport_options = options
    return app


app = make_app(DATABASE)


def note(name: str) -> set[str]:
    """Returns all the names so far."""
    with psycopg.connect(f"postgresql://{DATABASE}", autocommit=True) as db:
        return {it for (it,) in db.execute(NOTE, [name])}


@app.task(name="plain")
def plain(name: str) -> None:
    note(name)


@app.task(name="fails_twice", bind=True)
def fails_twice(task: Task, name: str) -> None:
    note(name)
    if task.request.retries < 2:
        raise task.retry(countdown=0.1)


@app.task(name="hangs", acks_late=True)
def hangs(name: str) -> None:
    if "mended" not in note(name):
        time.sleep(600)
