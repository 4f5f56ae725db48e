"""Nothing that a caller controls gets code run as the owner, or changes what a call does."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from psycopg import sql
from psycopg.errors import InsufficientPrivilege, InvalidParameterValue, RaiseException

from harness import wait_until
from pg_test.contract.surface import use_every_feature
from pg_test.security.scripts import TRAPS


def allow(owner, role, privilege):
    owner.db.execute(sql.SQL(f"GRANT {privilege} TO {{}}").format(sql.Identifier(role)))


@pytest.mark.parametrize("laid", ["before the install", "after the install"])
def test_look_alikes_on_the_search_path_and_in_pg_temp_never_run(owner, role, user, laid):
    allow(owner, role, "CREATE ON SCHEMA public")
    if laid == "before the install":
        owner.db.execute("DROP EXTENSION queue_ext")
    user.db.execute(TRAPS)
    owner.db.execute("CREATE EXTENSION IF NOT EXISTS queue_ext")
    for connection in (owner.db, user.db):
        connection.execute("SET search_path = public, pg_catalog")

    owner.grant(role, "admin")
    use_every_feature(user)
    lost = user.push(max_attempts=1, group_key="g", reply_to="replies")
    user.take(lease="1 ms")
    owner.await_chores(lambda: user.states(lost) == ["dead"])
    owner.revoke(role)
    assert not owner.value("SELECT is_called FROM public.sprung")

    for bait in ("1 = 1", "now()", "'a'::text", "unnest('{1}'::bigint[])", "* FROM pg_class"):
        with pytest.raises(RaiseException, match="a trap ran"):
            user.db.execute(f"SELECT {bait}")


def test_a_private_schema_made_by_someone_else_is_not_adopted(owner, role):
    owner.db.execute("DROP EXTENSION queue_ext")
    owner.db.execute(
        sql.SQL("CREATE SCHEMA queue_ext AUTHORIZATION {}").format(sql.Identifier(role))
    )
    with pytest.raises(psycopg.Error, match="queue_ext"):
        owner.db.execute("CREATE EXTENSION queue_ext")


def test_tables_swapped_while_a_call_waits_for_them_are_not_used(owner, role, user, connect):
    """A database's owner can drop the extension along with its schema, and take over its names."""
    hand_over = sql.SQL("ALTER DATABASE {} OWNER TO {}")
    owner.db.execute(hand_over.format(sql.Identifier(owner.db.info.dbname), sql.Identifier(role)))
    user.db.execute("CREATE SCHEMA mine; CREATE SEQUENCE mine.sprung")
    caller = connect()
    waits = "SELECT wait_event_type = 'Lock' FROM pg_stat_activity WHERE pid = %s"
    with ThreadPoolExecutor() as pool:
        with user.db.transaction():
            user.db.execute(
                """DROP SCHEMA public CASCADE;
                   CREATE SCHEMA queue_ext;
                   CREATE TABLE queue_ext.bait AS SELECT 's' AS name;
                   CREATE VIEW queue_ext.schedule AS
                       SELECT name FROM queue_ext.bait WHERE nextval('mine.sprung') > 0"""
            )
            call = pool.submit(caller.execute, "SELECT queue_unschedule('s')")
            wait_until(lambda: owner.value(waits, caller.info.backend_pid))
        refusal = call.exception()
    assert not owner.value("SELECT is_called FROM mine.sprung")
    assert refusal.sqlstate != "XX000"


def test_every_function_that_runs_as_the_owner_pins_its_search_path(owner):
    paths = owner.column(
        """SELECT (SELECT setting FROM unnest(proconfig) AS setting WHERE setting ^@ 'search_path=')
           FROM pg_proc WHERE prosecdef"""
    )
    assert set(paths) == {"search_path=pg_catalog, pg_temp"}


def test_the_callers_settings_change_nothing_and_are_left_as_they_were(owner, role, user):
    settings = {
        "search_path": "",
        "TimeZone": "Pacific/Chatham",
        "DateStyle": "ISO, DMY",
        "array_nulls": "off",
        "transform_null_equals": "on",
        "standard_conforming_strings": "off",
        "quote_all_identifiers": "on",
        "extra_float_digits": "-15",
        "row_security": "off",
        "enable_indexscan": "off",
        "enable_nestloop": "off",
        "plan_cache_mode": "force_custom_plan",
        "work_mem": "64kB",
    }
    owner.grant(role, "admin")
    for name, value in settings.items():
        user.value("SELECT set_config(%s, %s, false)", name, value)
    before = user.db.execute("SELECT name, setting FROM pg_settings").fetchall()
    use_every_feature(user)
    assert set(before) <= set(user.db.execute("SELECT name, setting FROM pg_settings"))
    assert user.value("SELECT current_user") == role


def test_the_callers_code_around_a_call_runs_as_the_caller(owner, role, user):
    owner.grant(role)
    user.db.execute(
        """CREATE TEMPORARY TABLE seen (who name);
           CREATE TEMPORARY TABLE orders (job bigint);
           CREATE FUNCTION pg_temp.note() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO seen VALUES (current_user); RETURN NULL; END';
           CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON orders INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION pg_temp.note();
           CREATE TRIGGER at_once AFTER INSERT ON orders
               FOR EACH ROW EXECUTE FUNCTION pg_temp.note()"""
    )
    with user.db.transaction():
        user.db.execute("INSERT INTO orders SELECT queue_push_many('[1, 2]', group_key => 'g')")
        with pytest.raises(InvalidParameterValue), user.db.transaction():
            user.push(depends_on=[2**62])
        user.db.execute("INSERT INTO seen SELECT current_user FROM queue_push('1')")
    assert user.column("SELECT who FROM seen") == [role] * 5


@pytest.mark.parametrize("library_loaded", [True, False])
def test_only_a_superuser_can_move_the_schedule_clock(owner, role, user, library_loaded):
    owner.grant(role, "admin")
    if library_loaded:
        user.depth()
    with suppress(InsufficientPrivilege):  # Until the library is loaded, anyone may set any name.
        user.db.execute("SET queue_ext.schedule_clock = '2091-01-01'")
    assert user.schedule("s", "@daily", "1").year <= owner.now().year + 1


def test_a_forged_receipt_changes_nothing(owner, role, user):
    owner.grant(role)
    user.push()
    job = user.take()
    real = job.receipt
    forgeries = {real[:at] + new + real[at + 1 :] for at in range(len(real)) for new in "019af.-"}
    forgeries |= {real[:length] for length in range(len(real))}
    forgeries |= {real + tail for tail in ("0", ".0", " ", "' OR true --", "; DROP TABLE job")}
    before = owner.job(job.id)
    for forged in sorted(forgeries - {real}):
        with suppress(InvalidParameterValue):
            assert not user.ack(forged)
            assert user.ack_many([forged]) == 0
            assert user.fail(forged) == "stale"
            assert not user.extend(forged, "1 h")
            assert not user.release(forged)
    assert owner.job(job.id) == before
    assert user.ack(real)
