"""Readers beside each other, and a queue that is made, changed or dropped beside its users."""

import random

import pytest

from harness import together
from pg_test.concurrency.backends import PATIENCE
from pg_test.pgmq.support import once_blocked

GROUPED = ["read_grouped", "read_grouped_rr", "read_grouped_head"]


def blocked(observer, client, *call):
    return once_blocked(observer, client, client.background.submit(client.pgmq, *call))


@pytest.mark.parametrize("function", GROUPED)
def test_an_open_read_of_a_head_closes_its_group_to_others(mq, another, function):
    mq.send(1, "g"), mq.send(2, "g"), mq.send(3, "h")
    with mq.db.transaction():
        assert mq.read(1, function=function) == [1]
        assert another().read(function=function) == [3]


def test_grouped_readers_get_each_message_once_and_each_group_in_order(mq, another):
    groups, each = 5, 40
    for n in range(groups * each):
        mq.send([n % groups, n // groups], f"g{n % groups}")
    handled = []

    def work(client):
        chance = random.Random(client.pid)
        while len(handled) < groups * each:
            for row in client.pgmq(chance.choice(GROUPED), "mail", 3600, chance.randint(1, 7)):
                handled.append(row.message)
                assert client.remove(row.msg_id)

    together([another() for _ in range(4)], work)
    for group in range(groups):
        assert [place for it, place in handled if it == group] == list(range(each))


@pytest.mark.parametrize("level", ["read committed", "repeatable read"])
@pytest.mark.parametrize("use", ["send", "archive", "read"])
def test_a_drop_waits_for_those_who_use_the_queue_and_leaves_nothing(mq, another, use, level):
    msg_id, dropper = mq.send(), another()
    dropper.run(f"SET default_transaction_isolation = '{level}'")
    with mq.db.transaction():
        {"send": mq.send, "archive": lambda: mq.remove(msg_id, "archive"), "read": mq.read}[use]()
        drop = blocked(mq, dropper, "drop_queue", "mail")
        mq.send("one more")
    assert drop.result(PATIENCE) == [(True,)]
    assert mq.count() == mq.value("SELECT count(*) FROM queue_ext_pgmq.archive") == 0


def test_a_drop_takes_along_a_binding_that_it_has_waited_for(mq, another):
    with mq.db.transaction():
        mq.pgmq("bind_topic", "#", "mail")
        drop = blocked(mq, another(), "drop_queue", "mail")
    drop.result(PATIENCE)
    mq.pgmq("create", "mail")
    assert mq.pgmq("list_topic_bindings") == []


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_send_that_has_waited_for_a_drop_goes_by_its_outcome(mq, another, is_made_again):
    with mq.db.transaction():
        mq.pgmq("drop_queue", "mail")
        send = blocked(mq, another(), "send", "mail", "1")
        if is_made_again:
            mq.pgmq("create", "mail")
    assert getattr(send.exception(PATIENCE), "sqlstate", None) == (
        None if is_made_again else "42P01"
    )
    assert mq.count() == is_made_again


def test_a_drop_that_waits_for_a_reader_of_the_table_holds_up_no_sender(mq, another):
    sender = another()
    sender.run(f"SET lock_timeout = '{PATIENCE} s'")
    with mq.db.transaction():
        mq.table("q_mail")
        drop = blocked(mq, another(), "drop_queue", "mail")
        sender.send()
    assert drop.result(PATIENCE) == [(True,)]


@pytest.mark.parametrize("spelling", ["new", "NEW"])
def test_two_clients_can_create_a_queue_at_once(mq, another, spelling):
    second = another()
    second.begin()
    second.pgmq("create", "earlier")
    with mq.db.transaction():
        mq.pgmq("create", "new")
        create = blocked(mq, second, "create", spelling)
    create.result(PATIENCE)
    second.commit()
    assert {row.queue_name for row in mq.table("meta")} == {"mail", "earlier", "new", spelling}


def test_an_open_transaction_finds_a_queue_that_was_made_meanwhile(mq, another):
    with mq.db.transaction():
        mq.send()
        with pytest.raises(Exception, match="does not exist"), mq.db.transaction():
            mq.pgmq("send", "new", "1")
        another().pgmq("create", "new")
        mq.pgmq("send", "new", "1")


def test_a_topic_reaches_a_queue_that_was_bound_after_the_snapshot(mq, another):
    mq.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    another().pgmq("bind_topic", "#", "mail")
    assert mq.pgmq("send_topic", "key", "1") == [(1,)]


def test_once_notifications_are_on_no_message_commits_without_one(mq, another):
    with mq.db.transaction():
        mq.send()
        enable = blocked(mq, another(), "enable_notify_insert", "mail", 0)
    enable.result(PATIENCE)

    listener = another()
    listener.run('LISTEN "pgmq.q_mail.INSERT"')
    mq.pgmq("disable_notify_insert", "mail")
    with mq.db.transaction():
        mq.pgmq("enable_notify_insert", "mail", 0)
        send = blocked(mq, another(), "send", "mail", "1")
    send.result(PATIENCE)
    assert len(list(listener.db.notifies(timeout=PATIENCE, stop_after=1))) == 1


def test_a_throttle_drops_notifications_and_makes_no_sender_wait(mq, another):
    second, listener = another(), another()
    second.run(f"SET lock_timeout = '{PATIENCE} s'")
    listener.run('LISTEN "pgmq.q_mail.INSERT"; LISTEN fence')

    def heard():
        mq.run("NOTIFY fence")
        notifications = listener.db.notifies(timeout=PATIENCE)
        return len(list(iter(lambda: next(notifications).channel, "fence")))

    mq.pgmq("enable_notify_insert", "mail", 3_600_000)
    start = mq.now()
    with mq.db.transaction():
        mq.send(), second.send()
    mq.send()
    assert heard() == 1
    assert start < mq.pgmq("list_notify_insert_throttles")[0].last_notified_at < mq.now()

    mq.pgmq("update_notify_insert", "mail", 1)
    for _ in range(3):
        mq.run("SELECT pg_sleep(0.002)"), mq.send()
    assert heard() == 3
