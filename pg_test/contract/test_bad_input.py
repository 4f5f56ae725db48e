"""Bad input gets its SQLSTATE and a message that names the argument, and changes nothing."""

import re

import psycopg
import pytest

from pg_test.contract.surface import FUNCTIONS, Arguments

pytestmark = pytest.mark.preload_only  # Arguments are checked before preload makes a difference.

NULL, INVALID, TOO_BIG = "22004", "22023", "54000"


def having(argument):
    return [(function, argument) for function in FUNCTIONS if argument in FUNCTIONS[function]]


def pushes(*arguments):
    return [(function, argument) for function in ("push", "push_many") for argument in arguments]


def claims(argument):
    return [("claim", argument), ("next", argument)]


def settings(*arguments):
    return [("configure", argument) for argument in arguments]


NAMES = having("queue") + having("worker") + having("name") + pushes("reply_to")
DOTTED = having("topic") + having("pattern")
NAMES += DOTTED
KEYS = [("push", "dedupe_key"), *pushes("group_key")]
WAITS = [*claims("wait"), ("result", "wait")]
PERIODS = [*claims("lease"), ("extend", "lease"), ("heartbeat", "lease")]
PERIODS += [*settings("lease", "rate_period")]
DELAYS = [("fail", "retry_in"), ("release", "delay"), ("retry_many", "spread"), *pushes("delay")]
DELAYS += [("await", "timeout")]
DELAYS += settings("backoff", "max_backoff", "keep_done", "keep_results", "keep_dead", "dedupe_for")
COUNTS = pushes("max_attempts") + settings("max_attempts", "buckets", "rate_limit")
COUNTS += settings("concurrency", "worker_concurrency", "group_concurrency")
WORDS = having("if_stale") + having("on_duplicate") + having("outcome") + having("state")
WORDS += having("rights") + having("cron") + having("timezone") + settings("group_order")
LISTS = having("receipts") + having("ids")
REQUIRED = [(f, name) for f in FUNCTIONS for name in FUNCTIONS[f] if (f, name) not in LISTS]

# Each rule: where it applies, the values it refuses, and the nearest values that it lets through.
RULES = {
    "null": (REQUIRED, NULL, [None], []),
    "null element": (
        [
            *pushes("depends_on"),
            *LISTS,
            ("next", "ack"),
            *claims("then_queues"),
            *settings("reset"),
        ],
        NULL,
        ["{NULL}"],
        ["{}", None],
    ),
    "empty": (NAMES + KEYS, INVALID, [""], [" "]),
    "long name": (NAMES, TOO_BIG, ["x" * 256, "é" * 128], ["x" * 255, "é" * 127]),
    "long key": (KEYS, TOO_BIG, ["x" * 1025, "é" * 513], ["x" * 1024, "é" * 512]),
    "empty queue": (claims("then_queues"), INVALID, [["a", ""]], []),
    "long queue": (claims("then_queues"), TOO_BIG, [["a", "x" * 256]], [["x" * 255]]),
    "negative": ([*claims("n"), ("depth", "at_most")], INVALID, [-1, -(2**63)], [0, 2**63 - 1]),
    "below one": (COUNTS, INVALID, [0, -1, -(2**31)], [1]),
    "many buckets": (settings("buckets"), TOO_BIG, [257, 2**31 - 1], [256]),
    "priority": (having("priority"), INVALID, [32768, -32768, -(2**31)], [32767, -32767]),
    "not positive": (PERIODS, INVALID, ["0", "-1 us", "1 day -24 hours"], ["1 us"]),
    "negative time": (DELAYS + WAITS, INVALID, ["-1 us", "-1 month", "1 day -25 hours"], ["0"]),
    "century": (
        DELAYS + PERIODS,
        INVALID,
        ["100 years 1 s", "36600 days", "880000 hours", "178000000 years"],
        ["100 years", "36000 days"],
    ),
    "infinite": (pushes("run_at"), INVALID, ["infinity", "-infinity"], ["epoch"]),
    "long wait": (WAITS, TOO_BIG, ["60.000001 s", "1 day", "1 month"], []),
    "unknown word": (WORDS, INVALID, ["", "nonsense"], []),
    "unknown setting": (settings("reset"), INVALID, [["leash"], ["lease", ""]], [["lease"]]),
    "no array": (having("payloads"), INVALID, ["{}", "1", '"[]"', "null"], ["[]", "[null]"]),
    "no receipt": (having("receipt"), INVALID, ["", "1", "a b", "...", "é", "9" * 999], []),
    "no receipts": ([*having("receipts"), ("next", "ack")], INVALID, [[""], ["1"]], []),
    "empty word": (DOTTED, INVALID, [".", "a.", ".a", "a..b"], ["a.b c.é"]),
    "wildcard": (having("topic"), INVALID, ["*", "a.#", "*.b"], ["c#.a*"]),
    "part wildcard": (having("pattern"), INVALID, ["a*", "a.b#", "##", "*#.a"], ["*.#.#.a"]),
    "no jobs": (having("jobs"), INVALID, ["1", "null", '"{}"', "[1]", "[[]]", "{}"], ["[]"]),
    "no object": (
        [("publish", "headers"), ("publish", "options")],
        INVALID,
        ["1", "[]", '"{}"'],
        ["{}", "null"],
    ),
    "never issued": (pushes("depends_on"), INVALID, [[0], [-1], [2**62]], []),
}


