"""Judges a history by every rule, and explains what it finds."""

from collections import Counter
from dataclasses import dataclass

from pg_test.history import checkpoints, claimable, deadlines, delivery, flow, signals, topics
from pg_test.history.job import Violation
from pg_test.history.record import History
from pg_test.history.replay import Replay

RULES = [
    delivery.answers_are_true,
    delivery.nothing_is_lost,
    delivery.effects_happen_once,
    delivery.receipts_hold_until_they_are_spent,
    delivery.each_ending_has_one_reply,
    claimable.ready_jobs_are_claimable,
    flow.groups_take_turns,
    flow.dependencies_come_first,
    flow.keys_have_one_holder,
    flow.limits_are_kept,
    flow.paused_queues_and_groups_hand_out_nothing,
    deadlines.expired_jobs_are_not_handed_out,
    deadlines.attempts_end_at_their_timeout,
    checkpoints.later_attempts_see_what_is_set,
    checkpoints.checkpoints_stay_with_their_payload,
    signals.each_name_has_one_winner,
    signals.signals_are_taken_while_the_name_is_open,
    signals.the_first_await_fixes_the_deadline,
    signals.suspended_jobs_wait,
    signals.no_job_stays_suspended_on_a_set_name,
    topics.a_publish_makes_one_job_for_each_subscriber,
    topics.subscriptions_change_as_they_say,
]


@dataclass
class Verdict:
    history: History
    violations: list[Violation]
    #: How many jobs ended in each state.
    jobs: Counter[str]

    @property
    def broken_rules(self) -> Counter[str]:
        return Counter(violation.rule for violation in self.violations)

    def explain(self, examples: int = 2) -> str:
        """The first violations of each rule, with every call that names their jobs."""
        lines = []
        for rule, count in self.broken_rules.items():
            lines.append(f"== {rule}: {count} violations")
            for violation in [v for v in self.violations if v.rule == rule][:examples]:
                lines += [f"-- {violation.message}", *self._story(violation.jobs)]
        return "\n".join(lines)

    def _story(self, jobs: tuple[int, ...]) -> list[str]:
        lines = []
        for call in sorted(self.history.calls, key=lambda call: call.returned) if jobs else ():
            for fact in call.facts:
                if getattr(fact, "job", None) in jobs:
                    transaction = call.transaction
                    lines.append(
                        f"   {call.called:.4f} to {call.returned:.4f}  {fact}\n"
                        f"      {'committed' if call.took_effect else 'ROLLED BACK'}"
                        f" by {transaction.settled:.4f} in transaction {transaction.id},"
                        f" {transaction.isolation}{', prepared' if transaction.prepared else ''}"
                    )
        return lines


def check(history: History) -> Verdict:
    replay = Replay(history)
    for rule in RULES:
        rule(replay)
    states = Counter(
        history.rows[id].state if id in history.rows
        else "done" if job.state == "done" else "deleted"
        for id, job in replay.jobs.items()
    )  # fmt: skip
    return Verdict(history, replay.violations, states)
