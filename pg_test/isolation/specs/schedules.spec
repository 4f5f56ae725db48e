# A tick pushes one job, however many passes of the chores meet at it. The sessions' clocks are far
# ahead, so that the background worker finds nothing due.

setup { CALL start_afresh(); }
setup
{
    SET queue_ext.schedule_clock = '2100-01-01 00:30+00';
    SELECT FROM queue_schedule('hourly', '0 * * * *', '"tick"', overlap => true);
}

session first
setup { SET queue_ext.schedule_clock = '2100-01-01 01:00:01+00'; BEGIN; }
step f_maintain   { SELECT FROM queue_maintain(); }
step f_replace    { SELECT FROM queue_schedule('hourly', '0 * * * *', '"new"'); }
step f_unschedule { SELECT queue_unschedule('hourly'); }
step f_add        { SELECT FROM queue_schedule('daily', '@daily', '"first"'); }
step f_commit     { COMMIT; }
step f_rollback   { ROLLBACK; }

session second
setup { SET queue_ext.schedule_clock = '2100-01-01 01:00:01+00'; SET timezone = 'UTC'; }
step s_maintain   { SELECT FROM queue_maintain(); }
step s_unschedule { SELECT queue_unschedule('hourly'); }
step s_add        { SELECT FROM queue_schedule('daily', '@daily', '"second"'); }
step s_add_due    { SET queue_ext.schedule_clock = '2100-01-01 00:30+00';
                    SELECT FROM queue_schedule('other', '0 * * * *', '"other"');
                    SET queue_ext.schedule_clock = '2100-01-01 01:00:01+00'; }
step schedules    { SELECT name, payload, to_char(next_run_at, 'DD HH24:MI') AS next FROM queue_schedules ORDER BY name; }
step jobs         { SELECT jobs(); }

permutation f_maintain s_maintain f_commit s_maintain jobs schedules

# A tick that rolls back is still due.
permutation f_maintain s_maintain f_rollback s_maintain jobs schedules

# A schedule that is being changed holds up no other.
permutation s_add_due f_replace s_maintain jobs f_rollback s_maintain jobs

# A removal and a tick, either way round.
permutation f_unschedule s_maintain f_commit s_maintain jobs
permutation f_maintain s_unschedule f_commit jobs schedules

# Two transactions create one name: the later replaces the earlier.
permutation f_add s_add f_commit schedules
