"""Schedules, under a clock set so far ahead that the background worker leaves them alone."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from psycopg.errors import InvalidParameterValue

WEDNESDAY = "2091-01-10 12:00:30"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def set_clock(q, text):
    q.value("SELECT set_config('queue_ext.schedule_clock', %s, false)", utc(text).isoformat())


def jobs_after_a_pass_at(q, text):
    set_clock(q, text)
    q.maintain()
    return len(q.view("jobs"))


@pytest.mark.parametrize(
    ("expressions", "next_run"),
    [
        (["* * * * *", "*/1 * * * *", "0 * * * * *"], "2091-01-10 12:01"),
        (["*/20 * * * * *", "40 0 12 * * wed"], "2091-01-10 12:00:40"),
        (["30 * * * * *"], "2091-01-10 12:01:30"),
        (["*/15 * * * *", "45,15 * * * *", "15-20 12 * * *"], "2091-01-10 12:15"),
        (["0 9-17/4 * * *", "@hourly"], "2091-01-10 13:00"),
        (["00 09 * * *", "  0  9\t* *   *\n", "0 9 * * MON-fri"], "2091-01-11 09:00"),
        (
            ["0 0 * * 0-7", "0 0 * * mon-sun", "@daily", "@midnight", "@DAILY", " @daily "],
            "2091-01-11",
        ),
        (["0 0 * * 5-7", "0 0 * * fri-sun", "0 0 13 * fri"], "2091-01-12"),
        (["0 0 * * sat,sun", "0 0 * * sat-sun", "0 0 * * 6", "0 0 13 * mon"], "2091-01-13"),
        (["0 0 * * 0", "0 0 * * 7", "0 0 * * sun", "0 0 * * SUN", "@weekly"], "2091-01-14"),
        (["0 0 * * 1", "0 0 * * Mon", "0 0 * * Monday"], "2091-01-15"),
        (["0 0 31 * *", "0 0 L * *", "0 0 $ * *", "0 0 L-0 * *"], "2091-01-31"),
        (["0 0 L-2 * *", "0 0 29-3 * *"], "2091-01-29"),
        (["0 0 L-2 feb *"], "2091-02-26"),
        (["0 0 * * FRI-MON", "0 0 * * 5-1", "0 22-2/2 12 nov-jan *"], "2091-01-12"),
        (["30 seconds", " 30 Second "], "2091-01-10 12:01"),
        (["@monthly", "0 0 1 feb-APR *"], "2091-02-01"),
        (["0 0 30 2 mon"], "2091-02-05"),
        (["0 0 1 mar *", "0 0 1 March *", "0 0 1 JAN,Mar *"], "2091-03-01"),
        (["@yearly", "@annually"], "2092-01-01"),
        (["0 0 29 2 *"], "2092-02-29"),
    ],
)
def test_cron_as_people_type_it(shared_q, expressions, next_run):
    set_clock(shared_q, WEDNESDAY)
    next_runs = {cron: shared_q.schedule("s", cron, "1") for cron in expressions}
    assert next_runs == dict.fromkeys(expressions, utc(next_run))


@pytest.mark.parametrize(
    ("field", "expressions"),
    [
        ("second", ["60 * * * * *"]),
        ("minute", ["60 * * * *", "*/0 * * * *", "x * * * *", "-1 * * * *", "0 60 * * * *"]),
        ("minute", ["1,,2 * * * *", "99999999999999999999 * * * *", "é * * * *"]),
        ("hour", ["* 24 * * *", "* 1- * * *", "* mon * * *"]),
        ("day.of.month", ["* * 0 * *", "* * 32 * *", "0 0 30 2 *", "0 0 31 apr,jun *"]),
        ("(?<!of.)month", ["* * * 0 *", "* * * 13 *", "* * * smarch *"]),
        ("day.of.week", ["* * * * 8", "* * * * jan", "* * * * funday"]),
        ("fields", ["* * * *", "* * * * * * * *", "daily"]),
        ("@", ["@reboot", "@"]),
    ],
)
def test_a_bad_cron_names_the_field_at_fault(shared_q, field, expressions):
    for cron in expressions:
        with pytest.raises(InvalidParameterValue, match="cron") as refusal:
            shared_q.schedule("bad", cron, "1")
        diag = refusal.value.diag
        assert re.search(field, f"{diag.message_primary} {diag.message_detail}"), cron
    assert shared_q.view("schedules", name="bad") == []


@pytest.mark.parametrize(
    "zone", ["UTC", "Asia/Kathmandu", "america/new_york", "Pacific/Kiritimati", "EST", "UTC+3"]
)
def test_time_zones_mean_what_they_mean_to_postgresql(shared_q, zone):
    set_clock(shared_q, WEDNESDAY)
    shared_q.db.execute("SET TimeZone = 'Asia/Tokyo'")
    expected = shared_q.value("SELECT timestamp '2091-07-01 09:00' AT TIME ZONE %s", zone)
    assert shared_q.schedule("s", "0 9 1 7 *", "1", timezone=zone) == expected


def warnings_of(q, *args, **options):
    """Saves a schedule, and returns its next run and the warnings."""
    warnings = []

    def note(it):
        warnings.append((it.severity_nonlocalized, it.sqlstate, it.message_primary))

    q.db.add_notice_handler(note)
    try:
        next_run = q.schedule("s", *args, **options)
    finally:
        q.db.remove_notice_handler(note)
    assert {warning[:2] for warning in warnings} <= {("WARNING", "01000")}
    return next_run, [message for _, _, message in warnings]


@pytest.mark.parametrize(
    ("zones", "time", "warning"),
    [
        (["+02:00", "+02", "+2", "+0200", "2", " +2:00 "], "07:00", None),
        (["-0530", "-05:30"], "14:30", None),
        (
            ["CET", "cet", " CET\n", "MET", "CEST", " europe/berlin ", ":Europe/Berlin"],
            "07:00",
            None,
        ),
        (["EET"], "06:00", None),
        (["WET"], "08:00", None),
        (["EST", "est5", "EST+5"], "14:00", None),
        (["EST5EDT", "est5edt", "EDT"], "13:00", None),
        (["CST"], "15:00", None),
        (["UTC", "utc ", "Z", "GMT", "UTC+0", "Etc/GMT-0", "-00:00"], "09:00", None),
        (["JST", "JST-9"], "00:00", None),
        (["CET-1CEST,M3.5.0,M10.5.0/3", "foo-1bar,M3.5.0,M10.5.0", "<+02>-2"], "07:00", None),
        (["UTC+2", "GMT+2", "utc+02:00", "UTC +2", "UTC2", "Etc/GMT+2"], "11:00", "02:00 west"),
        (["UTC-5:30"], "03:30", "05:30 east"),
        (["Etc/GMT-2"], "07:00", "02:00 east"),
    ],
)
def test_zones_as_people_type_them(shared_q, zones, time, warning):
    """Saved and ticked in Shanghai, where PostgreSQL 18's AT TIME ZONE has another CST."""
    q, expected = shared_q, utc(f"2091-07-01 {time}")
    q.db.execute("SET TimeZone = 'Asia/Shanghai'")
    for zone in zones:
        set_clock(q, WEDNESDAY)
        next_run, warnings = warnings_of(q, "0 9 1,2 7 *", "1", timezone=zone)
        assert next_run == expected, zone
        assert [warning in it for it in warnings] == [True] * bool(warning), zone
        jobs_after_a_pass_at(q, f"2091-07-01 {time}")
        assert q.view("schedules", name="s")[0].next_run_at == expected + timedelta(days=1), zone
    assert q.value("SHOW TimeZone") == "Asia/Shanghai"