def cases(with_good_values=False):
    return [
        pytest.param(function, argument, rule, id=f"{rule}-{function}-{argument}")
        for rule, (places, _, _, good) in RULES.items()
        for function, argument in places
        if good or not with_good_values
    ]


@pytest.fixture(scope="module")
def arguments(shared_q):
    shared_q.push()
    return Arguments(shared_q)


def assert_refused(q, function, given, sqlstate, *culprits):
    def everything():
        return [q.view(view) for view in ("jobs", "settings", "schedules", "counters")]

    before = everything()
    with pytest.raises(psycopg.Error) as refusal:
        q.call(function, **given)
    message = refusal.value.diag.message_primary
    assert refusal.value.sqlstate == sqlstate, message
    for culprit in culprits:
        assert re.search(rf"\b{culprit}\b", message), message
    assert everything() == before


@pytest.mark.parametrize(("function", "argument", "rule"), cases())
def test_refused(shared_q, arguments, function, argument, rule):
    _, sqlstate, bad, _ = RULES[rule]
    for value in bad:
        given = arguments.of(function, **{argument: value})
        assert_refused(shared_q, function, given, sqlstate, argument)


@pytest.mark.parametrize(("function", "argument", "rule"), cases(with_good_values=True))
def test_just_inside_the_rule(shared_q, arguments, function, argument, rule):
    *_, good = RULES[rule]
    for value in good:
        with shared_q.db.transaction(force_rollback=True):
            given = arguments.of(function, **{argument: value})
            assert shared_q.call(function, **given).statusmessage.startswith("SELECT")


@pytest.mark.parametrize(
    ("function", "clash", "culprits"),
    [
        ("push", {"run_at": "epoch", "delay": "1 s"}, ["run_at", "delay"]),
        ("push_many", {"run_at": "epoch", "delay": "0"}, ["run_at", "delay"]),
        ("push", {"on_duplicate": "replace"}, ["dedupe_key"]),
        ("fail", {"retry_in": "1 s", "outcome": "dead"}, ["retry_in"]),
        ("configure", {"lease": "1 s", "reset": ["lease"]}, ["lease"]),
    ],
)
def test_an_argument_that_would_be_ignored(shared_q, arguments, function, clash, culprits):
    assert_refused(shared_q, function, arguments.of(function, **clash), INVALID, *culprits)


@pytest.mark.parametrize(
    ("function", "given", "culprit"),
    [
        ("push_many", {"payloads": "[]", "queue": ""}, "queue"),
        ("claim", {"n": 0, "lease": "0"}, "lease"),
        ("ack_many", {"receipts": None, "if_stale": "nonsense"}, "if_stale"),
    ],
)
def test_a_call_with_nothing_to_do_still_checks(shared_q, arguments, function, given, culprit):
    assert_refused(shared_q, function, arguments.of(function, **given), INVALID, culprit)


def test_one_bad_receipt_refuses_the_whole_batch(shared_q, arguments):
    given = {"receipts": [arguments.job.receipt, str(arguments.job.id)]}
    assert_refused(shared_q, "ack_many", given, INVALID, "receipts")


def test_the_tables_above_know_every_function_and_required_argument(shared_q):
    signatures = shared_q.db.execute(
        r"""SELECT substr(proname, 7), pg_get_function_arguments(oid) FROM pg_proc
            WHERE pronamespace = 'public'::regnamespace AND proname LIKE 'queue\_%'"""
    )
    required = {
        function: [a.split()[0].strip('"') for a in listed.split(", ") if a and "NULL" not in a]
        for function, listed in signatures
    }
    assert required == {function: list(valid) for function, valid in FUNCTIONS.items()}
