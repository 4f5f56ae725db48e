"""Moving the whole database under the clients' feet, as a migration does."""

from harness.subscription import Subscription
from pg_test.history.load import Load
from pg_test.history.site import SETUP, Site


def _move_to(site: Site, dbname: str) -> None:
    """The clients lose their connections, and find the new database when they come back."""
    old, site.dbname = site.dbname, dbname
    site.cluster.drop_database(old)


def restore_in_parallel(load: Load) -> None:
    site, cluster = load.site, load.site.cluster
    copy = cluster.create_database(extension=False)
    with load.paused():
        cluster.run("pg_dump", "--format=directory", "-j2", f"--file={copy}.dump", site.dbname)
        cluster.run("pg_restore", "--exit-on-error", "-j4", f"--dbname={copy}", f"{copy}.dump")
        _move_to(site, copy)


def take_over_on_a_subscriber(load: Load) -> None:
    site, cluster = load.site, load.site.cluster
    copy = cluster.create_database()
    with cluster.connect(site.dbname) as publisher, cluster.connect(copy) as subscriber:
        subscriber.execute(SETUP)
        subscription = Subscription(cluster, publisher, subscriber)
        load.advance(100)
        with load.paused():
            subscription.catch_up()
            subscription.drop()
            _move_to(site, copy)