def test_every_zone_of_the_server_is_read_as_set_timezone_reads_it(q):
    set_clock(q, WEDNESDAY)
    q.run("SET client_min_messages = error")
    differing = """
        SELECT name FROM pg_timezone_names, queue_schedule('s', '0 9 1 7 *', '1', 'q', name) tick
        WHERE name !~ '^(posix|right)/'
          AND to_char(tick, CASE WHEN set_config('TimeZone', name, true) <> '' THEN 'HH24:MI' END)
              IS DISTINCT FROM '09:00'"""
    assert q.column(differing) == []


def test_a_zones_name_does_not_depend_on_the_abbreviations(q):
    set_clock(q, WEDNESDAY)
    q.run("SET timezone_abbreviations = 'Australia'")
    assert q.value("SELECT timestamp '2091-07-01 19:00' AT TIME ZONE 'EST'") == utc(
        "2091-07-01 09:00"
    )
    assert q.schedule("s", "0 9 1 7 *", "1", timezone="EST") == utc("2091-07-01 14:00")


def test_what_only_looks_like_a_zone_is_refused(shared_q):
    zones = ["foo7", "foo+7", "foo7bar", "UTC+2foo", "Europe/Berlin+2", "Etc/GMT+15", "Europe"]
    zones += ["+16", "+02:60", "+2h", "UTC+0100", "é7", " ", ":", "../UTC", "A" * 300]
    for zone in zones:
        with pytest.raises(InvalidParameterValue, match="timezone"):
            shared_q.schedule("bad", "@daily", "1", timezone=zone)
    assert shared_q.view("schedules", name="bad") == []


@pytest.mark.parametrize(
    ("cron", "fields", "next_run"),
    [
        ("*/90 * * * *", ["minute"], "2091-01-10 13:00"),
        ("*/61 * * * * *", ["second"], "2091-01-10 12:01"),
        ("0 5,3/25 * * *", ["hour"], "2091-01-11 03:00"),
        ("0 0 */45 */18 *", ["day-of-month", "month"], "2092-01-01"),
        ("0 0 * * fri-mon/14", ["day-of-week"], "2091-01-12"),
        ("*/60 */24 * */12 */7", [], "2091-01-14"),
    ],
)
def test_a_step_larger_than_its_field_gets_a_warning(shared_q, cron, fields, next_run):
    set_clock(shared_q, WEDNESDAY)
    answer, warnings = warnings_of(shared_q, cron, "1")
    assert answer == utc(next_run)
    assert [re.findall(r"its (\S+) field", it)[0] for it in warnings] == fields


