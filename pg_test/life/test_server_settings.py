"""A misspelt `queue_ext.*` setting is reported, and a rightly spelt one never is."""

import psycopg
import pytest

from harness import Cluster


def test_a_misspelt_setting_is_refused(q):
    q.push()  # Without preload, this loads the library.
    with pytest.raises(psycopg.errors.InvalidName, match="reserved prefix"):
        q.run("SET queue_ext.track_counter = off")


@pytest.mark.parametrize("preload", [True, False], ids=["preload", "plain"])
def test_only_the_misspelt_line_of_the_configuration_is_reported(preload):
    settings = {"queue_ext.max_queues": 8, "queue_ext.max_lanes": 64, "queue_ext.max_lane": 64}
    with Cluster(preload, settings) as cluster, cluster.client(cluster.create_database()) as q:
        q.push()
        assert 'invalid configuration parameter name "queue_ext.max_lane"' in cluster.log()
        assert "max_lanes" not in cluster.log()
        assert "max_queues" not in cluster.log()
        assert q.value("SHOW queue_ext.max_queues") == "8"


def test_shared_memory_can_be_sized_before_the_restart_that_preloads():
    with Cluster(preload=False) as cluster:
        with cluster.client(name := cluster.create_database()) as q:
            q.push()
            q.run("ALTER SYSTEM SET queue_ext.max_queues = 8")
            with pytest.raises(psycopg.errors.InvalidParameterValue):
                q.run("ALTER SYSTEM SET queue_ext.max_lanes = 1")
            with pytest.raises(psycopg.errors.CantChangeRuntimeParam):
                q.run("SET queue_ext.max_queues = 16")
        cluster.preload = True
        cluster.restart()
        with cluster.client(name) as q:
            assert q.value("SHOW queue_ext.max_queues") == "8"
