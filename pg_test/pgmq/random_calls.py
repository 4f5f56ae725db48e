"""Random calls of pgmq's functions, good and bad, with a type for each argument."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

HOUR = 3600
LONG_AGO, FAR_OFF = "2001-02-03 04:05:06.789+00", "2099-01-01 00:00:00+00"

QUEUES = ["mail", "a b", "größe"]
ODD_NAMES = ["MAIL", "absent", "semi;colon", "two--dashes", "x" * 48, None]
BODIES = [{"kind": "a"}, {"kind": "b", "n": [1, 2]}, [1, 2], "text", 1.50, None]
CONDITIONS = [{}, {"kind": "a"}, {"kind": "b"}, {"n": [2]}, [], [1], "text", None]
HEADERS: list[object] = [
    *({"x-pgmq-group": it} for it in ["g", "h", 1, "1", "_default_fifo_group", None])
]
HEADERS += [{"trace": 1}, {}, ["no object"], None]
PATTERNS = ["logs.#", "logs.*", "#", "*.error", "logs", "lo*", "a_b.#.c", "logs#"]
BAD_PATTERNS = ["", ".a", "a.", "a..b", "a.**", "#*", "a b", "a\n", "é", "x" * 256, None]
KEYS = ["logs", "logs.error", "logs.a.b", "app.error", "a_b.c", "a_b.x.c", "aXb.x.c", "x" * 255]
BAD_KEYS = ["", ".a", "a.", "a..b", "a.*", "a\n", "x" * 256, None]


@dataclass(frozen=True)
class Handle:
    """Stands for a message that has been seen, whose id differs between the two sides."""

    number: int


#: Its name, type and value.
Argument = tuple[str, str, object]


@dataclass(frozen=True)
class Call:
    function: str
    arguments: list[Argument]

    def get(self, name: str) -> object:
        return next((value for it, _, value in self.arguments if it == name), None)


class Calls:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def __iter__(self) -> Iterator[Call]:
        weights = {
            self.send: 20,
            self.send_to_topic: 6,
            self.read: 16,
            self.read_in_groups: 14,
            self.finish: 14,
            self.set_vt: 5,
            self.look: 8,
            self.manage_queue: 7,
            self.manage_topic: 6,
            self.manage_notifications: 4,
        }
        while True:
            yield self.random.choices(list(weights), list(weights.values()))[0]()

    def pick(self, usual: Sequence[object], *odd: object) -> object:
        return self.random.choice(odd if odd and self.random.random() < 0.12 else usual)

    def maybe(self, *arguments: Argument) -> list[Argument]:
        return list(arguments) if self.random.random() < 0.5 else []

    def queue(self) -> Argument:
        return "queue_name", "text", self.pick(QUEUES, *ODD_NAMES)

    def document(self, choices: Sequence[object]) -> str | None:
        """Now and then SQL's NULL, which is not JSON's."""
        return None if self.random.random() < 0.08 else json.dumps(self.random.choice(choices))

    def time(self, name: str) -> Argument:
        if self.random.random() < 0.7:
            return name, "integer", self.pick([0, 0, HOUR], 2 * HOUR, -HOUR, None)
        return name, "timestamptz", self.pick([LONG_AGO, FAR_OFF], "infinity", None)

    def messages(self, is_batch: bool) -> list[Argument]:
        if not is_batch:
            body = "msg", "jsonb", self.document(BODIES)
            return [body, *self.maybe(("headers", "jsonb", self.document(HEADERS)))]
        count = self.random.choice([0, *range(1, 7)])
        bodies = self.pick([[self.document(BODIES) for _ in range(count)]], None)
        headers = self.pick([[self.document(HEADERS) for _ in range(count)]], [], ["{}"], None)
        return [("msgs", "jsonb[]", bodies), *self.maybe(("headers", "jsonb[]", headers))]

    def delay(self) -> list[Argument]:
        return [self.time("delay")] if self.random.random() < 0.25 else []

    def ids(self) -> Argument:
        def one() -> object:
            return self.pick([Handle(self.random.getrandbits(30))], -7, None)

        if self.random.random() < 0.5:
            return "msg_id", "bigint", one()
        return (
            "msg_ids",
            "bigint[]",
            self.pick([[one() for _ in range(self.random.randrange(5))]], None),
        )

    def send(self) -> Call:
        is_batch = self.random.random() < 0.4
        arguments = [self.queue(), *self.messages(is_batch), *self.delay()]
        return Call("send_batch" if is_batch else "send", arguments)

    def send_to_topic(self) -> Call:
        key = "routing_key", "text", self.pick(KEYS, *BAD_KEYS)
        if self.random.random() < 0.5:
            return Call("send_batch_topic", [key, *self.messages(True), *self.delay()])
        delay = "delay", "integer", self.pick([0, 0, HOUR], -1, None)
        return Call("send_topic", [key, *self.messages(False), *self.maybe(delay)])

    def reading(self, function: str, *last: Argument) -> Call:
        vt = "vt", "integer", self.pick([0, HOUR], 2 * HOUR, -HOUR, None)
        qty = "qty", "integer", self.pick([1, 1, 2, 3, 5], 0, 100, -1, None)
        if self.random.random() < 0.7:
            return Call(function, [self.queue(), vt, qty, *last])
        poll = [("max_poll_seconds", "integer", self.pick([1], 0, -1))]
        poll += [("poll_interval_ms", "integer", 100)]
        return Call(f"{function}_with_poll", [self.queue(), vt, qty, *poll, *last])

    def read(self) -> Call:
        if self.random.random() < 0.25:
            qty = "qty", "integer", self.pick([1, 2], 0, -1, None)
            return Call("pop", [self.queue(), *self.maybe(qty)])
        return self.reading(
            "read", *self.maybe(("conditional", "jsonb", self.document(CONDITIONS)))
        )

    def read_in_groups(self) -> Call:
        return self.reading(
            self.random.choice(["read_grouped", "read_grouped_rr", "read_grouped_head"])
        )

    def finish(self) -> Call:
        return Call(self.random.choice(["delete", "archive"]), [self.queue(), self.ids()])

    def set_vt(self) -> Call:
        return Call("set_vt", [self.queue(), self.ids(), self.time("vt")])

    def look(self) -> Call:
        of_all = [
            "metrics_all",
            "list_queues",
            "list_topic_bindings",
            "list_notify_insert_throttles",
        ]
        of_one = ["metrics", "metrics", "list_topic_bindings", "validate_queue_name"]
        return self.random.choice(
            [
                *(Call(function, []) for function in of_all),
                *(Call(function, [self.queue()]) for function in of_one),
                Call(
                    "format_table_name", [self.queue(), ("prefix", "text", self.pick(["Q"], None))]
                ),
                Call("test_routing", [("routing_key", "text", self.pick(KEYS, *BAD_KEYS))]),
                Call("validate_routing_key", [("routing_key", "text", self.pick(BAD_KEYS, *KEYS))]),
                Call(
                    "validate_topic_pattern",
                    [("pattern", "text", self.pick(BAD_PATTERNS, *PATTERNS))],
                ),
            ]
        )

    def manage_queue(self) -> Call:
        functions = ["create", "create", "create_non_partitioned", "create_unlogged", "drop_queue"]
        functions += ["purge_queue", "purge_queue", "create_fifo_index", "detach_archive"]
        return self.random.choice(
            [
                *(
                    Call(function, [self.queue()])
                    for function in [*functions, "acquire_queue_lock"]
                ),
                Call("create_fifo_indexes_all", []),
                Call("drop_queue", [self.queue(), ("partitioned", "boolean", False)]),
            ]
        )

    def manage_topic(self) -> Call:
        function = self.random.choice(["bind_topic", "bind_topic", "unbind_topic"])
        return Call(
            function, [("pattern", "text", self.pick(PATTERNS, *BAD_PATTERNS)), self.queue()]
        )

    def manage_notifications(self) -> Call:
        throttle = "throttle_interval_ms", "integer", self.pick([0], 1000, -1, None)
        return self.random.choice(
            [
                Call("enable_notify_insert", [self.queue(), throttle]),
                Call("enable_notify_insert", [self.queue(), *self.maybe(throttle)]),
                Call("update_notify_insert", [self.queue(), throttle]),
                Call("disable_notify_insert", [self.queue()]),
            ]
        )
