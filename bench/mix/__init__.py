"""The real mix: an open loop of jobs of every kind, watched over minutes.

`workload` makes the schedule from a seed. `drivers` runs the program of `workers/mix/` that plays
it against a contender. What that reports goes into a `ledger`, from which come the `checks` and
the `figures`.
"""
