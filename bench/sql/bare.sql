-- The limit of any table queue, on table.sql: insert the rows and delete them by id. That is two
-- commits a round, not three, so the insert stands where the loop has its claim.

-- name: install
{create_table}

-- name: claim
WITH pushed AS ({insert} RETURNING id) SELECT count(*) AS got, {handles} AS handles FROM pushed

-- name: push

-- name: handle_type
bigint

-- name: churn_round
-- The row versions of a job's life, to show what PostgreSQL itself remembers about them.
INSERT INTO job (queue, payload) VALUES ({queue}, {payload}) RETURNING id INTO handle;
{take} WHERE id = handle;
DELETE FROM job WHERE id = handle