@pytest.mark.parametrize(
    "cron", ["CRON_TZ=Europe/Berlin 0 9 * * *", " tz=UTC @daily", "TZ = UTC\n0 0 9 * * *"]
)
def test_a_zone_in_the_cron_gets_a_hint(shared_q, cron):
    with pytest.raises(InvalidParameterValue) as refusal:
        shared_q.schedule("bad", cron, "1")
    assert "timezone =>" in refusal.value.diag.message_hint


@pytest.mark.parametrize(
    ("zone", "cron", "start", "jobs"),
    [
        ("Europe/Berlin", "30 2 * * *", "2091-03-24 22:05", 1),
        ("Europe/Berlin", "30 2 * * *", "2091-10-27 22:05", 1),
        ("Europe/Berlin", "0 2 * * *", "2091-03-24 22:05", 1),
        ("Europe/Berlin", "0 2 * * *", "2091-10-27 22:05", 1),
        ("Europe/Berlin", "0 3 * * *", "2091-10-27 22:05", 1),
        ("America/New_York", "30 2 * * *", "2091-03-11 04:05", 1),
        ("America/New_York", "30 1 * * *", "2091-11-04 03:05", 1),
        ("Europe/Berlin", "*/30 * * * *", "2091-03-24 22:05", 12),
        ("Europe/Berlin", "*/30 * * * *", "2091-10-27 22:05", 12),
        ("Europe/Berlin", "@hourly", "2091-10-27 22:05", 6),
    ],
)
def test_six_hours_of_a_night_when_the_clocks_change(shared_q, zone, cron, start, jobs):
    q = shared_q
    q.db.execute("SELECT queue_unschedule(name) FROM queue_schedules")
    q.purge("default", "all")
    set_clock(q, start)
    q.schedule("night", cron, "1", timezone=zone, overlap=True)
    moments = [utc(start) + timedelta(minutes=minutes) for minutes in range(0, 361, 15)]
    assert [jobs_after_a_pass_at(q, moment.isoformat()) for moment in moments][-1] == jobs


def test_a_tick_pushes_once_and_downtime_becomes_one_job(q):
    set_clock(q, WEDNESDAY)
    q.schedule("s", "@hourly", "1", overlap=True)
    assert jobs_after_a_pass_at(q, "2091-01-10 12:59:59.999") == 0
    assert jobs_after_a_pass_at(q, "2091-01-10 13:00") == 1
    assert jobs_after_a_pass_at(q, "2091-01-10 13:00") == 1
    assert jobs_after_a_pass_at(q, "2091-01-10 12:30") == 1
    assert jobs_after_a_pass_at(q, "2091-01-10 13:30") == 1
    assert jobs_after_a_pass_at(q, "2093-05-05 05:05") == 2
    assert jobs_after_a_pass_at(q, "2093-05-05 05:06") == 2
    assert q.view("schedules")[0].next_run_at == utc("2093-05-05 06:00")


def test_a_tick_is_skipped_until_the_last_job_is_finished(q):
    set_clock(q, WEDNESDAY)
    q.schedule("s", "@daily", "1")
    assert jobs_after_a_pass_at(q, "2091-01-11") == 1
    assert jobs_after_a_pass_at(q, "2091-01-12") == 1
    job = q.take()
    q.schedule("s", "@daily", "2")  # As each deployment of an application would.
    assert jobs_after_a_pass_at(q, "2091-01-13") == 1
    q.fail(job.receipt, outcome="dead")
    assert jobs_after_a_pass_at(q, "2091-01-13 12:00") == 1
    assert jobs_after_a_pass_at(q, "2091-01-14") == 2


def test_saving_a_schedule_again_does_not_lose_a_tick_that_is_due(q):
    set_clock(q, WEDNESDAY)
    q.schedule("s", "@daily", "1")
    set_clock(q, "2091-01-11 00:00:01")
    q.schedule("s", "@daily", "2")
    assert jobs_after_a_pass_at(q, "2091-01-11 00:00:02") == 1
    assert q.take().payload == 2


def test_a_rolled_back_pass_leaves_its_tick_for_the_next(q):
    set_clock(q, WEDNESDAY)
    q.schedule("s", "@daily", "1")
    with q.db.transaction(force_rollback=True):
        assert jobs_after_a_pass_at(q, "2091-01-11") == 1
    assert q.view("jobs") == []
    assert jobs_after_a_pass_at(q, "2091-01-11") == 1


def test_one_pass_serves_every_schedule_that_is_due(q):
    set_clock(q, WEDNESDAY)
    q.db.execute("SELECT queue_schedule(n::text, '@daily', '1') FROM generate_series(1, 1500) n")
    assert jobs_after_a_pass_at(q, "2091-01-11") == 1500


def test_the_real_clock_ticks_too(q):
    first_run = q.schedule("s", "* * * * * *", '"tick"', "ticks", priority=3)
    q.await_chores(lambda: q.depth("ticks"))
    job = q.take(queue="ticks")
    assert (job.payload, job.priority) == ("tick", 3)
    assert job.pushed_at >= first_run
    assert q.view("schedules")[0].last_job_id == job.id
    assert q.unschedule("s")
