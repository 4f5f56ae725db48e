-- One round of the loop, the same for every contender: claim, ack and push, as three commits.
-- A round puts back as many jobs as it took, so the backlog keeps its size.
\set key random(0, {keys} - 1)
{claim} \gset
\if :got = 0
    \sleep 1 ms
\else
    {ack} \gset
    {check}
    {push};
\endif
