"""The screens Workers and Schedules."""

import pytest
from playwright.sync_api import expect

from pg_test.dashboard.support import confirm, expect_jobs, expect_notice, fill, press, row

pytestmark = pytest.mark.preload_only


def test_who_holds_what_and_a_crash(page, q):
    held = [*q.push_many(2, queue="mail"), q.push(queue="thumbs")]
    q.claim(3, "crashed", queue="mail", then_queues=["thumbs"])
    other = q.start_job()
    page.goto("workers")
    expect(row(page, "crashed").locator(".badge")).to_have_text(["mail 2", "thumbs 1"])
    press(page, "crashed")
    expect_jobs(page, held[::-1])
    page.go_back()
    press(row(page, "crashed"), "Declare crashed")
    expect(page.get_by_role("dialog")).to_contain_text("leases on 3 jobs")
    confirm(page, "Declare crashed")
    expect_notice(page, "Took back 3 jobs")
    expect(page.locator("tbody th")).to_have_text(["w"])
    assert q.states(*held, other.id) == ["ready"] * 3 + ["running"]


def test_adding_running_changing_and_removing_a_schedule(page, q):
    page.goto("schedules")
    press(page, "Add a schedule")
    fill(page, name="leap", cron="0 0 30 feb *", timezone="Europe/Berlin", payload='{"n": 1.10}')
    press(page, "Save the schedule")
    expect(page.get_by_role("alert")).to_contain_text("cron")
    fill(page, cron="0 0 29 feb *", queue="reports", priority="3")
    press(page, "Save the schedule")
    leap = row(page, "leap")
    expect(leap.locator("td")).to_contain_text(["Europe/Berlin", "reports", "in ", "not yet"])

    press(leap, "Run now")
    expect_notice(page, "Pushed job")
    (job,) = q.view("jobs")
    expect(leap).to_contain_text(f"job {job.id} is ready")
    press(leap, "Run now")
    expect_notice(page, "last job is unfinished")

    press(leap, "Change")
    page.get_by_label("Overlap").select_option("yes")
    press(page, "Save the schedule")
    expect_notice(page, "saved")
    stored = "SELECT cron, timezone, queue, priority, overlap, payload::text FROM queue_schedules"
    assert q.run(stored) == [("0 0 29 feb *", "Europe/Berlin", "reports", 3, True, '{"n": 1.10}')]

    press(page, "Add a schedule")
    fill(page, name="leap", cron="@daily")
    press(page, "Save the schedule")
    expect(page.get_by_role("alert")).to_contain_text("of that name already")
    press(page, "Go back")
    press(leap, "Remove")
    confirm(page, "Remove")
    expect_notice(page, "removed")
    assert (q.view("schedules"), q.count()) == ([], 1)


def test_a_doubtful_schedule_is_saved_with_the_servers_warning(page, q):
    page.goto("schedule")
    fill(page, name="west", cron="@yearly", timezone="UTC+2")
    press(page, "Save the schedule")
    expect(page.get_by_role("alert")).to_contain_text("UTC+2")
    fill(page, timezone="+02:00")
    press(page, "Save the schedule")
    expect_notice(page, "saved")
    assert [(it.name, it.timezone) for it in q.view("schedules")] == [("west", "+02:00")]


def test_a_large_payload_outlasts_a_change_of_its_schedule(page, q):
    q.schedule("large", "@yearly", f'"{"x" * 60_000}"')
    page.goto("schedule?existing=large")
    fill(page, priority="1")
    press(page, "Save the schedule")
    expect_notice(page, "saved")
    assert [(it.priority, len(it.payload)) for it in q.view("schedules")] == [(1, 60_000)]


def test_many_schedules_and_subscriptions_are_paged_and_searched(page, q):
    q.run("""SELECT queue_schedule('s' || i, '@yearly', '1'), queue_subscribe('q', 't' || i || '.#')
             FROM generate_series(100, 159) i""")
    page.goto("schedules")
    for part, name in [("#schedules", "s{}"), ("#subscriptions", "t{}.#")]:
        press(page.locator(part), "Next")
        expect(page.locator(f"{part} tbody th")).to_have_text([*map(name.format, range(150, 160))])
    page.get_by_role("searchbox").fill("123")
    page.keyboard.press("Enter")
    expect(page.locator("tbody th")).to_have_text(["s123", "t123.#"])
