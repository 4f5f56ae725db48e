"""Every fault. Each strikes under load, makes sure that it hit, and leaves the server running."""

from collections.abc import Callable

from harness import subscription
from pg_test.faults import disk, moves, processes, resources
from pg_test.history.load import Load

Fault = Callable[[Load], None]

ON_ANY_SERVER: list[Fault] = [
    processes.kill_backend,
    processes.kill_postmaster,
    processes.shut_down_immediately,
    processes.cancel_calls,
    processes.terminate_calls,
    processes.fail_over,
    disk.fill_disk,
    disk.refuse_writes,
    resources.vacuum_full,
    resources.reindex,
    moves.restore_in_parallel,
    moves.take_over_on_a_subscriber,
]

WITH_PRELOAD: list[Fault] = [
    processes.kill_worker,
    processes.kill_launcher,
    processes.terminate_worker,
    resources.shrink_shared_memory,
    resources.take_worker_slots,
]

#: These copy the data, or take several restarts.
SLOW: list[Fault] = [
    processes.fail_over,
    disk.fill_disk,
    resources.shrink_shared_memory,
    moves.restore_in_parallel,
    moves.take_over_on_a_subscriber,
]

SETTINGS = {
    **subscription.SETTINGS,
    # These two keep crash recovery short.
    "max_wal_size": "128MB",
    "recovery_init_sync_method": "syncfs",
    # A new standby must find the WAL that was written since its base backup.
    "wal_keep_size": "64MB",
}


def is_possible(fault: Fault) -> bool:
    return fault is not disk.fill_disk or disk.can_mount()


def faults(preload: bool) -> list[Fault]:
    return list(filter(is_possible, ON_ANY_SERVER + (WITH_PRELOAD if preload else [])))
