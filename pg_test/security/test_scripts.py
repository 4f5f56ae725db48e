"""The install and upgrade scripts run with the extension's schema on the search path, as the users'
event triggers expect. Nothing in them may resolve to what someone else has put there."""

import pytest

from pg_test.security.scripts import DDL_LOG, assert_no_trap_is_sprung_or_bound, lay_traps


def test_an_event_trigger_can_log_to_a_table_that_it_does_not_qualify(owner):
    owner.run(f"DROP EXTENSION queue_ext; {DDL_LOG}; CREATE EXTENSION queue_ext")
    assert {"CREATE EXTENSION", "CREATE VIEW", "GRANT"} <= set(owner.column("TABLE ddl_log"))
    owner.run("TRUNCATE ddl_log; CREATE EXTENSION queue_ext_pgmq")
    assert "REVOKE" in owner.column("TABLE ddl_log")


def test_the_install_script_uses_no_look_alike(owner):
    owner.run("DROP EXTENSION queue_ext")
    lay_traps(owner)
    owner.run("CREATE EXTENSION queue_ext")
    assert_no_trap_is_sprung_or_bound(owner)

    owner.run("CREATE VIEW bait AS SELECT 1 WHERE 'pg_class'::regclass = 1::oid")
    owner.run("ALTER EXTENSION queue_ext ADD VIEW bait")
    with pytest.raises(AssertionError, match="operator"):
        assert_no_trap_is_sprung_or_bound(owner)
