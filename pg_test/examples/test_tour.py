"""examples/tour.sql does what its comments say."""

EXPECTED = """
first_ack|t
second_ack|f
result|{"sent": true}
came_next|"that"
left_over|0
depth_after_rollback|0
claim_order|["urgent", "one", "two"]
acked|3
first_failure|retry
second_failure|dead
revived|t
heartbeat|held
released|t
cancelled|t
heartbeat|cancelled
came_with|{"user": 7}
first_await|suspended
progress|{"draft": "written"}
second_await|"go ahead"
published_to|tour
topic|tour.user.created
unsubscribed|t
same_job|t
replied|42
first_turn|"create"
second_turn|"update"
before_build|blocked
after_build|ready
claimed_while_paused|0
claimed_under_limit|2
unscheduled|t
"""


def test_the_tour_runs_twice_and_tidies_up(q, start):
    expected = EXPECTED.strip().splitlines()
    for _ in range(2):
        output = start("psql", "-X", "--no-align", "--expanded", "--file=tour.sql").finish()
        assert [line for line in output.splitlines() if line in expected] == expected
        assert q.count() == 0
