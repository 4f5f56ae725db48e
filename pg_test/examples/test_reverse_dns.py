"""examples/reverse_dns.py, with a look-up that needs no network."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import reverse_dns
from pg_test.examples.support import count, value

ADDRESSES = [f"192.0.2.{n}" for n in range(200)]


def host_of(address):
    return f"host-{address}.example"


def push(db, addresses):
    db.execute("SELECT queue_push_many(to_jsonb(%s::text[]), queue => 'dns')", [addresses])


@pytest.fixture(autouse=True)
def configured(db):
    reverse_dns.configure(db)


def test_3000_requests_for_200_addresses_make_200_look_ups(db, connect):
    requests = ADDRESSES * 15
    random.Random(1).shuffle(requests)
    looked_up = []
    answered = threading.Event()

    def look_up(address):
        looked_up.append(address)
        return host_of(address)

    def resolve(name):
        connection = connect()
        while not answered.is_set():
            reverse_dns.resolve_batch(connection, name, look_up)

    def ask(addresses):
        connection = connect()
        return [(address, reverse_dns.ask(connection, address)) for address in addresses]

    with ThreadPoolExecutor(13) as pool:
        resolvers = [pool.submit(resolve, f"resolver-{n}") for n in range(3)]
        try:
            shares = pool.map(ask, [requests[n::10] for n in range(10)])
            answers = [answer for share in shares for answer in share]
        finally:
            answered.set()
        for resolver in resolvers:
            resolver.result()

    assert sorted(answers) == sorted((address, host_of(address)) for address in requests)
    assert sorted(looked_up) == sorted(ADDRESSES)
    cached_for = value(db, "SELECT dedupe_for FROM queue_settings WHERE queue = 'dns'")
    assert cached_for == timedelta(seconds=900)


@pytest.mark.parametrize(("depth", "batch"), [(50, 10), (200, 20)])
def test_a_batch_is_the_larger_of_ten_and_a_tenth_of_the_depth(db, depth, batch):
    push(db, ADDRESSES[:depth])
    assert reverse_dns.resolve_batch(db, "resolver", host_of) == batch
    assert (count(db, "done"), count(db, "ready")) == (batch, depth - batch)


def test_a_bad_job_spends_its_attempt_and_spares_the_batch(db):
    db.execute("SELECT queue_configure('dns', backoff => '1 hour')")
    push(db, ["first", "raises", "breaks the ack", "last"])
    hosts = {"first": "a.example", "breaks the ack": "\0", "last": None}
    reverse_dns.resolve_batch(db, "resolver", hosts.__getitem__)
    assert db.execute("SELECT state, attempt, result FROM queue_jobs ORDER BY id").fetchall() == [
        ("done", 1, {"host": "a.example"}),
        ("scheduled", 1, None),
        ("scheduled", 1, None),
        ("done", 1, {"host": None}),
    ]


def test_an_interrupted_batch_is_undone_as_a_whole(db):
    def look_up(address):
        if address == ADDRESSES[3]:
            raise SystemExit
        return host_of(address)

    push(db, ADDRESSES[:5])
    with pytest.raises(SystemExit):
        reverse_dns.resolve_batch(db, "resolver", look_up)
    assert db.execute("SELECT state, attempt FROM queue_jobs").fetchall() == [("ready", 0)] * 5


def test_the_command_line_prints_the_answer(db, start):
    asking = start("python", "reverse_dns.py", "ask", ADDRESSES[0])
    while not reverse_dns.resolve_batch(db, "resolver", host_of):
        assert asking.process.poll() is None
    assert asking.finish() == f"{host_of(ADDRESSES[0])}\n"
