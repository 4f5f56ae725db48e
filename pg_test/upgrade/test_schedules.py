"""A schedule stored by 0.1.0 keeps its reading until it is saved again."""

from datetime import UTC, datetime

import psycopg
import pytest

from pg_test.upgrade.checks import update
from pg_test.upgrade.releases import build

CRON = "0 9 * * *"
#: The hour of its tick in July, in UTC: as 0.1.0 read the zone, and today.
HOURS = {"+02:00": (11, 7), "CET": (8, 7), "-3": (6, 12), "UTC+2": (11, 11), "foo7": (16, None)}
OLD = {zone: old for zone, (old, _) in HOURS.items()}
NEW = {zone: new or old for zone, (old, new) in HOURS.items()}

#: With what 0.1.0 made of ranges that end on Sunday, and of steps.
EXPRESSIONS = ["0 0 * * sat-sun", "0 0 * * mon-sun/2", "0 0 * * 7-sun", "*/90 5/7 L * *"]


@pytest.fixture(scope="module")
def release():
    return build("0.1.0")


@pytest.fixture
def preload():
    return False


def set_clock(q, day, hour=0):
    q.run("SELECT set_config('queue_ext.schedule_clock', %s, false)", july(day, hour).isoformat())


def july(day, hour):
    return datetime(2091, 7, day, hour, tzinfo=UTC)


def next_runs(q):
    return {it.name: it.next_run_at for it in q.view("schedules")}


def after_a_pass(q, day):
    set_clock(q, day)
    q.maintain()
    return next_runs(q)


def on(day, hours):
    return {zone: july(day, hour) for zone, hour in hours.items()}


def save_zones(q):
    set_clock(q, 1)
    for zone in HOURS:
        q.schedule(zone, CRON, "1", timezone=zone, overlap=True)
    assert next_runs(q) == on(1, OLD)


@pytest.mark.parametrize("way", ["update", "restore", "update and restore"])
def test_a_zone_keeps_its_reading_until_it_is_saved_again(old_server, way):
    q = old_server.new_install()
    save_zones(q)
    dump = old_server.dump(q)
    q = old_server.restart_with_todays_files(q)
    if "update" in way:
        update(q)
        dump = old_server.dump(q)
    if "restore" in way:
        q = old_server.restore(dump)
    assert after_a_pass(q, 2) == on(2, OLD)

    for zone in HOURS.keys() - {"foo7"}:
        assert q.schedule(zone, CRON, "1", timezone=zone, overlap=True) == july(2, NEW[zone])
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        q.schedule("foo7", CRON, "1", timezone="foo7")
    q = old_server.restore(old_server.dump(q))
    assert after_a_pass(q, 3) == on(3, NEW)
    assert q.count() == 2 * len(HOURS)


def test_saving_it_again_loses_no_tick_that_is_due(old_server):
    q = old_server.new_install()
    save_zones(q)
    q = old_server.restart_with_todays_files(q)
    update(q)
    set_clock(q, 1, hour=12)
    assert q.schedule("+02:00", CRON, "1", "saved", "+02:00") == july(1, 11)
    assert after_a_pass(q, 2)["+02:00"] == july(2, 7)
    assert q.depth("saved") == 1


def test_schedules_tick_after_the_update_as_they_would_have_before(old_server):
    q = old_server.new_install()
    save_zones(q)
    for cron in EXPRESSIONS:
        q.schedule(cron, cron, "1")
    days = range(2, 12)
    with q.db.transaction(force_rollback=True):
        expected = [after_a_pass(q, day) for day in days]

    q = old_server.restart_with_todays_files(q)
    update(q)
    assert [after_a_pass(q, day) for day in days] == expected
