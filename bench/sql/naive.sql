-- The queue that people write first, on table.sql: every claim sorts the whole backlog. Two
-- clients may pick the same job; the second then waits, and gets nothing.

-- name: install
{create_table}

-- name: claim
WITH taken AS (
    {take}
    WHERE id = (SELECT id FROM job WHERE {is_ready} ORDER BY priority, random() LIMIT 1)
      AND lease_until IS NULL
    RETURNING id, payload
)
SELECT {claimed} FROM taken
