"""Throwaway PostgreSQL servers for the tests, the demo and the benchmark."""

from harness.cluster import Cluster, Connection
from harness.pgbouncer import PgBouncer
from harness.system import ROOT, free_port
from harness.waiting import wait_until

__all__ = ["ROOT", "Cluster", "Connection", "PgBouncer", "free_port", "wait_until"]
