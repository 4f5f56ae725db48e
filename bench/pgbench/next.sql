-- One round of a worker that acks and claims in one statement, and a push: two commits.
-- Each client starts with nothing to ack, and ends with a batch in hand.
{ack_and_claim} \gset
\set acked {batch}
{check}
{push};
