"""examples/reverse_dns.py, with a look-up that needs no network."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import reverse_dns

ADDRESSES = [f"192.0.2.{n}" for n in range(200)]


def host_of(address):
    return f"host-{address}.example"


@pytest.fixture(autouse=True)
def configured(q):
    reverse_dns.configure(q.db)


def test_3000_requests_for_200_addresses_make_200_look_ups(q, connect_as_example):
    requests = ADDRESSES * 15
    random.Random(1).shuffle(requests)
    looked_up = []
    answered = threading.Event()

    def look_up(address):
        looked_up.append(address)
        return host_of(address)

    def resolve(name):
        connection = connect_as_example()
        while not answered.is_set():
            reverse_dns.resolve_batch(connection, name, look_up)

    def ask(addresses):
        connection = connect_as_example()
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
    cached_for = q.value("SELECT dedupe_for FROM queue_settings WHERE queue = 'dns'")
    assert cached_for == timedelta(seconds=900)


@pytest.mark.parametrize(("depth", "batch"), [(50, 10), (200, 20)])
def test_a_batch_is_the_larger_of_ten_and_a_tenth_of_the_depth(q, depth, batch):
    q.push_many(ADDRESSES[:depth], queue="dns")
    assert reverse_dns.resolve_batch(q.db, "resolver", host_of) == batch
    assert (q.count("done"), q.count("ready")) == (batch, depth - batch)


def test_a_bad_job_spends_its_attempt_and_spares_the_batch(q):
    q.configure("dns", backoff="1 hour")
    q.push_many(["first", "raises", "breaks the ack", "last"], queue="dns")
    hosts = {"first": "a.example", "breaks the ack": "\0", "last": None}
    reverse_dns.resolve_batch(q.db, "resolver", hosts.__getitem__)
    assert q.run("SELECT state, attempt, result FROM queue_jobs ORDER BY id") == [
        ("done", 1, {"host": "a.example"}),
        ("scheduled", 1, None),
        ("scheduled", 1, None),
        ("done", 1, {"host": None}),
    ]


def test_an_interrupted_batch_is_undone_as_a_whole(q):
    def look_up(address):
        if address == ADDRESSES[3]:
            raise SystemExit
        return host_of(address)

    q.push_many(ADDRESSES[:5], queue="dns")
    with pytest.raises(SystemExit):
        reverse_dns.resolve_batch(q.db, "resolver", look_up)
    assert q.run("SELECT state, attempt FROM queue_jobs") == [("ready", 0)] * 5


def test_the_command_line_prints_the_answer(q, start):
    asking = start("python", "reverse_dns.py", "ask", ADDRESSES[0])
    while not reverse_dns.resolve_batch(q.db, "resolver", host_of):
        assert asking.process.poll() is None
    assert asking.finish() == f"{host_of(ADDRESSES[0])}\n"
