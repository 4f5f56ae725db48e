-- One round of draining a backlog: claim and ack, as two commits.
{claim} \gset
{ack} \gset
{check}
