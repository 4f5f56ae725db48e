"""queue_ext measured beside the other queues. docs/benchmarks.md has the method.

A scenario (`scenarios/`) is a list of cases and the targets that their medians should meet.
`runner` alternates the cases in a `lab`, which gives each a database filled by its contender's
statements (`sql/`). Most cases then run the pgbench loop in `loop`; the real mix has a
package of its own, `mix`.
"""
