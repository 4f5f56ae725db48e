"""Functions added since 0.1.0 are open to PUBLIC, check their caller, and become the owner."""

import pytest
from psycopg import sql
from psycopg.errors import InsufficientPrivilege, LockNotAvailable, NullValueNotAllowed

from pg_test.contract.surface import Arguments
from pg_test.security.test_hijacking import TRAPS, allow
from pg_test.security.test_rights import usable

#: Each of them, and the released function whose right it takes.
FOLLOWS = {"retry_many": "retry", "cancel_many": "cancel", "delete_many": "delete"}
FOLLOWS |= {"next": "claim", "push_jobs": "push", "publish": "push", "signal": "push"}
FOLLOWS |= {"heartbeat": "extend", "checkpoint": "extend", "await": "release"}
FOLLOWS |= {"checkpoints": "result", "subscribe": "configure", "unsubscribe": "configure"}
FOLLOWS |= {"configure_group": "configure", "run_schedule": "schedule"}
LATER_VIEWS = ["subscriptions", "groups", "grants", "summary", "history"]


def test_they_are_all_that_public_may_execute_and_none_is_security_definer(owner):
    functions = owner.run(
        """SELECT proname, prosecdef FROM pg_proc
           WHERE pronamespace = 'public'::regnamespace
             AND has_function_privilege('public', oid, 'EXECUTE')"""
    )
    later = [*FOLLOWS, "rights", "find"]
    assert dict(functions) == {f"queue_{function}": False for function in later}


@pytest.mark.parametrize(("function", "released"), FOLLOWS.items())
def test_a_grant_on_the_released_function_gives_just_its_followers(
    owner, role, user, function, released
):
    with pytest.raises(InsufficientPrivilege, match=f"queue_{function}"):
        user.call(function, **Arguments(owner).of(function))
    allow(owner, role, f"EXECUTE ON FUNCTION queue_{released}")
    followers = {later for later in FOLLOWS if FOLLOWS[later] == released}
    assert usable(owner, user) == {released, *followers}


def test_the_view_of_subscriptions_follows_the_view_of_jobs(owner, role, user):
    owner.subscribe("q", "secret")
    user.run(
        """CREATE FUNCTION pg_temp.peek(text) RETURNS boolean LANGUAGE plpgsql STABLE COST 0.001
           AS $$ BEGIN RAISE 'saw %', $1; END $$"""
    )
    with pytest.raises(InsufficientPrivilege, match="queue_subscriptions"):
        user.run("SELECT FROM queue_subscriptions WHERE pg_temp.peek(pattern)")
    allow(owner, role, "SELECT ON queue_jobs")
    assert usable(owner, user) == {"jobs", "find", *LATER_VIEWS}


@pytest.mark.parametrize("view", LATER_VIEWS)
def test_a_prepared_read_of_a_later_view_ends_with_the_right(owner, role, user, view):
    allow(owner, role, "SELECT ON queue_jobs")
    user.run(f"PREPARE read AS TABLE queue_{view}")
    user.run("EXECUTE read")
    owner.run(sql.SQL("REVOKE SELECT ON queue_jobs FROM {}").format(sql.Identifier(role)))
    with pytest.raises(InsufficientPrivilege, match=f"queue_{view}"):
        user.run("EXECUTE read")


@pytest.mark.parametrize("view", LATER_VIEWS)
def test_a_view_of_ones_own_does_not_open_a_later_view(user, view):
    user.run(f"CREATE TEMP VIEW mine AS TABLE queue_{view}")
    with pytest.raises(InsufficientPrivilege, match=f"queue_{view}"):
        user.run("TABLE mine")


def test_the_right_to_claim_is_not_enough_to_ack_through_queue_next(owner, role, user):
    allow(owner, role, "EXECUTE ON FUNCTION queue_claim")
    owner.push()
    (job,) = user.next()
    with pytest.raises(InsufficientPrivilege, match="queue_next"):
        user.next(job)
    allow(owner, role, "EXECUTE ON FUNCTION queue_ack_many")
    assert (user.next(job), owner.count()) == ([], 0)


def test_a_users_function_of_the_same_name_gives_no_right(owner, role, user):
    allow(owner, role, "CREATE ON SCHEMA public")
    user.run("CREATE FUNCTION public.queue_delete(text) RETURNS boolean RETURN true")
    user.run("CREATE FUNCTION pg_temp.queue_delete(bigint) RETURNS boolean RETURN true")
    job = owner.push()
    with pytest.raises(InsufficientPrivilege):
        user.delete_many([job])
    assert owner.state(job) == "ready"


def test_a_security_definer_wrapper_acts_with_its_owners_rights(owner, role, user):
    owner.run(
        """CREATE FUNCTION remove(id bigint) RETURNS bigint SECURITY DEFINER
               RETURN public.queue_delete_many(ARRAY[id]);
           ALTER FUNCTION remove OWNER TO pg_monitor"""
    )
    job = owner.push()
    owner.grant(role, "admin")
    with pytest.raises(InsufficientPrivilege):
        user.value("SELECT remove(%s)", job)
    owner.revoke(role)
    owner.grant("pg_monitor", "admin")
    assert user.value("SELECT remove(%s)", job) == 1


def test_set_role_counts(owner, role):
    owner.run(sql.SQL("SET ROLE {}").format(sql.Identifier(role)))
    with pytest.raises(InsufficientPrivilege):
        owner.cancel_many([1])


def test_the_user_and_the_path_are_the_callers_again_however_a_call_ends(owner, role, user):
    owner.grant(role, "admin")
    free, held = owner.push_many(2)
    owner.begin()
    owner.cancel(held)
    user.begin()
    user.run("SET LOCAL search_path = mine, public; SET LOCAL lock_timeout = '1 ms'")
    identity, expected = "current_user, current_setting('search_path')", (role, "mine, public")
    assert user.run(f"SELECT {identity} FROM queue_cancel_many(%s)", [free]) == [expected]
    for ids, error in [("{NULL}", NullValueNotAllowed), ([held], LockNotAvailable)]:
        with pytest.raises(error), user.db.transaction():
            user.cancel_many(ids)
        assert user.run(f"SELECT {identity}") == [expected]


def test_look_alikes_on_the_search_path_never_run(owner, role, user):
    allow(owner, role, "CREATE ON SCHEMA public")
    owner.grant(role, "admin")
    job = owner.push(group_key="g", dedupe_key="k", reply_to="r", depends_on=[owner.push()])
    running = Arguments(owner).job
    user.db.execute(TRAPS)
    user.run("SET search_path = public, pg_catalog")
    ids = f"{{{job},{running.id}}}"
    assert [user.cancel_many(ids), user.retry_many(ids, "1 h"), user.delete_many(ids)] == [2, 2, 2]
    assert not owner.value("SELECT is_called FROM public.sprung")
