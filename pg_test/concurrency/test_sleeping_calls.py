"""What a waiting call holds while it sleeps, and what ends its sleep without a job."""

import time

import psycopg
import pytest

from harness import Cluster, ids, wait_until
from pg_test.concurrency.backends import PATIENCE, impatient, terminate, wait_for_exit
from pg_test.concurrency.waiters import (
    LONG,
    assert_woken,
    is_asleep,
    sleeping_claim,
    sleeping_result,
)


@pytest.fixture(params=["claim", "result"])
def sleep(request):
    """Puts a waiter to sleep in one of the two calls that can wait."""

    def start(observer, waiter):
        id = observer.push(delay="1 day")
        if request.param == "claim":
            return sleeping_claim(observer, waiter)
        return sleeping_result(observer, waiter, id)

    return start


def test_cancel_and_statement_timeout_are_obeyed_at_once(clients, sleep):
    other, waiter = both = clients(2)

    def scenario():
        waiter.run("RESET statement_timeout")
        call = sleep(other, waiter)
        waiter.db.cancel()
        assert isinstance(call.exception(PATIENCE), psycopg.errors.QueryCanceled)

        waiter.run("SET statement_timeout = '100 ms'")
        assert "statement timeout" in str(sleep(other, waiter).exception(PATIENCE))

    assert_woken(both, scenario)


def test_terminate_is_obeyed_at_once(clients, sleep):
    [other] = clients(1)

    def scenario():
        [waiter] = clients(1)
        call = sleep(other, waiter)
        terminate(waiter, by=other)
        assert isinstance(call.exception(PATIENCE), psycopg.errors.AdminShutdown)

    assert_woken([other], scenario)


@pytest.mark.parametrize("end", [Cluster.stop, Cluster.kill], ids=["shutdown", "postmaster_death"])
def test_waiters_end_with_the_server(cluster, end):
    with Cluster(preload=cluster.preload) as own:
        name = own.create_database()
        other, claimer, watcher = everyone = [impatient(own.connect(name)) for _ in range(3)]
        calls = [
            sleeping_claim(other, claimer),
            sleeping_result(other, watcher, other.push(delay="1 day")),
        ]
        end(own)
        for call in calls:
            assert isinstance(call.exception(PATIENCE), psycopg.OperationalError)
        for client in everyone:
            client.db.close()


def test_a_sleeper_holds_no_table_lock(clients, sleep):
    admin, waiter = clients(2)
    waiter.begin()
    call = sleep(admin, waiter)
    admin.run("VACUUM FULL queue_ext.job")

    tables = "SELECT string_agg(tablename, ',') FROM pg_tables WHERE schemaname = 'queue_ext'"
    admin.begin()
    admin.run("SET LOCAL search_path = queue_ext, public")
    admin.run(f"LOCK {admin.value(tables)}")
    admin.commit()
    assert not call.done()


def test_a_claim_that_slept_through_a_rewrite_of_the_table_is_still_served(clients):
    admin, waiter = clients(2)
    claim = sleeping_claim(admin, waiter)
    admin.run("VACUUM FULL queue_ext.job")
    assert [admin.push()] == ids(claim.result(PATIENCE))


def test_nothing_is_claimed_for_a_client_that_has_gone(clients):
    producer, waiter = clients(2)
    waiter.db.pgconn.send_query(f"SELECT queue_claim('gone', wait => '{LONG}')".encode())
    wait_until(lambda: is_asleep(producer, waiter))
    waiter.db.close()
    id = producer.push()

    wait_for_exit(producer, waiter)
    assert [(job.id, job.attempt) for job in producer.claim()] == [(id, 1)]


def test_a_claim_that_finds_nothing_waits_it_out_and_takes_no_transaction_id(clients):
    holder, waiter = clients(2)
    holder.push()
    holder.begin()
    holder.claim()

    waiter.begin()
    start = time.monotonic()
    assert waiter.claim(wait="300 ms") == []
    assert time.monotonic() - start >= 0.3
    assert waiter.value("SELECT pg_current_xact_id_if_assigned()") is None


@pytest.mark.parametrize("hold", ["cancel", "claim"])
def test_a_job_that_is_held_does_not_keep_a_waiter_looking(clients, hold):
    holder, waiter = clients(2)
    id = holder.push()
    holder.begin()
    if hold == "claim":
        holder.claim()
    else:
        holder.cancel(id)
    # The sweep puts the held job back in the waiter's way.
    waiter.maintain()

    scans = "SELECT pg_stat_get_xact_numscans('queue_ext.job_lane'::regclass)"
    waiter.begin()
    before = waiter.value(scans)
    assert waiter.claim(wait="250 ms") == []
    assert waiter.value(scans) - before < 40


def test_a_push_that_rolls_back_or_goes_elsewhere_does_not_end_the_wait(clients):
    producer, waiter = clients(2)
    claim = sleeping_claim(producer, waiter, n=10)
    producer.push(queue="elsewhere")
    producer.begin()
    producer.push()
    producer.rollback()
    assert [producer.push()] == ids(claim.result(PATIENCE))


def test_the_lease_starts_when_the_wait_ends(clients):
    producer, waiter = clients(2)
    claim = sleeping_claim(producer, waiter, lease="1 hour")
    id = producer.push()
    claim.result(PATIENCE)
    whole = "SELECT lease_until >= pushed_at + '1 hour' FROM queue_jobs WHERE id = %s"
    assert producer.value(whole, id)


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_waiting_needs_read_committed(clients, level):
    [client] = clients(1)
    id = client.push()
    for call in (lambda: client.claim(wait="1 s"), lambda: client.outcome(id, wait="1 s")):
        client.run(f"BEGIN ISOLATION LEVEL {level}")
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
            call()
        client.rollback()
    assert client.state(id) == "ready"
