"""examples/nightly.py: a schedule's job fans out and is joined again."""

from datetime import UTC, time, timedelta

import pytest

from pg_test.examples.support import value, wait_for_drain


@pytest.mark.parametrize("shops", [25, 0])
def test_one_tick_makes_one_report(db, start, shops):
    start("python", "nightly.py", "install").finish()
    db.execute("SELECT queue_configure('reports', keep_done => '1 hour', max_attempts => 1)")
    night = value(db, "SELECT next_run_at FROM queue_schedules")
    assert night.astimezone(UTC).time() == time(2, 30)

    db.execute("SELECT set_config('queue_ext.schedule_clock', %s, false)", [night.isoformat()])
    db.execute("SELECT queue_maintain()")
    plan, pushed_at = db.execute("SELECT id, pushed_at FROM queue_jobs").fetchone()
    yesterday = pushed_at.astimezone(UTC).date() - timedelta(days=1)
    db.execute(
        """INSERT INTO sales SELECT 'shop ' || shop, %s::date + shift, shop * cents
           FROM generate_series(1, %s) shop, generate_series(-1, 1) shift,
                generate_series(1, 4) cents""",
        [yesterday, shops],
    )
    for _ in range(3):
        start("python", "nightly.py", "work")
    wait_for_drain(db)

    totals = {f"shop {shop}": shop * 10 for shop in range(1, shops + 1)}
    assert db.execute("SELECT * FROM reports").fetchall() == [(yesterday, totals)]
    children = """SELECT payload->>'step', state FROM queue_jobs
                  WHERE parent_id = %s ORDER BY finished_at"""
    steps = db.execute(children, [plan]).fetchall()
    assert steps == [("sum", "done")] * shops + [("join", "done")]
